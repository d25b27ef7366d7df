//! The Kubernetes client. This is the only module that names kube.

mod client;
mod config;
mod error;
mod exec;
mod node;
mod pods;
mod reading;
mod service;
mod summary;

pub use client::{Cluster, NamespacedKind, selects};
pub use error::{ClusterError, ClusterFault, Result};
pub use exec::{ExecInput, ExecSession, OutputPiece};
pub use node::{KubeletSettings, amount_in};
pub use pods::{LogRequest, PodNews};
pub use reading::{Selection, path_segment};
pub use service::service_proxy_path;
pub use summary::{FsStats, PodStats, Summary};
