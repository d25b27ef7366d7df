//! Plans the edit that gives every container what it needs, and leaves no pod worse off.

use super::cluster_rules::injection_warnings;
use super::entry::RequestEntry;
use super::in_file::RequestPlace;
use super::matching::ContainerId;
use super::placement::Placement;
use super::proof::Proof;
use super::size_limits::UsedEmptyDir;
use super::{Finding, GateError};
use crate::sizing::{Need, Warning};
use crate::targets::{Amount, TargetPod, Write};
use crate::units::Bytes;

#[derive(Debug, Default)]
pub struct EditOptions {
    pub may_lower: bool,
    pub may_create: bool,
    /// The rendered Kubernetes objects that `--allow-change` lets change in other ways than
    /// planned.
    pub may_change: Vec<String>,
}

impl EditOptions {
    /// Returns the options that `check` and `report` assume when they predict what `apply` would
    /// do.
    pub fn to_mend() -> Self {
        Self { may_create: true, ..Self::default() }
    }
}

#[derive(Debug, Default)]
pub struct Edit<'a> {
    /// The whole text of the file after the edit.
    pub text: String,
    pub changes: Vec<SettingChange<'a>>,
    pub warnings: Vec<String>,
    /// The warnings about the file as it will be after the edit.
    pub file_warnings: Vec<Warning>,
    /// The names of the Helm values that get their first request without `--render`. Such a request
    /// may replace a chart's default, which only the rendered manifests would show.
    pub unproved: Vec<String>,
    /// The failures that `check` would still report after the edit.
    pub unmended: Vec<Finding>,
    /// Whether the edit adds YAML maps that only `--create` allows.
    pub creates: bool,
    /// Whether the manifests that `--render` printed show that the edit does what was planned, and
    /// nothing else.
    pub is_proved: bool,
    /// Whether the edit also writes out the chart's default resources, such as CPU and memory,
    /// which the chart stops applying once `resources` is filled.
    pub keeps_defaults: bool,
}

/// The old and the wanted value of one request, limit or `sizeLimit`, whether or not the edit
/// writes it.
#[derive(Debug)]
pub struct SettingChange<'a> {
    pub name: String,
    pub setting: Setting,
    pub old: Option<Amount>,
    pub wanted: Bytes,
    pub is_written: bool,
    /// Whether the user may be told that a value which is kept could be lower.
    pub may_advise_lowering: bool,
    /// What each result says that the container needs, from which a request was worked out. For a
    /// limit this is empty.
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
    /// The pods, with the sizes that they will have after the writes planned so far.
    pods: Vec<TargetPod>,
    writes: Vec<Write>,
    edit: Edit<'a>,
}

impl Placement<'_> {
    pub fn edit<'a>(&'a self, options: &'a EditOptions) -> Result<Edit<'a>, GateError> {
        let mut planner = Planner {
            placement: self,
            options,
            pods: self.pods.clone(),
            writes: Vec::new(),
            edit: Edit::default(),
        };
        for entry in &self.entries {
            planner.plan_container(entry)?;
        }
        for dir in &self.empty_dirs()? {
            planner.plan_empty_dir(dir)?;
        }
        let Planner { pods, mut writes, mut edit, .. } = planner;
        for entry in &self.entries {
            if let Some(cause) = entry.reached().find_map(|id| pods[id.pod].rejection(id.index)) {
                return Err(GateError::Rejected { name: entry.name.clone(), cause });
            }
        }
        self.require_room_in_quotas(&pods)?;
        if let Some(rendering) = &self.rendering
            && !writes.is_empty()
        {
            let planned_count = writes.len();
            let proof = Proof {
                rendering,
                entries: &self.entries,
                planned: &pods,
                may_create: options.may_create,
                may_change: &options.may_change,
            };
            edit.warnings.extend(proof.run(&mut writes)?);
            edit.keeps_defaults = writes.len() > planned_count;
            edit.is_proved = true;
        }
        edit.text = self.target.edited(&writes)?;
        edit.file_warnings = self.warnings_about(&pods);
        edit.unmended = self.judge_as(&pods)?.findings;
        edit.unmended.retain(|finding| finding.failure.is_some());
        Ok(edit)
    }
}

impl<'a> Planner<'a> {
    fn plan_container(&mut self, entry: &'a RequestEntry) -> Result<(), GateError> {
        let ContainerId { pod, index } = entry.container;
        let before = &self.placement.pods[pod];
        let old = before.effective_request(index);
        let mut request = self.change(&entry.name, Setting::Request, old, entry.recommended);
        request.needs = entry.largest.all();
        request.may_advise_lowering = entry.may_advise_lowering();
        if request.lowers() {
            self.placement.trust.require_accepted(entry.doubts.iter(), "lower a request")?;
        }
        let limit = self.plan_limit(entry, request.outcome())?;
        let new_limit = limit.as_ref().filter(|limit| limit.is_written).map(|limit| limit.wanted);
        // A container with no request of its own takes its limit as its request. The request is
        // written out so that it does not rise to the new limit.
        let pins_request = new_limit.is_some() && before.containers[index].request.is_none();
        if request.is_written || new_limit.is_some() {
            let RequestPlace { slot, unproved, .. } = self.editable(entry)?;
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
            self.set_sizes(entry, request.outcome(), new_limit)?;
        }
        self.edit.changes.push(request);
        self.edit.changes.extend(limit);
        Ok(())
    }

