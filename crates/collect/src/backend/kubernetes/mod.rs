//! Runs pods in the user's own cluster.

mod admission;
mod backend;
mod container;
mod context;
mod layout;
mod logs;
mod manifest;
mod meter;
mod network;
mod node;
mod objects;
mod options;
pub(crate) mod pod_agent;
mod refusals;
mod sandbox;

pub use backend::Kubernetes;
pub use objects::RunObjects;
pub use options::{Cpu, KubernetesOptions, Toleration};
pub(crate) use {container::is_hopeless, manifest::with_opt_outs};
