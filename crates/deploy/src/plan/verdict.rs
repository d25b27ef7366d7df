//! Says how the sizes that a file gives one container compare with what it was measured to need.

use model::diagnostic::Code;
use serde::Serialize;
use units::Bytes;

use crate::sources::Amount;

/// The first failure of a container, or else whether its request is far above its need.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Enough,
    #[serde(untagged)]
    Found(Code),
}

impl Verdict {
    pub fn passes(self) -> bool {
        matches!(self, Self::Enough | Self::Found(Code::FarAbove))
    }
}

/// One request in a file, beside the request that the measurements recommend.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The name of the measured container whose result sets the recommended request.
    pub service: String,
    /// The names of all the measured containers that share this request in the file.
    #[serde(skip)]
    pub services: Vec<String>,
    /// The name of what holds the request: a Python constant, a key in a values file, or a
    /// container in manifests.
    pub name: String,
    pub file: String,
    pub line: usize,
    pub worst_case_bytes: Bytes,
    /// The effective request, which may come from a limit or from a LimitRange.
    #[serde(rename = "current_bytes")]
    pub current: Option<Amount>,
    pub recommended_bytes: Bytes,
    pub limit_bytes: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommended_limit_bytes: Option<Bytes>,
    /// The emptyDirs of this container for which the policy asks for a `sizeLimit`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub size_limits: Vec<SizeLimit>,
    pub verdict: Verdict,
    /// Whether a report may say that a smaller request would do.
    #[serde(skip)]
    pub may_advise_lowering: bool,
}

/// The current and the recommended `sizeLimit` of one emptyDir.
#[derive(Clone, Debug, Serialize)]
pub struct SizeLimit {
    pub name: String,
    #[serde(rename = "current_bytes")]
    pub current: Option<Amount>,
    pub recommended_bytes: Bytes,
}
