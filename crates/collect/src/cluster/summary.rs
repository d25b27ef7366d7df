//! The part of the kubelet's Summary API that is about storage.

use jiff::Timestamp;
use serde::Deserialize;
use units::Bytes;

#[derive(Debug, Deserialize)]
pub struct Summary {
    #[serde(default)]
    pub node: NodeStats,
    pods: Option<Vec<PodStats>>,
}

#[derive(Debug, Default, Deserialize)]
pub struct NodeStats {
    /// The filesystem that holds logs and emptyDirs.
    pub fs: Option<FsStats>,
    pub runtime: Option<RuntimeStats>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeStats {
    /// The filesystem that holds images and writable layers. Its `used_bytes` counts only those.
    pub image_fs: Option<FsStats>,
    /// The filesystem that holds writable layers, which a split image filesystem keeps apart.
    pub container_fs: Option<FsStats>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodStats {
    pub pod_ref: PodReference,
    containers: Option<Vec<ContainerStats>>,
    #[serde(default, rename = "volume")]
    pub volumes: Vec<VolumeStats>,
    /// The kubelet's own total for the pod.
    #[serde(rename = "ephemeral-storage")]
    pub ephemeral_storage: Option<FsStats>,
}

#[derive(Debug, Deserialize)]
pub struct PodReference {
    pub uid: String,
}

#[derive(Debug, Deserialize)]
pub struct ContainerStats {
    pub name: String,
    /// The disk use of the container's writable layer.
    pub rootfs: Option<FsStats>,
    pub logs: Option<FsStats>,
}

#[derive(Debug, Deserialize)]
pub struct VolumeStats {
    pub name: String,
    #[serde(flatten)]
    pub stats: FsStats,
}

/// What something uses of a filesystem, and what that filesystem has.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FsStats {
    /// When the kubelet measured these values. It caches them, so they may be older than the
    /// request.
    pub time: Option<Timestamp>,
    pub used_bytes: Option<Bytes>,
    pub available_bytes: Option<Bytes>,
    pub capacity_bytes: Option<Bytes>,
    pub inodes_used: Option<u64>,
    pub inodes_free: Option<u64>,
    pub inodes: Option<u64>,
}

// The kubelet writes `null` for a list that is empty.

impl Summary {
    pub fn pods(&self) -> &[PodStats] {
        self.pods.as_deref().unwrap_or_default()
    }
}

impl PodStats {
    pub fn containers(&self) -> &[ContainerStats] {
        self.containers.as_deref().unwrap_or_default()
    }
}