    fn plan_limit(
        &self,
        entry: &RequestEntry,
        request: Bytes,
    ) -> Result<Option<SettingChange<'a>>, GateError> {
        let wanted = entry.limit_for(request)?;
        let enough = entry.limit_for(entry.recommended)?;
        let Some((wanted, enough)) = wanted.zip(enough) else { return Ok(None) };
        let pod = &self.placement.pods[entry.container.pod];
        let old = pod.effective_limit(entry.container.index);
        // A limit that `check` would pass is not raised just because the request is generous.
        let is_enough = old.as_ref().is_some_and(|old| old.bytes >= enough.max(request));
        let mut limit =
            self.change(&entry.name, Setting::Limit, old, if is_enough { enough } else { wanted });
        limit.may_advise_lowering = entry.may_advise_lowering();
        if limit.tightens() {
            let of_injections = injection_warnings(pod, true);
            let doubts = entry.doubts.iter().chain(&of_injections);
            self.placement.trust.require_accepted(doubts, "add or lower a limit")?;
            let is_unbounded = |index: &usize| {
                let id = ContainerId { index: *index, ..entry.container };
                pod.effective_limit(*index).is_none() && self.placement.entry_of(id).is_none()
            };
            if let Some(other) = (0..pod.containers.len()).find(is_unbounded) {
                let name = entry.name.clone();
                let other = pod.title_of(other);
                return Err(GateError::UnmeasuredNeighbour { name, other });
            }
        }
        Ok(Some(limit))
    }

    fn plan_empty_dir(&mut self, dir: &UsedEmptyDir) -> Result<(), GateError> {
        let Some(wanted) = dir.wanted() else { return Ok(()) };
        let Some(path) = &dir.path else { return Ok(()) };
        let old = self.pods[dir.pod].empty_dirs[dir.index].size_limit.clone();
        let mut change = self.change(&dir.name, Setting::SizeLimit, old, wanted);
        change.may_advise_lowering = dir.writers.iter().all(|entry| entry.may_advise_lowering());
        if change.tightens() {
            let doubts = dir.writers.iter().flat_map(|entry| entry.doubts.iter());
            self.placement.trust.require_accepted(doubts, "add or lower a sizeLimit")?;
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
    ) -> SettingChange<'a> {
        let is_written = old
            .as_ref()
            .is_none_or(|old| old.bytes < wanted || (old.bytes > wanted && self.options.may_lower));
        SettingChange {
            name: name.to_owned(),
            setting,
            old,
            wanted,
            is_written,
            may_advise_lowering: true,
            needs: &[],
        }
    }

    /// Returns where in the file the entry's request is written, or the reason why it may not be
    /// edited. Also records the warnings that editing there calls for.
    fn editable<'e>(&mut self, entry: &'e RequestEntry) -> Result<&'e RequestPlace, GateError> {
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
            self.edit.warnings.extend(place.unproved.spelling_warning.clone());
        }
        Ok(place)
    }

    /// Gives the new sizes, in the planned pods, to every container that takes its resources from
    /// the same spot in the file as `entry`. Refuses if that would wrongly lower the request or
    /// tighten the limit of one of the others.
    fn set_sizes(
        &mut self,
        entry: &RequestEntry,
        request: Bytes,
        limit: Option<Bytes>,
    ) -> Result<(), GateError> {
        for id in &entry.sharers {
            let pod = &self.placement.pods[id.pod];
            let old_limit = pod.effective_limit(id.index).map(|old| old.bytes);
            let is_measured = self.placement.entry_of(*id).is_some();
            let is_lowered = pod.effective_request(id.index).is_some_and(|old| old.bytes > request);
            let is_tightened = limit.is_some_and(|limit| old_limit.is_none_or(|old| old > limit));
            let harm = if is_lowered && !(is_measured && self.options.may_lower) {
                "lower request"
            } else if is_tightened && !is_measured {
                "tighter limit"
            } else {
                continue;
            };
            let name = entry.name.clone();
            let other = pod.title_of(id.index);
            return Err(GateError::HarmsAnother { name, other, harm });
        }
        for id in entry.reached() {
            let container = &mut self.pods[id.pod].containers[id.index];
            container.request = Some(request.into());
            if let Some(limit) = limit {
                container.limit = Some(limit.into());
            }
        }
        Ok(())
    }
}

impl SettingChange<'_> {
    /// Returns the setting's value after the edit.
    fn outcome(&self) -> Bytes {
        match &self.old {
            Some(old) if !self.is_written => old.bytes,
            _ => self.wanted,
        }
    }

    fn lowers(&self) -> bool {
        self.is_written && self.old.as_ref().is_some_and(|old| old.bytes > self.wanted)
    }

    /// Says whether this change adds or lowers a limit, so that the pod could be evicted at a size
    /// that it survives today.
    fn tightens(&self) -> bool {
        self.lowers() || self.old.is_none()
    }
}
