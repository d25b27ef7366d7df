//! The levels of free space and free inodes below which a kubelet evicts.

use std::collections::BTreeMap;

use units::{Bytes, Percent, Quantity};

use crate::cluster::KubeletSettings;

/// A kubelet has these thresholds only if it is given no hard ones at all.
const DEFAULTS: [(&str, &str); 4] = [
    ("nodefs.available", "10%"),
    ("nodefs.inodesFree", "5%"),
    ("imagefs.available", "15%"),
    ("imagefs.inodesFree", "5%"),
];

/// Each level is a quantity or a percentage, beside a signal such as `nodefs.available`.
pub struct Thresholds {
    levels: Vec<(String, String)>,
    minimum_reclaim: BTreeMap<String, String>,
    /// Whether the node reports DiskPressure.
    has_pressure: bool,
}

impl Thresholds {
    pub fn of(settings: KubeletSettings, has_pressure: bool) -> Self {
        let defaults =
            || BTreeMap::from(DEFAULTS.map(|(signal, level)| (signal.into(), level.into())));
        let hard = settings.eviction_hard.unwrap_or_else(defaults);
        Self {
            levels: hard.into_iter().chain(settings.eviction_soft).collect(),
            minimum_reclaim: settings.eviction_minimum_reclaim,
            has_pressure,
        }
    }

    /// Returns how much must be free of `measure` on any of `filesystems`, where the disk has `total`
    /// bytes or inodes, of which `free` are left. Returns `None` if the kubelet never evicts for it.
    pub fn highest(
        &self,
        filesystems: &[&str],
        measure: &str,
        total: u64,
        free: u64,
    ) -> Option<u64> {
        let to_be_free = |(signal, level): &(String, String)| {
            let (name, what) = signal.split_once('.')?;
            let is_wanted = filesystems.contains(&name) && what == measure;
            let threshold = amount_of(level, total).filter(|amount| is_wanted && *amount > 0)?;
            let is_evicting = free < threshold || self.has_pressure;
            let reclaim = self.minimum_reclaim.get(signal).filter(|_| is_evicting);
            Some(
                threshold
                    .saturating_add(reclaim.and_then(|level| amount_of(level, total)).unwrap_or(0)),
            )
        };
        self.levels.iter().filter_map(to_be_free).max()
    }
}

fn amount_of(level: &str, total: u64) -> Option<u64> {
    if !level.ends_with('%') {
        return level.parse().ok().map(|Quantity(Bytes(amount))| amount);
    }
    // The kubelet takes 100% to mean that the signal is off, and so that does not parse here.
    let share = Percent::try_from(level.to_owned()).ok()?;
    Some(total - share.rest_of(Bytes(total)).ok()?.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_highest_threshold_counts_and_setting_one_drops_the_defaults() {
        let highest = |settings, measure| {
            let thresholds = Thresholds::of(serde_json::from_value(settings).unwrap(), false);
            thresholds.highest(&["nodefs", "imagefs"], measure, 100_000, 9000)
        };
        assert_eq!(highest(json!({}), "available"), Some(15_000));
        assert_eq!(highest(json!({}), "inodesFree"), Some(5000));
        let set = json!({"evictionHard": {"nodefs.available": "7.5%"}, "evictionSoft": {"nodefs.available": "8Ki"}});
        assert_eq!(highest(set.clone(), "available"), Some(8192));
        assert_eq!(highest(set, "inodesFree"), None);
        let reclaiming = |level| json!({"evictionHard": {"nodefs.available": level}, "evictionMinimumReclaim": {"nodefs.available": "5%"}});
        assert_eq!(highest(reclaiming("10%"), "available"), Some(15_000));
        assert_eq!(highest(reclaiming("8%"), "available"), Some(8000));
        let off = json!({"evictionHard": {"nodefs.available": "0%", "imagefs.available": "100%"}});
        assert_eq!(highest(off, "available"), None);
    }
}
