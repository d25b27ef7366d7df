//! The levels of free space and free inodes below which a kubelet evicts.

use std::collections::BTreeMap;

use crate::cluster::KubeletSettings;
use crate::units::{Bytes, Percent, Quantity};

/// A kubelet has these thresholds only if it is given no hard ones at all.
const DEFAULTS: [(&str, &str); 4] = [
    ("nodefs.available", "10%"),
    ("nodefs.inodesFree", "5%"),
    ("imagefs.available", "15%"),
    ("imagefs.inodesFree", "5%"),
];

/// Pairs of a signal, such as `nodefs.available`, and a quantity or a percentage.
pub struct Thresholds(Vec<(String, String)>);

impl Thresholds {
    pub fn of(settings: KubeletSettings) -> Self {
        let defaults =
            || BTreeMap::from(DEFAULTS.map(|(signal, level)| (signal.into(), level.into())));
        let hard = settings.eviction_hard.unwrap_or_else(defaults);
        Self(hard.into_iter().chain(settings.eviction_soft).collect())
    }

    /// Returns the highest threshold that is set for `measure` of any of `filesystems`, where the disk
    /// has `total` bytes or inodes. Returns `None` if the kubelet never evicts for it.
    pub fn highest(&self, filesystems: &[&str], measure: &str, total: u64) -> Option<u64> {
        let is_wanted = |signal: &str| {
            signal
                .split_once('.')
                .is_some_and(|(name, what)| filesystems.contains(&name) && what == measure)
        };
        let set = self.0.iter().filter(|(signal, _)| is_wanted(signal));
        set.filter_map(|(_, level)| amount_of(level, total)).filter(|amount| *amount > 0).max()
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
            let thresholds = Thresholds::of(serde_json::from_value(settings).unwrap());
            thresholds.highest(&["nodefs", "imagefs"], measure, 100_000)
        };
        assert_eq!(highest(json!({}), "available"), Some(15_000));
        assert_eq!(highest(json!({}), "inodesFree"), Some(5000));
        let set = json!({"evictionHard": {"nodefs.available": "7.5%"}, "evictionSoft": {"nodefs.available": "8Ki"}});
        assert_eq!(highest(set.clone(), "available"), Some(8192));
        assert_eq!(highest(set, "inodesFree"), None);
        let off = json!({"evictionHard": {"nodefs.available": "0%", "imagefs.available": "100%"}});
        assert_eq!(highest(off, "available"), None);
    }
}
