//! Holds results against any number of files. `check`, `apply` and `report` all show what comes of that.

use std::collections::{BTreeMap, HashMap, HashSet};

use model::diagnostic::{Code, Diagnostic, without_repeats};
use model::files::FileChange;
use model::sizing::{Need, warnings};
use units::Overflow;

use super::absence::{Absence, not_in_the_file};
use super::edit::{Edit, EditOptions};
use super::error::PlanError;
use super::file_edit::FileEdit;
use super::file_plan::FilePlan;
use super::inputs::PlanInputs;
use super::judgement::Judgement;
use super::placement::{Placement, Surroundings};
use super::routing::Routes;
use super::shared_rules::SharedRules;
use crate::parallel;
use crate::sources::{DeclaredPod, Destination, SourceFile};

pub struct Plan<'a> {
    pub(super) inputs: &'a PlanInputs<'a>,
    files: Vec<FilePlan<'a>>,
    held_twice: Vec<(&'a Need, Diagnostic)>,
}

impl<'a> Plan<'a> {
    pub fn new(inputs: &'a PlanInputs<'a>, files: &'a [SourceFile]) -> Result<Self, PlanError> {
        let has_company = files.len() > 1 || files.iter().any(SourceFile::was_found);
        let Routes { needs, held_twice } = Routes::of(inputs, files);
        let rules = SharedRules::of(files);
        let jobs = Vec::from_iter(files.iter().zip(needs).map(|(file, needs)| {
            (file, Surroundings { needs, rules: rules.for_file(file), has_company })
        }));
        let plan_of = |(file, surroundings): &(&'a SourceFile, Surroundings<'a>)| {
            FilePlan::new(inputs, file, surroundings)
        };
        let plans = parallel::for_each(&jobs, plan_of, |_| {});
        let mut files = plans.into_iter().collect::<Result<Vec<_>, _>>()?;
        if has_company {
            Placement::share_quotas(&mut Vec::from_iter(
                files.iter_mut().flat_map(|plan| &mut plan.placements),
            ));
        }
        Ok(Self { inputs, files, held_twice })
    }

    /// Says whether the plan is over a directory or several files, and not over one file.
    pub fn is_over_several(&self) -> bool {
        self.files.iter().any(|plan| plan.has_company)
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
        for plan in &self.files {
            whole.warnings.extend(plan.doubt.clone());
            for (placement, pods) in plan.placements.iter().zip(&mut pods) {
                let part = placement.judge_as(pods)?;
                whole.comparisons.extend(part.comparisons);
                whole.other_pods.extend(part.other_pods);
                whole.findings.extend(part.findings.into_iter().map(|one| plan.claim(one)));
                let absences =
                    if plan.has_company { Vec::new() } else { self.absent_from(placement) };
                whole
                    .warnings
                    .extend(absences.into_iter().chain(part.warnings).map(|one| plan.claim(one)));
            }
        }
        if self.is_over_several() {
            self.add_what_no_file_holds(&mut whole);
        }
        whole.findings = self.settled(whole.findings);
        whole.warnings = self.settled(whole.warnings);
        Ok(whole)
    }

    /// Every rendering of a lone file must hold each service.
    fn absent_from(&self, placement: &Placement) -> Vec<Diagnostic> {
        let (mut found, workloads) = Absence::diagnose(
            &placement.absences,
            placement.placed_needs(),
            "this file",
            self.inputs.records,
        );
        found.extend(not_in_the_file(&workloads));
        found
    }

