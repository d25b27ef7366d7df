//! One request in a file, and the measurements that say how large it should be.

use std::collections::HashSet;
use std::rc::Rc;

use super::GateError;
use super::in_file::RequestPlace;
use super::matching::ContainerId;
use crate::sizing::{Largest, Warning};
use crate::targets::Slot;
use crate::units::{Bytes, Overflow};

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
    /// The warnings that the figure may be too low or go unhonoured, for this container and for any
    /// other that shares its pod or its spot in the file.
    pub doubts: Rc<[Warning]>,
    /// Whether any of the `doubts` has not been waived with `--accept`.
    pub is_in_doubt: bool,
    /// Whether the request is held in a Python constant that nothing is known to read.
    pub is_unread: bool,
}

impl RequestEntry {
    /// Gives each of `entries` the `doubts` of all of them, so that a warning against trusting one
    /// container's figure holds for the others too.
    pub fn share_doubts(entries: &mut [&mut Self]) {
        let mut seen = HashSet::new();
        let all = entries.iter().flat_map(|entry| entry.doubts.iter());
        let doubts: Rc<[_]> = all.filter(|doubt| seen.insert(doubt.to_string())).cloned().collect();
        let is_in_doubt = entries.iter().any(|entry| entry.is_in_doubt);
        for entry in entries {
            entry.doubts = doubts.clone();
            entry.is_in_doubt = is_in_doubt;
        }
    }

    pub fn line(&self) -> usize {
        self.place.as_ref().map_or(1, RequestPlace::line)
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
        !self.is_unread && !self.is_in_doubt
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
