//! Looks at the pods that are really running. It only reads, and makes nothing in the cluster.

mod distribution;
pub mod evictions;
mod grouping;
mod kubelets;
mod observation;
mod pod;
mod prometheus;
mod reading;
mod scope;
mod tally;
pub mod top;
mod watch;
mod watched_pod;
mod watched_pods;

pub use kubelets::{NEEDS_NODES_PROXY, for_each_node};
pub use observation::Observation;
pub use pod::{RunningContainer, RunningPod};
pub use prometheus::{Address, Headers, HistoryRequest, Prometheus};
pub use reading::PodReading;
pub use scope::Scope;
pub use watch::Watch;
