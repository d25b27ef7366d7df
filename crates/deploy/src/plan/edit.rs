//! Plans the edit that gives every container what it needs, and leaves no pod worse off.

use std::collections::HashSet;

use model::diagnostic::{Code, Diagnostic};
use model::files::FileChange;
use model::pod::{Amount, EPHEMERAL_STORAGE};
use units::Bytes;

use super::entry::{RequestEntry, Setting, SettingChange};
use super::error::PlanError;
use super::judgement::{Judgement, ShortCap};
use super::placement::Placement;
use super::size_limits::UsedEmptyDir;
use crate::sources::{ContainerId, DeclaredPod, Place, PlannedEdit, Slot, Write};

#[derive(Debug, Default)]
pub struct EditOptions {
    pub may_lower: bool,
    pub may_create: bool,
    pub may_raise_limits: bool,
    /// The rendered objects that `--allow-change` lets change in other ways than planned.
    pub may_change: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Edit {
    pub files: Vec<FileChange>,
    pub changes: Vec<SettingChange>,
    /// The warnings about the edit itself, and the doubts that held a part of it back.
    pub warnings: Vec<Diagnostic>,
    /// What `check` would say of the edited file.
    pub after: Judgement,
    /// Whether the edit adds YAML maps that only `--create` allows.
    pub creates: bool,
    /// Whether the edit raises a limit that only `--raise-limits` allows it to.
    pub raises_limits: bool,
    /// Whether the edit also writes out the chart's default resources, such as CPU and memory,
    /// which the chart stops applying once `resources` is filled.
    pub keeps_defaults: bool,
}

impl Edit {
    /// Returns a failure for each pod or file whose edit cannot be made.
    pub fn refusals(&self) -> impl Iterator<Item = &Diagnostic> {
        self.after.findings.iter().filter(|one| one.code == Code::NotEdited)
    }

    /// Returns the open doubts that arise only with this edit, if the file had none before it.
    pub fn doubts_in_the_way(&self) -> impl Iterator<Item = &Diagnostic> {
        self.warnings.iter().chain(&self.after.warnings).filter(|one| one.fails_the_check())
    }
}

/// Why an edit cannot be made, with the positions of the pods that are to blame, if any is known to be.
pub(super) struct Refusal {
    pub pods: Vec<usize>,
    pub cause: PlanError,
}

/// The part of an edit that one placement calls for, before it is proved.
pub(super) struct Draft<'a> {
    placement: &'a Placement<'a>,
    options: &'a EditOptions,
    /// The pods, with the sizes that they will have after the writes planned so far.
    pub pods: Vec<DeclaredPod>,
    pub writes: Vec<Write>,
    pub changes: Vec<SettingChange>,
    pub warnings: Vec<Diagnostic>,
    pub creates: bool,
    pub raises_limits: bool,
}

impl<'a> Draft<'a> {
    /// The pods at the positions in `left_alone` keep their sizes.
    pub fn of(
        placement: &'a Placement,
        options: &'a EditOptions,
        left_alone: &HashSet<usize>,
    ) -> Result<Self, Refusal> {
        let mut draft = Draft {
            placement,
            options,
            pods: placement.pods.clone(),
            writes: Vec::new(),
            changes: Vec::new(),
            warnings: Vec::new(),
            creates: false,
            raises_limits: false,
        };
        let entries =
            || placement.entries.iter().filter(|entry| !left_alone.contains(&entry.container.pod));
        let blaming = |pod| move |cause| Refusal { pods: vec![pod], cause };
        for entry in entries() {
            draft.plan_container(entry).map_err(blaming(entry.container.pod))?;
        }
        for entry in entries().filter(|_| options.may_raise_limits) {
            draft.raise_the_cap_on(entry).map_err(blaming(entry.container.pod))?;
        }
        let dirs = placement
            .empty_dirs()
            .map_err(|cause| Refusal { pods: Vec::new(), cause: cause.into() })?;
        for dir in dirs.iter().filter(|dir| !left_alone.contains(&dir.pod)) {
            draft.plan_empty_dir(dir).map_err(blaming(dir.pod))?;
        }
        for entry in entries() {
            let rejection = |id: ContainerId| draft.pods[id.pod].rejection(id.index);
            if let Some(cause) = entry.reached().find_map(rejection) {
                return Err(blaming(entry.container.pod)(PlanError::Rejected {
                    name: entry.name.clone(),
                    cause,
                }));
            }
        }
        Ok(draft)
    }

