//! Plans the edit that gives every container what it needs, and leaves no pod worse off.

use super::entry::Entry;
use super::in_file::Place;
use super::matching::ContainerId;
use super::placement::Placement;
use super::size_limits::UsedEmptyDir;
use super::{Finding, GateError, Trust, proof};
use crate::sizing::Need;
use crate::targets::{Amount, Pod, Write};
use crate::units::Bytes;

#[derive(Debug, Default)]
pub struct EditOptions {
    pub may_lower: bool,
    pub may_create: bool,
    pub trust: Trust,
}

#[derive(Debug, Default)]
pub struct Edit<'a> {
    /// The whole file.
    pub text: String,
    pub changes: Vec<Change<'a>>,
    pub warnings: Vec<String>,
    /// The places that get their first request, where only a rendering could show what it replaces.
    pub unproved: Vec<String>,
    /// The failures that are left after it.
    pub unmended: Vec<Finding>,
    /// It makes maps that only `may_create` allows.
    pub creates: bool,
    /// Whether a rendering has shown that the edit does what was planned, and nothing else.
    pub is_proved: bool,
    /// Whether the edit also writes out resources that the chart would otherwise stop giving.
    pub keeps_defaults: bool,
}

/// One setting, whether or not it is written.
#[derive(Debug)]
pub struct Change<'a> {
    pub name: String,
    pub setting: Setting,
    pub old: Option<Amount>,
    pub wanted: Bytes,
    pub is_written: bool,
    /// Whether the user may be told that a value which is kept could be lower.
    pub may_advise_lowering: bool,
    /// The needs behind a request. A limit has none.
    pub needs: &'a [Need],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    Request,
    Limit,
    SizeLimit,
}

struct Planner<'a> {
    placement: &'a Placement<'a>,
    options: &'a EditOptions,
    /// As they will be.
    pods: Vec<Pod>,
    writes: Vec<Write>,
    edit: Edit<'a>,
}

impl Placement<'_> {
    pub fn edit<'a>(&'a self, options: &'a EditOptions) -> Result<Edit<'a>, GateError> {
        let (pods, writes, edit) = (self.pods.clone(), Vec::new(), Edit::default());
        let mut planner = Planner { placement: self, options, pods, writes, edit };
        self.entries.iter().try_for_each(|entry| planner.container(entry))?;
        self.empty_dirs()?.iter().try_for_each(|dir| planner.empty_dir(dir))?;
        let Planner { pods, mut writes, mut edit, .. } = planner;
        for entry in &self.entries {
            if let Some(cause) = entry.reached().find_map(|id| pods[id.pod].rejection(id.index)) {
                return Err(GateError::Rejected { name: entry.name.clone(), cause });
            }
        }
        if let Some(rendering) = &self.rendering
            && !writes.is_empty()
        {
            let planned_count = writes.len();
            writes = proof::prove(rendering, &self.entries, &pods, writes)?;
            edit.keeps_defaults = writes.len() > planned_count;
            edit.is_proved = true;
        }
        edit.text = self.target.edited(&writes)?;
        edit.unmended = self.judge_as(&pods)?.findings;
        edit.unmended.retain(|finding| finding.failure.is_some());
        Ok(edit)
    }
}

impl<'a> Planner<'a> {
    fn container(&mut self, entry: &'a Entry) -> Result<(), GateError> {
        let ContainerId { pod, index } = entry.container;
        let before = &self.placement.pods[pod];
        let old = before.effective_request(index);
        let mut request = self.change(&entry.name, Setting::Request, old, entry.recommended);
        request.needs = entry.largest.all();
        request.may_advise_lowering = entry.may_advise_lowering();
        if request.lowers() {
            self.options.trust.require_accepted(&entry.doubts, "lower a request")?;
        }
        let limit = self.limit(entry, request.outcome())?;
        let new_limit = limit.as_ref().filter(|limit| limit.is_written).map(|limit| limit.wanted);
        // A request that is only implied would follow the new limit.
        let pins_request = new_limit.is_some() && before.containers[index].request.is_none();
        if request.is_written || new_limit.is_some() {
            let Place { slot, unproved, .. } = self.editable(entry)?;
            if request.is_written || pins_request {
                self.writes.push(slot.request(request.outcome()));
            }
            self.writes.extend(new_limit.and_then(|limit| slot.limit(limit)));
            if self.placement.rendering.is_none() {
                self.writes.extend(unproved.further_writes.iter().cloned());
                if unproved.may_override && unproved.warning.is_none() && request.old.is_none() {
                    self.edit.unproved.push(entry.name.clone());
                }
            }
            self.set(entry, request.outcome(), new_limit)?;
        }
        self.edit.changes.extend([request].into_iter().chain(limit));
        Ok(())
    }

