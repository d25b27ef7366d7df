//! How a container grew over one long step.

use serde::{Deserialize, Serialize};

use crate::units::{Bytes, Rate, Span};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trend {
    /// The step may be another service's, in the same pod.
    pub service: String,
    pub step: String,
    /// Of the layer and the emptyDirs. `None` if they grew too unevenly to have a rate.
    pub files_per_hour: Option<Rate>,
    pub logs_per_hour: Rate,
    /// How much more the logs can take at that rate, before rotation holds them.
    pub log_room: Bytes,
    /// The one that grew most.
    pub directory: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty_dirs: Vec<EmptyDirRate>,
    /// Nothing says that the growth ended with the step, as a build's or a Job's does.
    pub may_go_on: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EmptyDirRate {
    pub path: String,
    pub per_hour: Rate,
}

/// What a `growth_of` tail asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    pub service: String,
    pub step: String,
    pub over_ms: Span,
}
