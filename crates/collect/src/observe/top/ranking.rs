//! The order in which a kubelet evicts pods when a disk runs short.
//!
//! First go the pods that use more than they request. Within each of those two classes, a lower
//! priority goes first, and then a larger use less the request.

use std::cmp::Reverse;

use serde::Serialize;
use units::Bytes;

use super::disks::{Disk, DiskRole};
use crate::observe::reading::DiskUse;
use crate::observe::{PodReading, RunningPod};

/// Inodes decide the order of eviction only once less than this many thousandths of them may still
/// be taken. Most disks run out of bytes first, however the two compare while there is plenty of
/// both.
const LITTLE_ROOM: i128 = 100;

/// What a node runs out of.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shortage {
    Bytes,
    Inodes,
}

/// The shortage that a node is nearest to, and the disk on which it is.
#[derive(Clone, Copy, Debug)]
pub struct Pressure {
    pub disk: DiskRole,
    pub shortage: Shortage,
    /// The thousandths of the disk's bytes or inodes that may still be taken before eviction.
    pub room: i128,
}

impl Pressure {
    pub fn nearest(disks: &[Disk]) -> Option<Self> {
        let mut pressures = Vec::new();
        for disk in disks {
            pressures.push(Self {
                disk: disk.holds,
                shortage: Shortage::Bytes,
                room: disk.room_for_bytes(),
            });
            if let Some(room) = disk.room_for_inodes().filter(|room| *room < LITTLE_ROOM) {
                pressures.push(Self { disk: disk.holds, shortage: Shortage::Inodes, room });
            }
        }
        pressures.into_iter().min_by_key(|pressure| pressure.room)
    }
}

/// Returns the request that the kubelet ranks `pod` by. Any `resources` on the pod itself, even of
/// memory alone, make it overlook the containers' requests.
pub fn request_in_ranking(pod: &RunningPod) -> Bytes {
    if pod.spec.has_own_resources {
        Bytes::ZERO
    } else {
        pod.spec.total_request().unwrap_or_default()
    }
}

/// Returns what the pod uses of one disk.
pub fn use_of(reading: &PodReading, disk: DiskRole) -> DiskUse {
    match disk {
        DiskRole::All | DiskRole::Pods => DiskUse::total(reading.parts()),
        DiskRole::OnlyImages => DiskUse::default(),
        DiskRole::Node => DiskUse::total(reading.logs_and_volumes()),
        DiskRole::Images => DiskUse::total(reading.layers()),
    }
}

/// Returns each pod's rank, from 1 for the first to go. An exempt pod has none, and neither has one
/// that has not been read.
pub fn ranks(
    pods: &[(RunningPod, Option<PodReading>)],
    disk: DiskRole,
    shortage: Shortage,
) -> Vec<Option<usize>> {
    let mut order = Vec::new();
    for (index, (pod, reading)) in pods.iter().enumerate() {
        let Some(reading) = reading else { continue };
        let used = use_of(reading, disk);
        let request = request_in_ranking(pod);
        // No pod can request inodes, so any use exceeds that. The kubelet then takes the request in
        // bytes off the count of inodes, though the two have nothing to do with each other.
        let (amount, exceeds_request) = match shortage {
            Shortage::Bytes => (used.bytes.0, used.bytes > request),
            Shortage::Inodes => (used.inodes, used.inodes > 0),
        };
        let excess = i128::from(amount) - i128::from(request.0);
        if !pod.is_exempt() {
            order.push((!exceeds_request, pod.priority, Reverse(excess), index));
        }
    }
    order.sort();
    let mut ranks = vec![None; pods.len()];
    for (position, (.., index)) in order.into_iter().enumerate() {
        ranks[index] = Some(position + 1);
    }
    ranks
}
