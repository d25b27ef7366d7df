//! The part of the kubelet's Summary API that is about storage.

use jiff::Timestamp;
use serde::Deserialize;

use crate::units::Bytes;

#[derive(Debug, Deserialize)]
pub struct Summary {
    #[serde(default)]
    pub pods: Vec<PodStats>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodStats {
    pub pod_ref: PodReference,
    #[serde(default)]
    pub containers: Vec<ContainerStats>,
}

#[derive(Debug, Deserialize)]
pub struct PodReference {
    pub uid: String,
}

#[derive(Debug, Deserialize)]
pub struct ContainerStats {
    pub name: String,
    /// The figures for the container's writable layer.
    pub rootfs: Option<FsStats>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FsStats {
    /// When the kubelet took the figures, by the node's clock.
    pub time: Option<Timestamp>,
    pub used_bytes: Option<Bytes>,
}
