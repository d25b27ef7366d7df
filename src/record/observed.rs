//! The parts of a result that exist only when it comes from running pods, and not from a measurement.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::units::{Bytes, Span};

/// How a result was gathered from pods that were already running in a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObservationRecord {
    /// Where the sizes came from, in words. The text never holds an address or a header.
    pub source: String,
    /// What counted as one workload, in words that follow "grouped by".
    pub grouped_by: String,
    /// A sentence for each thing that could not be seen, such as a node that did not answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
}

/// What was seen of all the pods of one workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObservedPods {
    /// The number of pods whose size is known.
    pub pods: u64,
    pub from: Timestamp,
    pub to: Timestamp,
    /// The median of the pods' own peaks.
    pub median_bytes: Bytes,
    /// The 99th percentile of the pods' own peaks.
    pub p99_bytes: Bytes,
    /// The number of pods that ran to their end, and were not evicted.
    #[serde(default)]
    pub ended_pods: u64,
    #[serde(default)]
    pub evicted_pods: u64,
    /// The request of the pod that was seen last, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_bytes: Option<Bytes>,
}

/// The names that one observed container had in the cluster. They stay when the service is renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObservedContainer {
    /// The name of the pods' top owner, or the value of the label that they were grouped by.
    pub group: String,
    /// The owner that all the pods share, as `Kind/name`, or as `name` if its kind is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// The container's name. It is absent if the source gives only the whole pod's size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// Whether this container is charged for the part of the pod's use that cannot be traced to any
    /// one container.
    pub is_principal: bool,
    /// Whether the service's peak is that of the whole pod.
    pub is_whole_pod: bool,
    /// The name of the service, in a workload file or a measured result, that this container was
    /// matched to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stands_for: Option<String>,
}

impl ObservedPods {
    pub fn duration(&self) -> Span {
        Span(u64::try_from(self.to.duration_since(self.from).as_millis()).unwrap_or(0))
    }
}
