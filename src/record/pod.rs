//! What a result holds of one pod.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Point, Usage};
use crate::units::Bytes;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodRecord {
    pub name: String,
    /// In the order in which they start.
    pub services: Vec<String>,
    /// As the kubelet adds it up, from the first start to the end of the ordinary steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_disk: Option<Usage>,
    /// The peak, and the tails of all its services.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worst_case_bytes: Option<Bytes>,
    /// What Kubernetes makes of its containers' requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_bytes: Option<Bytes>,
    /// What `on_disk` is the sum of. A pod of one service has only that service's own figures.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartRecord>,
    /// Of the whole run, tails included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub series: Vec<Point>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartRecord {
    #[serde(flatten)]
    pub part: Part,
    pub peak: Bytes,
    pub r#final: Bytes,
    pub series: Vec<Point>,
}

/// One of the things that the kubelet charges a pod for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", content = "name", rename_all = "snake_case")]
pub enum Part {
    /// Of that service.
    Layer(String),
    Logs(String),
    Files(String),
    EmptyDir(String),
}

/// When a container runs in its pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Starts after the others.
    #[default]
    Main,
    /// Runs to its end before the next container starts.
    Init,
    /// Starts among the init containers, and stays.
    Sidecar,
}

impl Role {
    pub fn is_main(&self) -> bool {
        *self == Self::Main
    }

    pub fn lasts(self) -> bool {
        self != Self::Init
    }
}

impl PodRecord {
    pub fn is_shared(&self) -> bool {
        self.services.len() > 1
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Layer(service) => write!(f, "layer of {service}"),
            Self::Logs(service) => write!(f, "logs of {service}"),
            Self::Files(service) => write!(f, "files of {service}"),
            Self::EmptyDir(name) => write!(f, "emptyDir {name}"),
        }
    }
}
