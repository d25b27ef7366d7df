//! Judges whether a file gives its pods enough ephemeral storage, and plans the edit that would.
//!
//! This module does no I/O: a chart is rendered through a `Renderer` that the caller gives.
//!
//! ```text
//! results + file -> Plan -> Judgement   (check, report)
//!                        -> Edit, with the Judgement after it   (apply; check sees if it would pass)
//! ```

mod absence;
mod cluster_rules;
mod completeness;
mod copies;
mod destination;
mod edit;
mod entry;
mod error;
mod expect;
mod images;
mod in_file;
mod judgement;
mod left_out;
mod markers;
mod matching;
mod observed;
mod other_pods;
mod placement;
mod plan_inputs;
mod proof;
mod rendering;
mod review;
mod scheduling;
mod search;
mod shipped;
mod side_effects;
mod size_limits;
#[cfg(test)]
mod tests;
mod tracer;
mod verdict;
mod whole;

pub use completeness::{require_complete, require_expected, require_within_maximum};
pub use edit::{Edit, EditOptions, Setting, SettingChange};
pub use error::GateError;
pub use expect::Expectation;
pub use judgement::Judgement;
pub use left_out::LeftOutService;
pub use other_pods::OtherPod;
pub use plan_inputs::PlanInputs;
pub use rendering::Renderer;
pub use review::{EditForecast, Review};
pub use verdict::{Comparison, Verdict};
pub use whole::Plan;
