//! Decides which results to trust and whether a file gives its pods enough ephemeral storage, and
//! plans the edit that would give them enough.
//!
//! This module does no I/O: a chart is rendered through a `Renderer` that the caller gives.
//!
//! ```text
//! results + file -> Placement -> Judgement   (check, report)
//!                             -> Edit        (apply; check makes one to see that it can)
//! ```

mod cluster_rules;
mod copies;
mod destination;
mod edit;
mod entry;
mod error;
mod expect;
mod in_file;
mod judgement;
mod markers;
mod matching;
mod other_pods;
mod placement;
mod proof;
mod rendering;
mod review;
mod search;
mod shipped;
mod side_effects;
mod size_limits;
#[cfg(test)]
mod tests;
mod tracer;
mod trust;
mod verdict;

pub use edit::{Edit, EditOptions, Setting, SettingChange};
pub use error::GateError;
pub use expect::Expectation;
pub use judgement::{Finding, Judgement};
pub use other_pods::OtherPod;
pub use placement::Placement;
pub use rendering::Renderer;
pub use review::{EditForecast, Review};
pub use trust::{
    Trust, require_complete, require_current, require_expected, require_measured,
    require_within_maximum,
};
pub use verdict::{Comparison, Verdict};
