//! Runs a workload's containers and their steps on a backend, and measures them. Nothing here is
//! specific to Docker or to Kubernetes.

mod assemble;
mod container;
mod coordinator;
mod diagnosis;
mod execution;
mod group;
mod open_files;
mod pods;
mod probes;
mod readiness;
mod recorder;
mod redactor;
mod restarts;
mod run;
mod service;
mod settings;
mod start_up;
mod step;
#[cfg(test)]
mod tests;
mod trees;
mod trends;

pub use run::measure;
pub use settings::Settings;
