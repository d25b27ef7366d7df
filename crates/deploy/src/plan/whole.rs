//! Holds results against one file, under each of its renderings. `check`, `apply` and `report` all
//! show what comes of that.

use std::collections::HashSet;

use model::diagnostic::{Code, Diagnostic, without_repeats};
use model::sizing::{Need, needs_of, warnings};
use units::Overflow;

use super::GateError;
use super::edit::{Edit, EditOptions};
use super::judgement::Judgement;
use super::placement::Placement;
use super::plan_inputs::PlanInputs;
use super::rendering::Rendering;
use crate::sources::{Target, TargetPod, are_agent_env_values};

pub struct Plan<'a> {
    pub(super) inputs: &'a PlanInputs<'a>,
    /// There is one for each rendering, or one for the file as it stands. There is none if only a
    /// rendering could show where the requests go.
    pub(super) placements: Vec<Placement<'a>>,
    unrendered: Option<Diagnostic>,
}

impl<'a> Plan<'a> {
    pub fn new(inputs: &'a PlanInputs<'a>) -> Result<Self, GateError> {
        let mut needs = needs_of(inputs.records)?;
        let twins = needs.iter().filter_map(|need| need.under_its_own_names(inputs.records));
        needs.extend(Vec::from_iter(twins));
        let mut plan = Self { inputs, placements: Vec::new(), unrendered: None };
        let mut failure = None;
        for renderer in &inputs.renderers {
            match Rendering::new(*renderer, inputs.target) {
                Ok(rendering) => {
                    plan.placements.push(Placement::new(&needs, inputs, Some(rendering))?)
                }
                Err(cause) if renderer.is_chosen_by_the_user() => return Err(cause),
                Err(cause) => failure = Some(cause),
            }
        }
        if plan.placements.is_empty() {
            let placement = Placement::new(&needs, inputs, None);
            let cause = match failure {
                Some(cause) => Some(cause.to_string()),
                None => plan.why_it_must_be_rendered(placement.as_ref().ok()).map(String::from),
            };
            plan.unrendered = cause.map(|cause| plan.unrendered_because(&cause, &needs));
            match placement {
                Ok(placement) => plan.placements.push(placement),
                // A rendering might well find the places that the file alone does not show.
                Err(_) if plan.may_not_be_edited() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(plan)
    }

    fn why_it_must_be_rendered(&self, placement: Option<&Placement>) -> Option<&'static str> {
        match self.inputs.target {
            Target::Values(yaml) if are_agent_env_values(yaml) => None,
            Target::Values(yaml) if !self.inputs.target.is_a_kubernetes_object() => {
                let is_one_document = yaml.document_count() == 1;
                is_one_document.then_some("no Chart.yaml is in its directory or above")
            }
            _ => placement?.hidden_by_the_file(),
        }
    }

    fn unrendered_because(&self, cause: &str, needs: &[Need]) -> Diagnostic {
        let message = format!("was not rendered, so nobody knows what its pods get: {cause}");
        let doubt = Diagnostic::new(Code::Unrendered, message).about(self.inputs.file_name);
        needs
            .iter()
            .fold(doubt.in_file(self.inputs.file_name), |doubt, need| need.affected_by(doubt))
    }

    fn may_not_be_edited(&self) -> bool {
        self.unrendered.as_ref().is_some_and(|doubt| self.inputs.trust.is_open(doubt))
    }

    /// Returns the commands that rendered the file.
    pub fn render_commands(&self) -> Vec<String> {
        let renderings = self.placements.iter().flat_map(|placement| &placement.rendering);
        renderings.map(|rendering| rendering.renderer.command()).collect()
    }

    /// Returns a sentence for each key that a search of the values found.
    pub fn found_keys(&self) -> impl Iterator<Item = &String> {
        self.placements.iter().flat_map(|placement| &placement.found_keys)
    }

    /// Judges the file as it stands.
    pub fn judge(&self) -> Result<Judgement, Overflow> {
        self.judge_as(self.placements.iter().map(|placement| &placement.pods[..]))
    }

    /// Judges the file as if each placement had these pods.
    fn judge_as<'p>(
        &self,
        pods: impl Iterator<Item = &'p [TargetPod]>,
    ) -> Result<Judgement, Overflow> {
        let mut whole = Judgement::default();
        whole.warnings.extend(self.about_the_results()?);
        whole.warnings.extend(self.unrendered.clone());
        for (placement, pods) in self.placements.iter().zip(pods) {
            let part = placement.judge_as(pods)?;
            whole.comparisons.extend(part.comparisons);
            whole.other_pods.extend(part.other_pods);
            whole.findings.extend(part.findings);
            whole.warnings.extend(part.warnings);
        }
        whole.findings = self.settled(whole.findings);
        whole.warnings = self.settled(whole.warnings);
        Ok(whole)
    }

