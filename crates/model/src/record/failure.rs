//! The record of why measuring a service failed, which leaves it with no recommended request.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub step: Option<String>,
    pub message: String,
    pub exit_code: Option<i64>,
    /// The end of the step's stdout, and then of its stderr.
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    ExitCode,
    Timeout,
    OutOfMemory,
    ContainerStopped,
    SizeCap,
    DiskFull,
    ReadingsLost,
    Setup,
    Engine,
    Interrupted,
    /// The workload asks for a step's growth to be extended over the pod's life, and that step gave
    /// no rate of growth.
    NoRate,
    /// Another service in the same pod failed.
    Pod,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, step: None, message: message.into(), exit_code: None, output: String::new() }
    }

    pub fn of_neighbour(service: &str) -> Self {
        Self::new(FailureKind::Pod, format!("{service}, in the same pod, failed"))
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.step {
            Some(step) => write!(f, "step \"{step}\": {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}
