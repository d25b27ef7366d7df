//! Writes a workload for the pods in Kubernetes manifests. Text in, text out.

mod container;
mod draft;
mod environment;
mod fields;
mod pods;
mod surroundings;
mod volumes;

pub use pods::workload_from;