    pub fn obstacles(&self) -> Vec<Diagnostic> {
        self.placement.obstacles_to(&self.pods)
    }

    /// Has the source prove `writes`, to which it may add.
    pub fn prove(&self, writes: &mut Vec<Write>) -> Result<Vec<Diagnostic>, PlanError> {
        let sized =
            self.placement.entries.iter().map(|entry| (entry.container, entry.place.as_ref().ok()));
        let edit = PlannedEdit {
            pods: &self.pods,
            sized: sized.collect(),
            may_create: self.options.may_create,
            may_change: &self.options.may_change,
        };
        Ok(self.placement.source.prove(&edit, writes)?)
    }

    fn plan_container(&mut self, entry: &'a RequestEntry) -> Result<(), PlanError> {
        let placement = self.placement;
        let ContainerId { pod, index } = entry.container;
        let before = &placement.pods[pod];
        let old = before.effective_request(index);
        let mut request = entry.request_change(old, self.options.may_lower)?;
        if request.lowers() {
            self.hold_back(&mut request, entry.doubts.iter());
        } else if request.is_written {
            let of_file = placement.outgrows_the_node(pod, before);
            let doubts = entry.doubts.iter().chain(&of_file);
            self.hold_back(&mut request, doubts.filter(|doubt| doubt.code == Code::DoesNotFit));
        }
        let Some(outcome) = request.outcome().filter(|size| *size >= entry.recommended) else {
            self.changes.push(request);
            return Ok(());
        };
        let limit = self.plan_limit(entry, outcome)?;
        let new_limit = limit.as_ref().filter(|limit| limit.is_written).map(|limit| limit.wanted);
        // A container with no request of its own takes its limit as its request. The request is
        // written out so that it does not rise to the new limit.
        let pins_request = new_limit.is_some() && before.containers[index].request.is_none();
        if request.is_written || new_limit.is_some() {
            let Place { slot, further_writes, .. } = self.editable(entry)?;
            if request.is_written || pins_request {
                self.writes.push(slot.request(outcome));
            }
            self.writes.extend(new_limit.and_then(|limit| slot.limit(limit)));
            self.writes.extend(further_writes.iter().cloned());
            self.set_sizes(entry, outcome, new_limit)?;
        }
        self.changes.push(request);
        self.changes.extend(limit);
        Ok(())
    }

    fn plan_limit(
        &mut self,
        entry: &RequestEntry,
        request: Bytes,
    ) -> Result<Option<SettingChange>, PlanError> {
        let placement = self.placement;
        let pod = &placement.pods[entry.container.pod];
        let old = pod.effective_limit(entry.container.index);
        let wanted = entry.limit_for(request)?;
        let enough = entry.limit_for(entry.recommended)?;
        let Some((wanted, enough)) = wanted.zip(enough) else {
            let stated = pod.containers[entry.container.index].stated_limit();
            let in_the_way = stated.filter(|limit| limit.bytes < request && !entry.is_constant());
            return Ok(
                in_the_way.and_then(|old| self.raise(&entry.name, Setting::Limit, old, request))
            );
        };
        // A limit that `check` would pass is not raised just because the request is generous.
        let is_enough = old.as_ref().is_some_and(|old| old.bytes >= enough.max(request));
        let mut limit =
            self.change(&entry.name, Setting::Limit, old, if is_enough { enough } else { wanted });
        limit.may_advise_lowering = entry.may_advise_lowering();
        // A request that is kept must stay within the limit.
        limit.is_written &= limit.wanted >= request;
        if limit.tightens() {
            let of_injections = placement.injections(entry.container.pod, true);
            self.hold_back(&mut limit, entry.doubts.iter().chain(&of_injections));
        }
        let is_unbounded = |index: &usize| {
            let id = ContainerId { index: *index, ..entry.container };
            pod.effective_limit(*index).is_none() && placement.entry_of(id).is_none()
        };
        if limit.tightens()
            && let Some(other) = (0..pod.containers.len()).find(is_unbounded)
        {
            let name = entry.name.clone();
            let other = pod.title_of(other);
            return Err(PlanError::UnmeasuredNeighbour { name, other });
        }
        Ok(Some(limit))
    }

