//! Gathers all that a report says about the file that holds the requests.

use super::{EditOptions, Judgement, OtherPod, Placement};
use crate::sizing::{ShippedRequests, Warning};
use crate::units::Overflow;

#[derive(Default)]
pub struct Review {
    pub judgement: Judgement,
    pub warnings: Vec<Warning>,
    pub shipped: ShippedRequests,
    pub other_pods: Vec<OtherPod>,
    /// What `apply` would do. It is worked out only on request, since verifying an edit runs the
    /// render command several more times.
    pub plan: Option<EditForecast>,
}

pub enum EditForecast {
    NothingChanges {
        is_rendered: bool,
    },
    /// The edit can be made, but `--render` has not verified it. The strings are the warnings that
    /// `apply` would give.
    Unproved(Vec<String>),
    Proved {
        keeps_defaults: bool,
    },
    /// `apply` would refuse, for this cause.
    Refused(String),
}

impl Placement<'_> {
    pub fn review(&self) -> Result<Review, Overflow> {
        Ok(Review {
            judgement: self.judge()?,
            warnings: self.warnings(),
            shipped: self.shipped_requests(),
            other_pods: self.other_pods(),
            plan: None,
        })
    }

    /// Predicts what `apply` would do, by planning and verifying its edit without writing the file.
    pub fn plan(&self) -> EditForecast {
        match self.edit(&EditOptions::to_mend()) {
            Err(cause) => EditForecast::Refused(cause.to_string()),
            Ok(edit) if edit.is_proved => {
                EditForecast::Proved { keeps_defaults: edit.keeps_defaults }
            }
            Ok(edit) if edit.text == self.target.text() => {
                EditForecast::NothingChanges { is_rendered: self.rendering.is_some() }
            }
            Ok(edit) => EditForecast::Unproved(edit.warnings),
        }
    }
}
