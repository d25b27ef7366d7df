//! The record of how fast a container grew during one long step.

use serde::{Deserialize, Serialize};
use units::{Bytes, Rate, Span};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trend {
    /// The service that ran the step. It may be another service in the same pod as the one that
    /// grew.
    pub service: String,
    pub step: String,
    /// The rate at which the layer and the emptyDirs grew. It is `None` if they grew too unevenly
    /// to have a rate.
    pub files_per_hour: Option<Rate>,
    /// The rate at which they gained inodes. It is absent unless that was steady.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inodes_per_hour: Option<u64>,
    pub logs_per_hour: Rate,
    /// How much more the logs can grow at `logs_per_hour` before rotation stops their growth.
    pub log_room: Bytes,
    /// The directory that grew most.
    pub directory: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty_dirs: Vec<EmptyDirRate>,
    /// Whether the growth may continue after the step. It is false where the work is known to end,
    /// as a build's or a Job's does.
    pub may_go_on: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EmptyDirRate {
    pub path: String,
    pub per_hour: Rate,
}

/// How a `growth_of` entry extends growth over a pod's life: the step whose rate of growth is
/// taken, and for how long it is taken to go on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    pub service: String,
    pub step: String,
    pub over_ms: Span,
}
