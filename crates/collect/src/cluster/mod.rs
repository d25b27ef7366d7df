//! The Kubernetes client. This is the only module that names kube.

mod client;
mod error;
mod node;
mod pods;
mod reading;

pub use client::{Cluster, NamespacedKind, selects};
pub use error::{ClusterError, ClusterFault, Result};
pub use node::{FsStats, KubeletSettings, PodStats, Summary, amount_in};
pub use pods::{ExecInput, ExecSession, LogRequest, OutputPiece, PodNews};
pub use reading::{Selection, path_segment, service_proxy_path};
