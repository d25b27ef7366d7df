//! Places the needs in each source of one file.

use model::diagnostic::{Code, Diagnostic};
use model::sizing::Need;

use super::error::PlanError;
use super::inputs::PlanInputs;
use super::placement::{Placement, Surroundings};
use crate::sources::{Source, SourceFile};

pub struct FilePlan<'a> {
    pub file: &'a SourceFile,
    pub has_company: bool,
    /// One for each of the file's sources. There is none if only a rendering could show its places.
    pub placements: Vec<Placement<'a>>,
    /// The doubt that the file as a whole could not be rendered, or not be read.
    pub doubt: Option<Diagnostic>,
}

impl<'a> FilePlan<'a> {
    pub fn new(
        inputs: &'a PlanInputs<'a>,
        file: &'a SourceFile,
        surroundings: &Surroundings<'a>,
    ) -> Result<Self, PlanError> {
        let needs = &surroundings.needs;
        let doubt =
            file.failed_rendering.as_ref().map(|cause| unrendered(file, &cause.to_string(), needs));
        let mut plan =
            Self { file, has_company: surroundings.has_company, placements: Vec::new(), doubt };
        for source in &file.sources {
            let placement = place(inputs, file, &**source, surroundings);
            let cause = match &placement {
                Ok(placement) => placement.why_it_needs_rendering(),
                Err(_) => source.why_it_needs_rendering(&[], &[]),
            };
            plan.doubt = plan.doubt.or(cause.map(|cause| unrendered(file, cause, needs)));
            match placement {
                Ok(placement) => plan.placements.push(placement),
                // A rendering might well find the places that the file alone does not show.
                Err(_) if plan.may_not_be_edited(inputs) => {}
                Err(error) if plan.has_company => {
                    plan.doubt = Some(about_the_file(
                        file,
                        Diagnostic::new(Code::Unplaced, error.to_string()),
                        needs,
                    ));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(plan)
    }

    /// Accepting the doubt lets a file that the user named be judged by what it shows.
    pub fn may_not_be_edited(&self, inputs: &PlanInputs) -> bool {
        self.doubt
            .as_ref()
            .is_some_and(|doubt| self.file.was_found() || inputs.trust.is_open(doubt))
    }

    pub fn placed_needs(&self) -> impl Iterator<Item = &Need> + Clone {
        self.placements.iter().flat_map(Placement::placed_needs)
    }

    /// Names the file in a diagnostic that names none yet.
    pub fn claim(&self, diagnostic: Diagnostic) -> Diagnostic {
        if diagnostic.file.is_some() { diagnostic } else { diagnostic.in_file(&self.file.name) }
    }
}

/// Searching a release for its places takes several renderings, and so is left out where it has all
/// that it needs.
fn place<'a>(
    inputs: &'a PlanInputs<'a>,
    file: &'a SourceFile,
    source: &'a dyn Source,
    surroundings: &Surroundings<'a>,
) -> Result<Placement<'a>, PlanError> {
    let (destinations, _) = surroundings.destinations();
    let placed_at = |locations| Placement::new(inputs, file, source, surroundings, locations);
    if file.was_found()
        && !inputs.may_lower
        && let Some(locations) = source.locate_without_places(&destinations)
    {
        let placement = placed_at(locations)?;
        if !placement.judge_as(&placement.pods)?.findings.iter().any(Diagnostic::fails_the_check) {
            return Ok(placement);
        }
    }
    placed_at(source.locate(&destinations)?)
}

fn unrendered(file: &SourceFile, cause: &str, needs: &[&Need]) -> Diagnostic {
    let message = format!("was not rendered, so nobody knows what its pods get: {cause}");
    let mut doubt = Diagnostic::new(Code::Unrendered, message);
    if file.was_found() {
        doubt = doubt.with_help("Mend that, or pass over it with --accept unrendered=PATH.");
    }
    about_the_file(file, doubt, needs)
}

fn about_the_file(file: &SourceFile, doubt: Diagnostic, needs: &[&Need]) -> Diagnostic {
    needs
        .iter()
        .fold(doubt.about(&file.name).in_file(&file.name), |doubt, need| need.affected_by(doubt))
}
