//! Holds results against any number of files. `check`, `apply` and `report` all show what comes of that.

use std::collections::{HashMap, HashSet};

use model::diagnostic::{Code, Diagnostic, without_repeats};
use model::sizing::{Need, warnings};
use units::Overflow;

use super::absence::Absence;
use super::edit::{Draft, Edit, EditOptions};
use super::error::PlanError;
use super::inputs::PlanInputs;
use super::judgement::Judgement;
use super::placement::Placement;
use crate::sources::{DeclaredPod, SourceFile};

pub struct Plan<'a> {
    pub(super) inputs: &'a PlanInputs<'a>,
    files: Vec<FilePlan<'a>>,
}

struct FilePlan<'a> {
    file: &'a SourceFile,
    /// One for each of the file's sources. There is none if only a rendering could show its places.
    placements: Vec<Placement<'a>>,
    unrendered: Option<Diagnostic>,
}

impl<'a> FilePlan<'a> {
    fn new(
        inputs: &'a PlanInputs<'a>,
        file: &'a SourceFile,
        may_hold_nothing: bool,
    ) -> Result<Self, PlanError> {
        let mut plan = Self { file, placements: Vec::new(), unrendered: None };
        for source in &file.sources {
            let placement = Placement::new(inputs, &file.name, &**source, may_hold_nothing);
            let cause = match (&file.failed_rendering, &placement) {
                (Some(failure), _) => Some(failure.to_string()),
                (None, Ok(placement)) => placement.why_it_needs_rendering().map(String::from),
                (None, Err(_)) => source.why_it_needs_rendering(&[], &[]).map(String::from),
            };
            plan.unrendered = cause.map(|cause| unrendered(&file.name, &cause, inputs.all_needs()));
            match placement {
                Ok(placement) => plan.placements.push(placement),
                // A rendering might well find the places that the file alone does not show.
                Err(_) if plan.may_not_be_edited(inputs) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(plan)
    }

    fn may_not_be_edited(&self, inputs: &PlanInputs) -> bool {
        self.unrendered.as_ref().is_some_and(|doubt| inputs.trust.is_open(doubt))
    }

    fn placed_needs(&self) -> impl Iterator<Item = &Need> + Clone {
        self.placements.iter().flat_map(Placement::placed_needs)
    }
}

fn unrendered<'n>(file: &str, cause: &str, needs: impl Iterator<Item = &'n Need>) -> Diagnostic {
    let message = format!("was not rendered, so nobody knows what its pods get: {cause}");
    let doubt = Diagnostic::new(Code::Unrendered, message).about(file).in_file(file);
    needs.fold(doubt, |doubt, need| need.affected_by(doubt))
}

impl<'a> Plan<'a> {
    pub fn new(inputs: &'a PlanInputs<'a>, files: &'a [SourceFile]) -> Result<Self, PlanError> {
        let plans = files.iter().map(|file| FilePlan::new(inputs, file, files.len() > 1));
        Ok(Self { inputs, files: plans.collect::<Result<_, _>>()? })
    }

    pub(super) fn placements(&self) -> impl Iterator<Item = &Placement<'a>> {
        self.files.iter().flat_map(|file| &file.placements)
    }

    /// Returns a sentence for each key that a search of the values found.
    pub fn found_keys(&self) -> impl Iterator<Item = &String> {
        self.placements().flat_map(|placement| &placement.found_keys)
    }

    /// Judges the files as they stand.
    pub fn judge(&self) -> Result<Judgement, Overflow> {
        self.judge_as(self.placements().map(|placement| &placement.pods[..]))
    }

