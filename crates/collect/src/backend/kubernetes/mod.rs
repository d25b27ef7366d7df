//! Runs pods in the user's own cluster.

mod admission;
mod backend;
mod container;
mod context;
mod deadline;
mod isolation;
mod layout;
mod log_position;
mod logs;
mod manifest;
mod meter;
mod network;
mod node;
mod objects;
mod options;
mod pod;
mod refusals;
mod resources;
mod sandbox;
mod setup;
mod state;

pub use backend::Kubernetes;
pub use objects::RunObjects;
pub use options::{Cpu, KubernetesOptions, Toleration};
