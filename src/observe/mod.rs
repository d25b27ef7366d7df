//! Looks at the pods that are really running. It only reads, and makes nothing in the cluster.

pub mod evictions;
mod kubelets;
mod pod;
mod reading;
mod scope;
pub mod top;
mod workload_name;

pub use kubelets::{NEEDS_NODES_PROXY, for_each_node};
pub use pod::{RunningContainer, RunningPod};
pub use reading::PodReading;
pub use scope::Scope;
