//! The Kubernetes client. This is the only module that names kube.

mod client;
mod error;
mod node;
mod pods;
mod reading;

pub use client::Cluster;
pub(crate) use client::{NamespacedKind, selects};
pub use error::ClusterError;
pub(crate) use error::{ClusterFault, Result};
pub(crate) use node::{FsStats, KubeletSettings, amount_in, has_disk_pressure};
pub use node::{PodStats, Summary};
pub(crate) use pods::{ExecInput, ExecSession, LogRequest, OutputPiece, PodNews};
pub(crate) use reading::{Selection, path_segment, service_proxy_path};