    /// Raises another container's limit, where the sum of such limits would evict the pod of `entry`.
    /// Only manifests show where that container's limit is written.
    fn raise_the_cap_on(&mut self, entry: &RequestEntry) -> Result<(), PlanError> {
        let placement = self.placement;
        let pod = &self.pods[entry.container.pod];
        let Some(ShortCap { cap, worst_case, needed }) = placement.short_cap(entry, pod) else {
            return Ok(());
        };
        let is_in_the_file = entry.place.as_ref().is_ok_and(|place| place.reaches_neighbours);
        let mut limits = pod.containers.iter().map(|container| container.limit.clone()).enumerate();
        let limited = limits.rfind(|(_, limit)| limit.is_some());
        let Some((index, Some(old))) = limited.filter(|_| is_in_the_file && cap < worst_case)
        else {
            return Ok(());
        };
        let request = pod.effective_request(index);
        let name = pod.title_of(index);
        let change = self.raise(&name, Setting::Limit, old, needed);
        self.changes.extend(change);
        let container = &mut self.pods[entry.container.pod].containers[index];
        let slot =
            Slot::Resources { path: container.resources.clone(), spelling: EPHEMERAL_STORAGE };
        if container.request.is_none() {
            self.writes.extend(request.as_ref().map(|request| slot.request(request.bytes)));
            container.request = request;
        }
        self.writes.extend(slot.limit(needed));
        container.limit = Some(needed.into());
        Ok(())
    }

    fn plan_empty_dir(&mut self, dir: &UsedEmptyDir) -> Result<(), PlanError> {
        let Some(path) = &dir.path else { return Ok(()) };
        let old = self.pods[dir.pod].empty_dirs[dir.index].size_limit.clone();
        let change = match (dir.wanted(), old) {
            (Some(wanted), old) => Some(self.change(&dir.name, Setting::SizeLimit, old, wanted)),
            (None, Some(old)) if old.bytes < dir.need.measured => {
                let wanted = dir.need.with_margin.round_up_to(Bytes::MIB)?;
                self.raise(&dir.name, Setting::SizeLimit, old, wanted)
            }
            (None, _) => None,
        };
        let Some(mut change) = change else { return Ok(()) };
        change.may_advise_lowering = dir.writers.iter().all(|entry| entry.may_advise_lowering());
        if change.tightens() {
            self.hold_back(&mut change, dir.writers.iter().flat_map(|entry| entry.doubts.iter()));
        }
        if change.is_written {
            self.editable(dir.writers[0])?;
            self.writes.push(Write::size(path.clone(), change.wanted));
            self.pods[dir.pod].empty_dirs[dir.index].size_limit = Some(change.wanted.into());
        }
        self.changes.push(change);
        Ok(())
    }

    fn change(
        &self,
        name: &str,
        setting: Setting,
        old: Option<Amount>,
        wanted: Bytes,
    ) -> SettingChange {
        SettingChange::new(name, setting, old, wanted, self.options.may_lower)
    }

    /// Returns the change that gets a limit out of the way, if `--raise-limits` allows it.
    fn raise(
        &mut self,
        name: &str,
        setting: Setting,
        old: Amount,
        wanted: Bytes,
    ) -> Option<SettingChange> {
        self.raises_limits |= self.options.may_raise_limits;
        self.options.may_raise_limits.then(|| self.change(name, setting, Some(old), wanted))
    }

    /// Keeps `change` from being written if any of `doubts` is open.
    fn hold_back<'d>(
        &mut self,
        change: &mut SettingChange,
        mut doubts: impl Iterator<Item = &'d Diagnostic>,
    ) {
        if let Some(doubt) = doubts.find(|doubt| self.placement.is_open(doubt)) {
            change.is_written = false;
            change.held_back_by = Some(doubt.code);
            // This doubt arises only with the limit, so no judgement of the file would name it.
            if doubt.code == Code::InjectedContainers {
                self.warnings.push(doubt.clone());
            }
        }
    }

    /// Returns where in the file the entry's request is written, or the reason why it may not be
    /// edited. Also records the warnings that editing there calls for.
    fn editable<'e>(&mut self, entry: &'e RequestEntry) -> Result<&'e Place, PlanError> {
        let place = entry.place.as_ref().map_err(Clone::clone)?;
        if let Some(absence) = &place.absence {
            if !self.options.may_create {
                return Err(absence.clone().into());
            }
            self.creates = true;
        }
        if let Some(refusal) = &place.refusal {
            return Err(refusal.clone().into());
        }
        self.warnings.extend(place.warnings.iter().cloned());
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
    ) -> Result<(), PlanError> {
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
            return Err(PlanError::HarmsAnother { name, other, harm });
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
