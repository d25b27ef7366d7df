//! Judges whether sources give their pods enough ephemeral storage, and plans the edit that would.
//!
//! ```text
//! results + files -> Plan -> Judgement   (check, report)
//!                         -> Edit, with the Judgement after it   (apply; check sees if it would pass)
//! ```

mod absence;
mod cluster_rules;
mod completeness;
mod edit;
mod entry;
mod error;
mod file_edit;
mod file_plan;
mod images;
mod inputs;
mod judgement;
mod observed;
mod other_pods;
mod placement;
mod review;
mod room;
mod routing;
mod shared_rules;
mod size_limits;
#[cfg(test)]
mod tests;
mod whole;

pub use completeness::{Expectation, require_complete, require_expected, require_within_maximum};
pub use edit::{Edit, EditOptions};
pub use entry::{Setting, SettingChange};
pub use error::PlanError;
pub use inputs::{LeftOutService, PlanInputs};
pub use judgement::{Comparison, Judgement, Verdict};
pub use other_pods::OtherPod;
pub use review::{EditForecast, Review};
pub use whole::Plan;
