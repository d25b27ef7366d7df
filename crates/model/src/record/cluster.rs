//! The parts of a result that exist only when it was measured in a cluster.

use serde::{Deserialize, Serialize};
use units::Bytes;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeFacts {
    pub name: String,
    /// The name of the node's container runtime. It includes the version if we were allowed to read
    /// the Node object.
    pub container_runtime: String,
}

/// The size of the writable layer after the last step, as the kubelet reported it and as we read
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct KubeletFigure {
    /// The size that the kubelet reported.
    pub layer: Bytes,
    /// The size nearest to the kubelet's, within the range that we read around the same time.
    pub ours: Bytes,
}
