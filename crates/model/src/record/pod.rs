//! The part of a result that describes one pod.

use std::fmt;

use serde::{Deserialize, Serialize};
use units::Bytes;

use super::{ObservedPods, Point, Usage};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodRecord {
    pub name: String,
    /// The names of the pod's services, in the order in which they start.
    pub services: Vec<String>,
    /// The pod's use of disk as the kubelet adds it up, from the start of its first container to
    /// the end of its ordinary work. Tails are left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_disk: Option<Usage>,
    /// The pod's peak plus the tails of all its services.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worst_case_bytes: Option<Bytes>,
    /// The pod's effective request, which Kubernetes computes from those of its containers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_bytes: Option<Bytes>,
    /// The layers, logs, files and emptyDirs that add up to `on_disk`. The list is empty for a pod
    /// of one service, whose sizes are in that service's record.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartRecord>,
    /// The pod's size over time through the whole run, including its tails.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub series: Vec<Point>,
    /// What was seen of the workload's pods, if the result comes from pods that were already
    /// running in a cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<ObservedPods>,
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
    /// The writable layer of the named service.
    Layer(String),
    /// The container logs of the named service.
    Logs(String),
    /// The `files` of the named service, which stand for its ConfigMaps.
    Files(String),
    /// The emptyDir of this name.
    EmptyDir(String),
}

impl PodRecord {
    /// Returns whether several services share the pod.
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
