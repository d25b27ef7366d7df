//! Looks at the pods, or the containers, that are really running. It changes none of them, and makes
//! nothing in a cluster.

mod cluster_facts;
mod distribution;
pub mod engine;
pub mod evictions;
mod grouping;
mod growth;
mod kubelets;
mod node_use;
mod observation;
mod pod;
mod pod_peaks;
mod prometheus;
mod reading;
mod scope;
mod selector;
mod snapshot;
mod tally;
pub mod top;
mod watch;
mod watched_pod;
mod watched_pods;

pub use kubelets::{NEEDS_NODES_PROXY, for_each_node};
pub use node_use::NodeUse;
pub use observation::Observation;
pub use pod::RunningPod;
pub use prometheus::{Address, Headers, HistoryRequest, Prometheus};
pub use reading::PodReading;
pub use scope::Scope;
pub use watch::Watch;
pub use {snapshot::Snapshot, tally::Tally, watched_pods::WatchedPods};
