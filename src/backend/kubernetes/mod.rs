//! Runs pods in the user's own cluster.

mod backend;
mod container;
mod context;
mod deadline;
mod layout;
mod logs;
mod manifest;
mod meter;
mod network;
mod node;
mod objects;
mod options;
mod pod;
mod refusals;
mod sandbox;
mod setup;
mod state;

pub use backend::Kubernetes;
pub use objects::RunObjects;
pub use options::{KubernetesOptions, Toleration};
