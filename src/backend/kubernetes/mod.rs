//! Runs pods in the user's own cluster. This is the only module that names kube.

mod backend;
mod cleanup;
mod cluster;
mod config;
mod error;
mod exec;
mod host;
mod layout;
mod loader;
mod logs;
mod manifest;
mod meter;
mod node;
mod options;
mod pod;
mod refusals;
mod sandbox;
mod state;

pub use backend::Kubernetes;
pub use cluster::Cluster;
pub use options::{KubernetesOptions, Toleration};