    fn limit(&self, entry: &Entry, request: Bytes) -> Result<Option<Change<'a>>, GateError> {
        let (Some(wanted), Some(enough)) =
            (entry.limit_for(request)?, entry.limit_for(entry.recommended)?)
        else {
            return Ok(None);
        };
        let pod = &self.placement.pods[entry.container.pod];
        let old = pod.effective_limit(entry.container.index);
        // A limit that `check` would pass is not raised just because the request is generous.
        let is_enough = old.as_ref().is_some_and(|old| old.bytes >= enough.max(request));
        let limit =
            self.change(&entry.name, Setting::Limit, old, if is_enough { enough } else { wanted });
        if limit.tightens() {
            self.options.trust.require_accepted(&entry.doubts, "add or lower a limit")?;
            let is_unbounded = |index: &usize| {
                let id = ContainerId { index: *index, ..entry.container };
                pod.effective_limit(*index).is_none() && self.placement.entry_of(id).is_none()
            };
            if let Some(other) = (0..pod.containers.len()).find(is_unbounded) {
                let (name, other) = (entry.name.clone(), pod.title_of(other));
                return Err(GateError::UnmeasuredNeighbour { name, other });
            }
        }
        Ok(Some(limit))
    }

    fn empty_dir(&mut self, dir: &UsedEmptyDir) -> Result<(), GateError> {
        let (Some(wanted), Some(path)) = (dir.wanted(), &dir.path) else { return Ok(()) };
        let old = self.pods[dir.pod].empty_dirs[dir.index].size_limit.clone();
        let change = self.change(&dir.name, Setting::SizeLimit, old, wanted);
        if change.tightens() {
            let doubts = dir.writers.iter().flat_map(|entry| &entry.doubts);
            self.options.trust.require_accepted(doubts, "add or lower a sizeLimit")?;
        }
        if change.is_written {
            self.editable(dir.writers[0])?;
            self.writes.push(Write::size(path.clone(), wanted));
            self.pods[dir.pod].empty_dirs[dir.index].size_limit = Some(wanted.into());
        }
        self.edit.changes.push(change);
        Ok(())
    }

    fn change(
        &self,
        name: &str,
        setting: Setting,
        old: Option<Amount>,
        wanted: Bytes,
    ) -> Change<'a> {
        let is_written = old
            .as_ref()
            .is_none_or(|old| old.bytes < wanted || (old.bytes > wanted && self.options.may_lower));
        Change {
            name: name.to_owned(),
            setting,
            old,
            wanted,
            is_written,
            may_advise_lowering: true,
            needs: &[],
        }
    }

    fn editable<'e>(&mut self, entry: &'e Entry) -> Result<&'e Place, GateError> {
        let place = entry.place.as_ref().map_err(Clone::clone)?;
        if let Some(absence) = &place.absence {
            if !self.options.may_create {
                return Err(absence.clone());
            }
            self.edit.creates = true;
        }
        if self.placement.rendering.is_none() {
            if let Some(refusal) = &place.unproved.refusal {
                return Err(refusal.clone());
            }
            self.edit.warnings.extend(place.unproved.warning.clone());
        }
        Ok(place)
    }

    /// Gives the new sizes to every container that the entry's place reaches.
    fn set(
        &mut self,
        entry: &Entry,
        request: Bytes,
        limit: Option<Bytes>,
    ) -> Result<(), GateError> {
        for id in &entry.sharers {
            let pod = &self.placement.pods[id.pod];
            let old_limit = pod.effective_limit(id.index).map(|old| old.bytes);
            let is_measured = self.placement.entry_of(*id).is_some();
            let is_lowered = pod.effective_request(id.index).is_some_and(|old| old.bytes > request);
            let harm = if is_lowered && !(is_measured && self.options.may_lower) {
                "lower request"
            } else if !is_measured
                && limit.is_some_and(|limit| old_limit.is_none_or(|old| old > limit))
            {
                "tighter limit"
            } else {
                continue;
            };
            let (name, other) = (entry.name.clone(), pod.title_of(id.index));
            return Err(GateError::HarmsAnother { name, other, harm });
        }
        for id in entry.reached() {
            let container = &mut self.pods[id.pod].containers[id.index];
            container.request = Some(request.into());
            container.limit = limit.map(Amount::from).or(container.limit.take());
        }
        Ok(())
    }
}

impl Change<'_> {
    /// What the setting is after the edit.
    fn outcome(&self) -> Bytes {
        self.old.as_ref().filter(|_| !self.is_written).map_or(self.wanted, |old| old.bytes)
    }

    fn lowers(&self) -> bool {
        self.is_written && self.old.as_ref().is_some_and(|old| old.bytes > self.wanted)
    }

    /// Of a limit: the pod could be evicted at a size that it survives today.
    fn tightens(&self) -> bool {
        self.lowers() || self.old.is_none()
    }
}
