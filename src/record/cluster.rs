//! What a result holds only when it was measured in a cluster.

use serde::{Deserialize, Serialize};

use crate::units::Bytes;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeFacts {
    pub name: String,
    /// With its version, where the node could be read.
    pub container_runtime: String,
}

/// The writable layer after the last step, by the kubelet and by us.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct KubeletFigure {
    pub layer: Bytes,
    /// Of what we read around that time, the nearest.
    pub ours: Bytes,
}
