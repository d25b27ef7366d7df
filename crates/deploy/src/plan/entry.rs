//! One request in a file, and the measurements that say how large it should be.

use std::rc::Rc;

use model::diagnostic::{Diagnostic, without_repeats};
use model::record::{ObservedPods, Origin, PodRecord, Record};
use model::sizing::Largest;
use units::{Bytes, Overflow};

use super::GateError;
use super::in_file::RequestPlace;
use super::matching::ContainerId;
use crate::sources::Slot;

pub struct RequestEntry {
    pub name: String,
    /// Where in the file to write the request, or why that is unknown. A container that `--render`
    /// prints is checked even if the value that sets its request is unknown.
    pub place: Result<RequestPlace, GateError>,
    pub container: ContainerId,
    /// The other containers that take their resources from the same spot in the file.
    pub sharers: Vec<ContainerId>,
    pub largest: Largest,
    /// The largest request that any result calls for, raised to a LimitRange's minimum and to a
    /// whole number of the unit in which the file states it.
    pub recommended: Bytes,
    /// What the observed pods request for this container, which the file may not show.
    pub requested_in_the_cluster: Option<Bytes>,
    /// The doubts that were not accepted, about this container and about any other that shares its
    /// pod or its place.
    pub doubts: Rc<[Diagnostic]>,
    /// Whether the file or its rendering shows that the container runs a measured image.
    pub shows_measured_image: bool,
    /// Whether the request is held in a Python constant that nothing is known to read.
    pub is_unread: bool,
}

impl RequestEntry {
    /// Gives each of `entries` the `doubts` of all of them.
    pub fn share_doubts(entries: &mut [&mut Self]) {
        let all = entries.iter().flat_map(|entry| entry.doubts.iter().cloned());
        let doubts: Rc<[_]> = without_repeats(all).into();
        for entry in entries {
            entry.doubts = doubts.clone();
        }
    }

    pub fn line(&self) -> usize {
        self.place.as_ref().map_or(1, RequestPlace::line)
    }

    pub fn unit(&self) -> Bytes {
        self.place.as_ref().map_or(Bytes::MIB, |place| place.slot.unit())
    }

    pub fn is_constant(&self) -> bool {
        self.place.as_ref().is_ok_and(|place| matches!(place.slot, Slot::Constant { .. }))
    }

    /// Returns every container that gets this request, starting with the measured one.
    pub fn reached(&self) -> impl Iterator<Item = ContainerId> {
        [self.container].into_iter().chain(self.sharers.iter().copied())
    }

    /// Says whether the user may be told that a smaller request or limit would do.
    pub fn may_advise_lowering(&self) -> bool {
        self.shows_measured_image && self.doubts.is_empty()
    }

    pub fn policy_asks_for_a_limit(&self) -> bool {
        self.largest.set_by().policy.limit.is_some()
    }

    /// Returns the limit that the workload's sizing policy derives from `request`. A Python
    /// constant holds only a request, and so gets no limit.
    pub fn limit_for(&self, request: Bytes) -> Result<Option<Bytes>, Overflow> {
        if self.is_constant() { Ok(None) } else { self.largest.limit_for(request) }
    }
}

/// One workload of one observation.
#[derive(Clone)]
pub struct ObservedWorkload<'a> {
    pub record: &'a Record,
    pub pod: &'a PodRecord,
    pub seen: &'a ObservedPods,
    pub origin: Origin,
    /// The pod's peak, less the share of any container that the flags leave out.
    pub worst_case: Bytes,
    /// Whether the pod has only an image in common with the one in the file.
    pub is_another_pod: bool,
}