    fn settled(&self, diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
        let PlanInputs { trust, file_name, .. } = self.inputs;
        without_repeats(diagnostics.into_iter().map(|one| trust.settle(one.in_file(file_name))))
    }

    /// Returns the warnings and doubts about the results. Those about a service that the file does
    /// not hold are dropped, since they endanger none of its pods.
    fn about_the_results(&self) -> Result<Vec<Diagnostic>, Overflow> {
        let entries = self.placements.iter().flat_map(|placement| &placement.entries);
        let needs = entries.flat_map(|entry| entry.largest.all());
        let mut placed: HashSet<&str> = needs.map(|need| need.service.as_str()).collect();
        let unread = self.placements.iter().flat_map(Placement::unread_workloads);
        placed.extend(unread.map(|workload| workload.name.as_str()));
        let mut found = warnings(self.inputs.records)?;
        found.retain(|one| one.services().all(|service| placed.contains(service)));
        for one in found.iter_mut().filter(|one| one.code == Code::NotMeasured) {
            let service = one.subject.take().unwrap_or_default();
            let doubt = Diagnostic::new(Code::Unplaced, &one.message);
            *one = doubt.affecting(&service, &Default::default()).about(service);
        }
        Ok(found)
    }

    /// Plans the edit that gives every container what it needs, and proves it by each rendering.
    pub fn edit<'p>(&'p self, options: &'p EditOptions) -> Result<Edit<'p>, GateError> {
        if self.may_not_be_edited() {
            return self.no_edit(Vec::new());
        }
        let drafts = self.placements.iter().map(|placement| placement.draft(options));
        let drafts = drafts.collect::<Result<Vec<_>, _>>()?;
        let obstacles: Vec<_> = drafts.iter().flat_map(|draft| draft.obstacles()).collect();
        if !obstacles.is_empty() {
            return self.no_edit(obstacles);
        }
        let mut seen = HashSet::new();
        let mut writes: Vec<_> = drafts.iter().flat_map(|draft| draft.writes.clone()).collect();
        writes.retain(|write| seen.insert(write.clone()));
        let planned_count = writes.len();
        let mut warnings = Vec::new();
        let mut proved_count = 0;
        // A proof may add writes, which the other renderings must then see too.
        while proved_count < writes.len() {
            proved_count = writes.len();
            for draft in &drafts {
                warnings.extend(draft.prove(&mut writes)?);
            }
            if drafts.len() == 1 {
                break;
            }
        }
        warnings.extend(drafts.iter().flat_map(|draft| draft.warnings.clone()));
        Ok(Edit {
            text: self.inputs.target.edited(&writes)?,
            warnings: self.settled(warnings),
            after: self.judge_as(drafts.iter().map(|draft| &draft.pods[..]))?,
            creates: drafts.iter().any(|draft| draft.creates),
            raises_limits: drafts.iter().any(|draft| draft.raises_limits),
            keeps_defaults: writes.len() > planned_count,
            changes: drafts.into_iter().flat_map(|draft| draft.changes).collect(),
        })
    }

    fn no_edit(&self, doubts_in_the_way: Vec<Diagnostic>) -> Result<Edit<'_>, GateError> {
        let text = self.inputs.target.text().to_owned();
        let mut after = self.judge()?;
        after.warnings = self.settled([after.warnings, doubts_in_the_way].concat());
        Ok(Edit { text, after, ..Edit::default() })
    }
}
