//! Gathers all that a report says about the file that holds the requests.

use model::diagnostic::{Diagnostic, Trust};
use model::sizing::ShippedRequests;
use units::Overflow;

use super::edit::EditOptions;
use super::judgement::Judgement;
use super::whole::Plan;

#[derive(Default)]
pub struct Review {
    pub trust: Trust,
    /// Whether any file was judged. If so, `judgement` has the warnings about the results too.
    pub has_a_file: bool,
    pub judgement: Judgement,
    pub shipped: ShippedRequests,
    pub render_commands: Vec<String>,
    /// What `apply` would do. It is worked out only on request, since verifying an edit runs the
    /// render command several more times.
    pub forecast: Option<EditForecast>,
}

pub enum EditForecast {
    NothingChanges,
    Made {
        keeps_defaults: bool,
        warnings: Vec<Diagnostic>,
    },
    /// `apply` would refuse, for this cause.
    Refused(String),
}

impl Plan<'_> {
    pub fn review(&self) -> Result<Review, Overflow> {
        Ok(Review {
            trust: self.inputs.trust.clone(),
            has_a_file: true,
            judgement: self.judge()?,
            shipped: self
                .placements
                .first()
                .map(|first| first.shipped_requests())
                .unwrap_or_default(),
            render_commands: self.render_commands(),
            forecast: None,
        })
    }

    /// Predicts what `apply` would do, by planning and verifying its edit without writing the file.
    pub fn forecast(&self) -> EditForecast {
        let options = EditOptions { may_create: true, ..EditOptions::default() };
        let edit = match self.edit(&options) {
            Ok(edit) => edit,
            Err(cause) => return EditForecast::Refused(cause.to_string()),
        };
        let is_needed = edit.after.findings.iter().any(Diagnostic::fails_the_check);
        if edit.text != self.inputs.target.text() {
            EditForecast::Made { keeps_defaults: edit.keeps_defaults, warnings: edit.warnings }
        } else if is_needed || self.placements.is_empty() {
            let open = Vec::from_iter(edit.after.open_codes().iter().map(ToString::to_string));
            EditForecast::Refused(format!("it writes nothing, and leaves {}", open.join(", ")))
        } else {
            EditForecast::NothingChanges
        }
    }
}
