//! One request in a source, with the needs that say how large it should be.

use std::sync::Arc;

use model::diagnostic::{Code, Diagnostic, without_repeats};
use model::pod::Amount;
use model::record::{ObservedPods, Origin, PodRecord, Record};
use model::sizing::{Largest, Need};
use units::{Bytes, Overflow};

use crate::sources::{ContainerId, Place, Slot, SourceError};

pub struct RequestEntry {
    pub name: String,
    /// Where in the file to write the request, or why that is unknown. A container that `--render`
    /// prints is checked even if the value that sets its request is unknown.
    pub place: Result<Place, SourceError>,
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
    pub doubts: Arc<[Diagnostic]>,
    /// Whether the file or its rendering shows that the container runs a measured image.
    pub shows_measured_image: bool,
}

impl RequestEntry {
    /// Gives each of `entries` the `doubts` of all of them.
    pub fn share_doubts(entries: &mut [&mut Self]) {
        let all = entries.iter().flat_map(|entry| entry.doubts.iter().cloned());
        let doubts: Arc<[_]> = without_repeats(all).into();
        for entry in entries {
            entry.doubts = doubts.clone();
        }
    }

    pub fn line(&self) -> usize {
        self.place.as_ref().map_or(1, |place| place.container().line)
    }

    /// Decides what becomes of the request, which is `old` in the file.
    pub fn request_change(
        &self,
        old: Option<Amount>,
        may_lower: bool,
    ) -> Result<SettingChange, Overflow> {
        let mut change =
            SettingChange::new(&self.name, Setting::Request, old, self.recommended, may_lower);
        change.needs = self.largest.all().to_vec();
        change.may_advise_lowering = self.may_advise_lowering();
        // Writing less than the pods request now would lower it, whatever the file shows.
        if let Some(running) =
            self.requested_in_the_cluster.filter(|running| *running > change.wanted)
            && change.is_written
            && !change.lowers()
            && !(may_lower && self.doubts.is_empty())
        {
            change.wanted = running.round_up_to(self.unit())?;
            change.keeps_the_running_request = true;
        }
        Ok(change)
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

/// The old and the wanted value of one request, limit or `sizeLimit`, whether or not the edit
/// writes it.
#[derive(Clone, Debug)]
pub struct SettingChange {
    pub name: String,
    pub setting: Setting,
    pub old: Option<Amount>,
    pub wanted: Bytes,
    pub is_written: bool,
    /// The doubt for which a value that would have been written is not.
    pub held_back_by: Option<Code>,
    /// Whether `wanted` is what the observed pods request, which is more than they need.
    pub keeps_the_running_request: bool,
    /// Whether the user may be told that a value which is kept could be lower.
    pub may_advise_lowering: bool,
    /// What each result says that the container needs, from which a request was worked out. For a
    /// limit this is empty.
    pub needs: Vec<Need>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    Request,
    Limit,
    SizeLimit,
}

impl Setting {
    pub fn name(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Limit => "limit",
            Self::SizeLimit => "sizeLimit",
        }
    }
}

impl SettingChange {
    /// Decides whether a value changes. A value is raised, and lowered only if that is allowed.
    pub fn new(
        name: &str,
        setting: Setting,
        old: Option<Amount>,
        wanted: Bytes,
        may_lower: bool,
    ) -> Self {
        Self {
            name: name.to_owned(),
            setting,
            is_written: old
                .as_ref()
                .is_none_or(|old| old.bytes < wanted || (old.bytes > wanted && may_lower)),
            old,
            wanted,
            held_back_by: None,
            keeps_the_running_request: false,
            may_advise_lowering: true,
            needs: Vec::new(),
        }
    }

    /// Returns the setting's value after the edit.
    pub(super) fn outcome(&self) -> Option<Bytes> {
        if self.is_written { Some(self.wanted) } else { self.old.as_ref().map(|old| old.bytes) }
    }

    pub(super) fn lowers(&self) -> bool {
        self.is_written && self.old.as_ref().is_some_and(|old| old.bytes > self.wanted)
    }

    /// Says whether this change adds or lowers a limit, so that the pod could be evicted at a size
    /// that it survives today.
    pub(super) fn tightens(&self) -> bool {
        self.lowers() || (self.is_written && self.old.is_none())
    }
}
