//! The parts of a result that only an observation has.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use units::{Bytes, Rate, Span};

use super::{Directory, EngineRecord, RunConditions, ServicePolicy};
use crate::identity::ContainerRef;
use crate::secrets::is_secret_name;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObservationRecord {
    /// Where the sizes came from, in words. The text never holds an address or a header.
    pub source: String,
    /// What counted as one workload, in words that follow "grouped by".
    pub grouped_by: String,
    /// A sentence for each thing that could not be seen, and that puts no one workload in doubt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// The workloads that ran, and of which no pod's size is known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<UnreadWorkload>,
    #[serde(default)]
    pub cluster: ObservedCluster,
    /// The container engine, if it was one that was watched and not a cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<EngineRecord>,
    #[serde(rename = "caveats", default, skip_serializing_if = "RunConditions::is_empty")]
    pub conditions: RunConditions,
}

/// What the observed cluster allows, as far as we could read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ObservedCluster {
    pub nodes: BTreeMap<String, ObservedNode>,
    /// The LimitRanges and ResourceQuotas that name ephemeral storage, as manifests.
    pub rules: Vec<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObservedNode {
    pub allocatable_bytes: Bytes,
    /// What the node's pods request together.
    pub reserved_bytes: Bytes,
    /// Whether a taint or a cordon keeps most pods away.
    pub is_tainted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnreadWorkload {
    pub name: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub missed: Vec<String>,
}

/// What the pods of one workload have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    /// The name of the pods' top owner, or the value of the label that they were grouped by.
    pub group: String,
    /// The pods' top owner, as `Kind/name`, or as `name` if its kind is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The custom resource that controls `object`, as `Kind/name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub custom_owner: Option<String>,
    /// Whether `group` is the value of a label.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_by_label: bool,
}

/// What was seen of all the pods of one workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ObservedPods {
    /// The number of pods whose size is known.
    pub pods: u64,
    pub from: Timestamp,
    pub to: Timestamp,
    /// The median of the pods' own peaks.
    pub median_bytes: Bytes,
    /// The 99th percentile of the pods' own peaks.
    pub p99_bytes: Bytes,
    /// The pods' own peaks from the lowest up, or evenly spaced percentiles of them if they are many.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spread_bytes: Vec<Bytes>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub largest: Vec<LargePod>,
    /// The images that the containers on Docker ran.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    /// The paths of the named volumes on Docker, which are not charged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub named_volumes: Vec<String>,
    #[serde(flatten)]
    pub history: History,
    pub evicted_pods: u64,
    /// The part of `history` that followed the last eviction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_eviction: Option<History>,
    /// The limits that evicted a pod, and that the newest pod still has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed_limits: Vec<StorageLimit>,
    /// The newest pod's request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_bytes: Option<Bytes>,
    /// The newest pod's limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_bytes: Option<Bytes>,
    /// How many of the pods ran on each node when the observation ended.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub running_on: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub growth: Option<SteadyGrowth>,
    /// A clause for each reason why a peak may have been missed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missed: Vec<String>,
    /// The init containers that never ran while their kubelet was asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unseen_containers: Vec<String>,
}

/// One of the pods or containers with the highest peaks, and what it can be found by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LargePod {
    pub name: String,
    pub peak_bytes: Bytes,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Its Compose project. This and the rest are known only on Docker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The highest SizeRw that was read. It is read seldom, and so misses a short peak.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_rw_bytes: Option<Bytes>,
    /// The largest directories at the layer's peak.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub directories: Vec<Directory>,
}

/// How much of a workload's life was seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The time for which some pod was being read.
    pub covered_ms: Span,
    /// The number of pods that were seen from their start to their end.
    pub ended_pods: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SteadyGrowth {
    pub per_hour: Rate,
    /// For how long the pod was seen to grow.
    pub seen_for_ms: Span,
    pub last_bytes: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StorageLimit {
    #[serde(flatten)]
    pub on: Limited,
    pub bytes: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", content = "name", rename_all = "snake_case")]
pub enum Limited {
    Pod,
    Container(String),
    EmptyDir(String),
}

/// The names that one observed container had in the cluster. They stay when the service is renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObservedContainer {
    #[serde(flatten)]
    pub origin: Origin,
    /// The container's name. It is absent if the source gives only the whole pod's size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// Whether this container is charged for the part of the pod's use that cannot be traced to any
    /// one container.
    pub is_principal: bool,
    /// Whether the service's peak is that of the whole pod.
    pub is_whole_pod: bool,
    /// The container's request in the newest pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_bytes: Option<Bytes>,
    /// The service, of a workload file or a measurement, that this container counts towards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stands_for: Option<String>,
    /// Whether it has only its image in common with that service, and so may do other work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shares_only_the_image: bool,
}

impl ObservationRecord {
    /// Returns the word for what was observed.
    pub fn unit(&self) -> &'static str {
        if self.engine.is_some() { "container" } else { "pod" }
    }
}

impl LargePod {
    pub fn named(name: &str, labels: impl IntoIterator<Item = (String, String)>) -> Self {
        let helps_to_find_it =
            |(label, _): &(String, String)| !label.ends_with("hash") && !is_secret_name(label);
        Self {
            name: name.to_owned(),
            labels: labels.into_iter().filter(helps_to_find_it).collect(),
            ..Self::default()
        }
    }
}

impl Origin {
    /// Names the pods' top owner, if they share one.
    pub fn owner(&self) -> Option<ContainerRef> {
        self.object.as_ref().map(|object| self.in_the_namespace(object))
    }

    pub fn custom_resource(&self) -> Option<ContainerRef> {
        self.custom_owner.as_ref().map(|object| self.in_the_namespace(object))
    }

    fn in_the_namespace(&self, object: &str) -> ContainerRef {
        ContainerRef { namespace: self.namespace.clone(), ..ContainerRef::from_selector(object) }
    }
}

impl ObservedContainer {
    /// Returns the names by which a file holds this container, if no service gives it others.
    pub fn own_policy(&self) -> ServicePolicy {
        let Origin { group, object, is_by_label, .. } = &self.origin;
        ServicePolicy {
            pods_per_sample: 1,
            constant_unit: Bytes::GIB,
            // The agent-env chart labels each pod with its key in the values file.
            values_key: (*is_by_label && self.is_principal).then(|| group.clone()),
            object: object.clone(),
            container: self.container.clone(),
            ..Default::default()
        }
    }

    /// Returns the service that this container is, and does not just share an image with.
    pub fn is_the_service(&self) -> Option<&str> {
        self.stands_for.as_deref().filter(|_| !self.shares_only_the_image)
    }
}

impl ObservedPods {
    pub fn duration(&self) -> Span {
        time_between(self.from, self.to)
    }

    pub fn running(&self) -> u64 {
        self.running_on.values().fold(0, |sum, count| sum.saturating_add(*count))
    }
}

pub fn time_between(earlier: Timestamp, later: Timestamp) -> Span {
    Span(u64::try_from(later.duration_since(earlier).as_millis()).unwrap_or(0))
}

impl fmt::Display for Limited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod => f.write_str("the pod's total limit"),
            Self::Container(name) => write!(f, "the limit of container {name}"),
            Self::EmptyDir(name) => write!(f, "the sizeLimit of emptyDir {name}"),
        }
    }
}