    fn add_what_no_file_holds(&self, whole: &mut Judgement) {
        let identity_of = |need: &Need| (need.result_index, need.service_index, need.is_unnamed);
        let placed = self.files.iter().flat_map(FilePlan::placed_needs);
        let held = placed.chain(self.held_twice.iter().map(|(need, _)| *need));
        let identities: HashSet<_> = held.clone().map(identity_of).collect();
        let causes: HashMap<_, _> = (self.placements().flat_map(|placement| &placement.absences))
            .map(|absence| (identity_of(absence.destination.need), &absence.cause))
            .collect();
        let unclaimed_charts: Vec<_> = (self.placements().filter(|one| one.entries.is_empty()))
            .filter(|one| one.file.home.as_ref().is_some_and(|home| home.is_release_name_guessed))
            .collect();
        let mut absences = Vec::new();
        for need in self.inputs.all_needs().filter(|need| !identities.contains(&identity_of(need)))
        {
            let cause =
                causes.get(&identity_of(need)).map_or("no pod there runs its image", |cause| cause);
            absences.push(Absence {
                destination: Destination { need, also_key: None },
                cause: cause.to_owned(),
            });
            for chart in &unclaimed_charts {
                let doubt = chart
                    .other_name_of(need)
                    .map(|cause| Diagnostic::new(Code::Unplaced, cause.to_string()));
                whole.warnings.extend(doubt.map(|one| {
                    need.affected_by(one.about(&chart.file.name).in_file(&chart.file.name))
                }));
            }
        }
        let arrivals = self.placements().flat_map(|placement| &placement.arrivals);
        let reached: HashSet<_> =
            arrivals.map(|one| (&one.destination.need.service, one.destination.also_key)).collect();
        for destination in self.inputs.needs.iter().flat_map(Destination::all_of) {
            if destination.also_key.is_some()
                && !reached.contains(&(&destination.need.service, destination.also_key))
            {
                absences
                    .push(Absence { destination, cause: "none has what --also names".to_owned() });
            }
        }
        let (found, workloads) =
            Absence::diagnose(&absences, held, "any of these files", self.inputs.records);
        whole.warnings.extend(
            found.into_iter().chain(self.held_twice.iter().map(|(_, doubt)| doubt.clone())),
        );
        if identities.is_empty() && !workloads.is_empty() {
            let doubt =
                Diagnostic::new(Code::Unplaced, "These files hold none of the observed workloads");
            whole.warnings.push(doubt.with_help("Name the directory that deploys them."));
        }
        whole.workloads_elsewhere = workloads;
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
            holders.extend(names.map(|name| (name, &*placement.file.name)));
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

    /// Plans the edit that gives every container what it needs, and has it proved.
    pub fn edit(&self, options: &EditOptions) -> Result<Edit, PlanError> {
        let parts = parallel::for_each(
            &self.files,
            |plan| FileEdit::of(plan, options, !plan.may_not_be_edited(self.inputs)),
            |_| {},
        );
        let mut parts = parts.into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut edit = Edit { files: changes_in_the_repository(&mut parts)?, ..Edit::default() };
        let mut pods_after = Vec::new();
        let mut setbacks = Vec::new();
        for FileEdit { plan, drafts, writes, warnings, keeps_defaults, setbacks: own, .. } in parts
        {
            let file = plan.file;
            if file.home.is_none() && !writes.is_empty() {
                let new = file.sources[0].edited(&writes)?;
                let change =
                    FileChange { path: file.path.clone(), old: Some(file.text.clone()), new };
                edit.files.extend((change.new != file.text).then_some(change));
            }
            if drafts.is_empty() {
                pods_after.extend(plan.placements.iter().map(|placement| placement.pods.clone()));
            }
            setbacks.extend(own.into_iter().map(|one| plan.claim(one)));
            edit.warnings.extend(warnings.into_iter().map(|one| plan.claim(one)));
            edit.keeps_defaults |= keeps_defaults;
            for draft in drafts {
                edit.warnings.extend(draft.warnings.into_iter().map(|one| plan.claim(one)));
                edit.creates |= draft.creates;
                edit.raises_limits |= draft.raises_limits;
                edit.changes.extend(draft.changes);
                pods_after.push(draft.pods);
            }
        }
        edit.warnings = self.settled(edit.warnings);
        edit.after = self.judge_as(pods_after.iter().map(Vec::as_slice))?;
        let (doubts, failures): (Vec<_>, Vec<_>) =
            setbacks.into_iter().partition(Diagnostic::is_doubt);
        edit.after.warnings = self.settled([edit.after.warnings, doubts].concat());
        edit.after.findings.extend(without_repeats(failures));
        Ok(edit)
    }
}

/// Carries the writes of the found sources back to their files. What is refused there is taken out of
/// `parts`.
fn changes_in_the_repository(parts: &mut [FileEdit]) -> Result<Vec<FileChange>, PlanError> {
    let homes = parts
        .iter()
        .enumerate()
        .filter_map(|(position, part)| Some((position, part.plan.file.home.as_ref()?)));
    let homes: BTreeMap<_, _> =
        homes.map(|(position, home)| (home.index, (position, home))).collect();
    let Some((_, any_home)) = homes.values().next() else { return Ok(Vec::new()) };
    loop {
        let writes =
            homes.iter().map(|(index, (position, _))| (*index, &parts[*position].writes[..]));
        let refused = match any_home.repository.changes(&Vec::from_iter(writes)) {
            Ok(changes) => return Ok(changes),
            Err(refused) => refused,
        };
        let mut by_part = BTreeMap::<_, Vec<_>>::new();
        for one in refused {
            by_part.entry(homes[&one.index].0).or_default().push((one.write, one.cause.into()));
        }
        by_part
            .into_iter()
            .try_for_each(|(position, refused)| parts[position].refuse_writes(refused))?;
    }
}
