//! Finds the limits that a pod is close to. Passing one evicts the pod even from an empty node.

use model::pod::Amount;
use serde::Serialize;
use units::Bytes;

use super::disks::DiskRole;
use crate::observe::{PodReading, RunningPod};

/// A limit is near once this many hundredths of it are used.
const NEAR_PERCENT: u128 = 80;

#[derive(Clone, Debug, Serialize)]
pub struct NearLimit {
    /// The limit in words, such as "the sizeLimit of cache".
    pub limit: String,
    pub limit_bytes: Bytes,
    pub used_bytes: Bytes,
}

impl NearLimit {
    pub fn percent(&self) -> u128 {
        u128::from(self.used_bytes.0) * 100 / u128::from(self.limit_bytes.0.max(1))
    }
}

/// Returns the limits that the pod is near or past, nearest first. `disk` tells whether the node
/// keeps layers on a disk of their own.
pub fn near_limits(pod: &RunningPod, reading: &PodReading, disk: DiskRole) -> Vec<NearLimit> {
    let mut limits = vec![("its limit".to_owned(), pod.spec.total_limit(), reading.total)];
    // A lone container's limit is the pod's, and the pod's total reaches it first.
    let bytes_of = |amount: &Option<Amount>| amount.as_ref().map(|amount| amount.bytes);
    for container in pod
        .spec
        .containers
        .iter()
        .filter(|container| bytes_of(&container.limit) != pod.spec.total_limit())
    {
        let Some(own) = reading.containers.iter().find(|one| one.name == container.name) else {
            continue;
        };
        let layer = if disk == DiskRole::All { own.layer.bytes } else { Bytes::ZERO };
        let used = Bytes::saturating_total([layer, own.logs.bytes]);
        limits.push((format!("the limit of {}", container.name), bytes_of(&container.limit), used));
    }
    for volume in &pod.spec.empty_dirs {
        let used = reading.volume(&volume.name).unwrap_or_default().bytes;
        limits.push((
            format!("the sizeLimit of {}", volume.name),
            bytes_of(&volume.size_limit),
            used,
        ));
    }
    let mut near = Vec::new();
    for (limit, size, used_bytes) in limits {
        let Some(limit_bytes) = size.filter(|size| *size > Bytes::ZERO) else { continue };
        near.push(NearLimit { limit, limit_bytes, used_bytes });
    }
    near.retain(|limit| limit.percent() >= NEAR_PERCENT);
    near.sort_by_key(|limit| std::cmp::Reverse(limit.percent()));
    near
}
