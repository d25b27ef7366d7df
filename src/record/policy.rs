//! The settings that a result carries over from its workload, to be sized and applied with.

use serde::{Deserialize, Serialize};

use crate::units::{Bytes, Margin, Percent};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub margin: Margin,
    pub round_to: Bytes,
    /// A limit of this many times the request. Without it, no limit is written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Margin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub disk: Bytes,
    pub allocatable_disk: Bytes,
    pub allocatable_memory: Bytes,
    /// What images take of the disk. Without it, the measured images stand for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<Bytes>,
    /// How many pins' images the node holds, where `images` is not given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pins: Option<u32>,
    /// The name of the setting that makes the node's disk larger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk_setting: Option<String>,
    pub eviction_threshold: Percent,
    pub samples: u32,
    #[serde(default = "Node::default_max_pods")]
    pub max_pods: u32,
    /// Where it is not what the disk's size gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inodes: Option<u64>,
}

impl Node {
    /// The kubelet's.
    pub fn default_max_pods() -> u32 {
        110
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ServicePolicy {
    pub minimum: Option<Bytes>,
    pub memory: Option<Bytes>,
    pub pods_per_sample: u32,
    pub constant: Option<String>,
    pub constant_unit: Bytes,
    pub values_key: Option<String>,
    /// `--key` gave it, so in manifests it comes before the other names.
    #[serde(skip)]
    pub is_key_given: bool,
    /// The keys of further places that get the same request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    /// The keys in `also` that `--also` gave. The file must have these; it may lack the others.
    #[serde(skip)]
    pub also_given: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
}
