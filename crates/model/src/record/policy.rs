//! The settings that a result carries over from its workload. They decide how its requests are
//! worked out, and where they are written.

use serde::{Deserialize, Serialize};
use units::{Bytes, Margin, Percent};

use crate::diagnostic::Reasons;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub margin: Margin,
    pub round_to: Bytes,
    /// The limit to write, as a multiple of the request. If it is `None`, no limit is written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Margin>,
    /// The most that the platform lets one pod request. A larger need is refused, and not cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maximum: Option<Bytes>,
}

impl Policy {
    pub const DEFAULT: Self =
        Self { margin: Margin::DOUBLE, round_to: Bytes::GIB, limit: None, maximum: None };
    /// A cluster has many small containers, and a whole Gi for each would fill its nodes.
    pub const OF_OBSERVATIONS: Self = Self { round_to: Bytes::mib(64), ..Self::DEFAULT };
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub disk: Bytes,
    pub allocatable_disk: Bytes,
    pub allocatable_memory: Bytes,
    /// The space that images take on the disk. If it is `None`, the size of the measured images is
    /// used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<Bytes>,
    /// The number of versions of the workload's images, each built for another commit, that the
    /// node holds. It is used only if `images` is not given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pins: Option<u32>,
    /// Whether the runtime keeps each layer's compressed copy beside the unpacked one.
    #[serde(default = "Node::keeps_compressed_by_default")]
    pub keeps_compressed: bool,
    /// The name of the setting that makes the node's disk larger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk_setting: Option<String>,
    pub eviction_threshold: Percent,
    pub samples: u32,
    #[serde(default = "Node::default_max_pods")]
    pub max_pods: u32,
    /// The number of inodes on the disk. If it is `None`, it is estimated from the disk's size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inodes: Option<u64>,
}

impl Node {
    /// Returns the kubelet's default for the most pods on one node.
    pub fn default_max_pods() -> u32 {
        110
    }

    /// Returns containerd's own default.
    pub fn keeps_compressed_by_default() -> bool {
        true
    }

    pub fn inode_count(&self) -> u64 {
        self.inodes.unwrap_or(self.disk.0 / DISK_PER_INODE.0)
    }

    pub fn usable_inodes(&self) -> u64 {
        self.inode_count() - self.inode_count() / INODES_PER_SPARE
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
    /// The keys of further containers, in the file that holds the requests, that get this service's
    /// request too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    #[serde(default, skip_serializing_if = "Reasons::is_empty")]
    pub accept: Reasons,
}

/// By default, mke2fs makes one inode for this much disk.
pub const DISK_PER_INODE: Bytes = Bytes(16 << 10);
/// The kubelet evicts when fewer than one inode in this many is free.
const INODES_PER_SPARE: u64 = 20;