    /// Judges the files as if each placement had these pods.
    fn judge_as<'p>(
        &self,
        mut pods: impl Iterator<Item = &'p [DeclaredPod]>,
    ) -> Result<Judgement, Overflow> {
        let mut whole = Judgement::default();
        whole.warnings.extend(self.about_the_results()?);
        for (index, plan) in self.files.iter().enumerate() {
            let in_file = |one: Diagnostic| one.in_file(&plan.file.name);
            whole.warnings.extend(plan.unrendered.clone());
            for (placement, pods) in plan.placements.iter().zip(&mut pods) {
                let part = placement.judge_as(pods)?;
                whole.comparisons.extend(part.comparisons);
                whole.other_pods.extend(part.other_pods);
                whole.findings.extend(part.findings.into_iter().map(in_file));
                whole.warnings.extend(
                    self.absences_of(placement, index)
                        .into_iter()
                        .chain(part.warnings)
                        .map(in_file),
                );
            }
        }
        whole.findings = self.settled(whole.findings);
        whole.warnings = self.settled(whole.warnings);
        Ok(whole)
    }

    /// Every rendering of a file must hold a service, unless another file does.
    fn absences_of(&self, placement: &Placement, file_index: usize) -> Vec<Diagnostic> {
        let others = self.files.iter().enumerate().filter(|(index, _)| *index != file_index);
        let elsewhere = others.flat_map(|(_, file)| file.placed_needs());
        Absence::diagnose(
            &placement.absences,
            placement.placed_needs(),
            elsewhere,
            self.inputs.records,
        )
    }

    fn settled(&self, diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
        without_repeats(diagnostics.into_iter().map(|one| self.inputs.trust.settle(one)))
    }

    /// Returns the warnings and doubts about the results. Those about a service that no file holds
    /// are dropped, since they endanger none of its pods.
    fn about_the_results(&self) -> Result<Vec<Diagnostic>, Overflow> {
        let mut found = warnings(self.inputs.records)?;
        if self.files.is_empty() {
            return Ok(found);
        }
        let mut holders = HashMap::new();
        for placement in self.placements() {
            let unread =
                placement.unread_workloads().into_iter().map(|workload| workload.name.as_str());
            let names = placement.placed_needs().map(|need| need.service.as_str()).chain(unread);
            holders.extend(names.map(|name| (name, placement.file_name)));
        }
        found.retain(|one| one.services().all(|service| holders.contains_key(service)));
        let in_its_file = |mut one: Diagnostic| {
            let file =
                one.services().next().map_or(&*self.files[0].file.name, |service| holders[service]);
            if one.code == Code::NotMeasured {
                let service = one.subject.take().unwrap_or_default();
                one = Diagnostic::new(Code::Unplaced, &one.message)
                    .affecting(&service, &Default::default())
                    .about(service);
            }
            one.in_file(file)
        };
        Ok(found.into_iter().map(in_its_file).collect())
    }

    /// Plans the edit that gives every container what it needs, and has each source prove it.
    pub fn edit(&self, options: &EditOptions) -> Result<Edit, PlanError> {
        let mut edit = Edit::default();
        let mut pods_after = Vec::new();
        let mut obstacles = Vec::new();
        for plan in &self.files {
            let in_file = |one: Diagnostic| one.in_file(&plan.file.name);
            let editable = plan.placements.iter().filter(|_| !plan.may_not_be_edited(self.inputs));
            let drafts = editable
                .map(|placement| Draft::of(placement, options))
                .collect::<Result<Vec<_>, _>>()?;
            let own_obstacles: Vec<_> =
                drafts.iter().flat_map(Draft::obstacles).map(in_file).collect();
            if drafts.is_empty() || !own_obstacles.is_empty() {
                obstacles.extend(own_obstacles);
                edit.texts.push(plan.file.text.clone());
                pods_after.extend(plan.placements.iter().map(|placement| placement.pods.clone()));
                continue;
            }
            let mut seen = HashSet::new();
            let mut writes: Vec<_> = drafts.iter().flat_map(|draft| draft.writes.clone()).collect();
            writes.retain(|write| seen.insert(write.clone()));
            let planned_count = writes.len();
            let mut proved_count = 0;
            // A proof may add writes, which the file's other sources must then see too.
            while proved_count < writes.len() {
                proved_count = writes.len();
                for draft in &drafts {
                    edit.warnings.extend(draft.prove(&mut writes)?.into_iter().map(in_file));
                }
                if drafts.len() == 1 {
                    break;
                }
            }
            edit.texts.push(plan.file.sources[0].edited(&writes)?);
            edit.keeps_defaults |= writes.len() > planned_count;
            for draft in drafts {
                edit.warnings.extend(draft.warnings.into_iter().map(in_file));
                edit.creates |= draft.creates;
                edit.raises_limits |= draft.raises_limits;
                edit.changes.extend(draft.changes);
                pods_after.push(draft.pods);
            }
        }
        edit.changes_a_file =
            self.files.iter().zip(&edit.texts).any(|(plan, text)| plan.file.text != *text);
        edit.warnings = self.settled(edit.warnings);
        edit.after = self.judge_as(pods_after.iter().map(Vec::as_slice))?;
        edit.after.warnings = self.settled([edit.after.warnings, obstacles].concat());
        Ok(edit)
    }
}
