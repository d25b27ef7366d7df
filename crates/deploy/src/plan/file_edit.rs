//! Plans and proves the edit of one file. Among several files, a pod whose edit cannot be made is left
//! alone, and the rest is planned again.

use std::collections::HashSet;

use indexmap::IndexSet;
use model::diagnostic::{Code, Diagnostic};

use super::edit::{Draft, EditOptions, Refusal};
use super::entry::RequestEntry;
use super::error::PlanError;
use super::file_plan::FilePlan;
use super::placement::Placement;
use crate::sources::{Position, ValuePath, Write};

pub struct FileEdit<'a> {
    pub plan: &'a FilePlan<'a>,
    options: &'a EditOptions,
    /// The positions of the pods that keep their sizes.
    left_alone: HashSet<usize>,
    is_given_up: bool,
    /// The failures and doubts for which some of the edit is not made.
    pub setbacks: Vec<Diagnostic>,
    /// One for each placement, or none if the file stays as it is.
    pub drafts: Vec<Draft<'a>>,
    pub writes: Vec<Write>,
    pub warnings: Vec<Diagnostic>,
    pub keeps_defaults: bool,
}

impl<'a> FileEdit<'a> {
    pub fn of(
        plan: &'a FilePlan<'a>,
        options: &'a EditOptions,
        may_be_edited: bool,
    ) -> Result<Self, PlanError> {
        let mut edit = Self {
            plan,
            options,
            left_alone: HashSet::new(),
            is_given_up: !may_be_edited,
            setbacks: Vec::new(),
            drafts: Vec::new(),
            writes: Vec::new(),
            warnings: Vec::new(),
            keeps_defaults: false,
        };
        edit.plan_again()?;
        Ok(edit)
    }

    fn plan_again(&mut self) -> Result<(), PlanError> {
        loop {
            (self.drafts, self.writes, self.warnings) = Default::default();
            self.keeps_defaults = false;
            if self.is_given_up {
                return Ok(());
            }
            match self.try_once() {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(Refusal { cause, .. }) if !self.plan.has_company => return Err(cause),
                Err(Refusal { pods, cause }) => self.refuse(pods, &cause),
            }
        }
    }

    /// Leaves alone the pods that these writes are for, and plans the rest again.
    pub fn refuse_writes(&mut self, refused: Vec<(Write, PlanError)>) -> Result<(), PlanError> {
        let count_before = self.left_alone.len();
        for (write, cause) in refused {
            self.refuse(self.pods_of(&write), &cause);
        }
        self.is_given_up |= self.left_alone.len() == count_before;
        self.plan_again()
    }

    fn pods_of(&self, write: &Write) -> Vec<usize> {
        let entries = self.plan.placements.iter().flat_map(|placement| &placement.entries);
        let pods_by = |around: fn(&RequestEntry) -> Option<&ValuePath>| -> Vec<_> {
            let holds_it = |entry: &&RequestEntry| {
                around(entry)
                    .zip(write.path())
                    .is_some_and(|(around, path)| path.starts_with(around))
            };
            entries.clone().filter(holds_it).map(|entry| entry.container.pod).collect()
        };
        let pods = pods_by(|entry| Some(&entry.place.as_ref().ok()?.container().resources));
        if pods.is_empty() {
            pods_by(|entry| Some(&entry.place.as_ref().ok()?.pod.path))
        } else {
            pods
        }
    }

    /// Says whether the edit stands. Otherwise more pods have been left alone.
    fn try_once(&mut self) -> Result<bool, Refusal> {
        let draft_of = |placement| Draft::of(placement, self.options, &self.left_alone);
        let drafts = self.plan.placements.iter().map(draft_of).collect::<Result<Vec<_>, _>>()?;
        let obstacles: Vec<_> = drafts.iter().flat_map(Draft::obstacles).collect();
        if !obstacles.is_empty() {
            let services: HashSet<_> = obstacles.iter().flat_map(Diagnostic::services).collect();
            let mut entries: Vec<_> = self.plan.placements[0].entries.iter().collect();
            entries.retain(|entry| services.contains(&*entry.largest.set_by().service));
            let pods = entries.iter().map(|entry| entry.container.pod);
            let has_more = pods.clone().any(|pod| !self.left_alone.contains(&pod));
            self.leave_alone(if has_more { pods.collect() } else { Vec::new() });
            self.setbacks.extend(obstacles);
            return Ok(false);
        }
        let writes: IndexSet<_> = drafts.iter().flat_map(|draft| draft.writes.clone()).collect();
        self.writes = writes.into_iter().collect();
        let planned_count = self.writes.len();
        let mut proved_count = 0;
        // A proof may add writes, which the file's other sources must then see too.
        while proved_count < self.writes.len() {
            proved_count = self.writes.len();
            for draft in &drafts {
                let proof = draft.prove(&mut self.writes);
                self.warnings.extend(
                    proof.map_err(|cause| Refusal { pods: self.unprovable_pods(), cause })?,
                );
            }
            if drafts.len() == 1 {
                break;
            }
        }
        if let Some(source) = self.plan.file.sources.first() {
            source
                .edited(&self.writes)
                .map_err(|cause| Refusal { pods: self.unprovable_pods(), cause: cause.into() })?;
        }
        self.keeps_defaults = self.writes.len() > planned_count;
        self.drafts = drafts;
        Ok(true)
    }

    /// Returns the pods whose edit fails even when it is the only one.
    fn unprovable_pods(&self) -> Vec<usize> {
        let Some(placement) = self.placement_of_single_pods() else { return Vec::new() };
        let sized: IndexSet<_> =
            placement.entries.iter().map(|entry| entry.container.pod).collect();
        let fails_alone = |pod: &usize| {
            let others = sized.iter().copied().filter(|other| other != pod).collect();
            Draft::of(placement, self.options, &others).is_ok_and(|draft| {
                let mut writes = draft.writes.clone();
                !writes.is_empty()
                    && (placement.source.edited(&writes).is_err()
                        || draft.prove(&mut writes).is_err())
            })
        };
        sized
            .iter()
            .copied()
            .filter(|pod| !self.left_alone.contains(pod))
            .filter(fails_alone)
            .collect()
    }

    /// Returns the placement whose pods may be left alone one by one.
    fn placement_of_single_pods(&self) -> Option<&'a Placement<'a>> {
        match &self.plan.placements[..] {
            [only] if self.plan.has_company => Some(only),
            _ => None,
        }
    }

    /// With no `pods`, the whole file is refused.
    fn refuse(&mut self, pods: Vec<usize>, cause: &PlanError) {
        let failure = Diagnostic::new(Code::NotEdited, cause.to_string());
        match self.placement_of_single_pods().filter(|_| !pods.is_empty()) {
            None => self.setbacks.push(failure.about(&self.plan.file.name)),
            Some(placement) => {
                for entry in pods.iter().filter_map(|pod| placement.entries_in(*pod).next()) {
                    let Position { file, line } = placement.position_of(entry);
                    let pod = placement.pods[entry.container.pod].title();
                    self.setbacks.push(failure.clone().about(pod).in_file(&file).at_line(line));
                }
            }
        }
        self.leave_alone(pods);
    }

    fn leave_alone(&mut self, pods: Vec<usize>) {
        self.is_given_up |= pods.is_empty() || self.placement_of_single_pods().is_none();
        self.left_alone.extend(pods);
    }
}
