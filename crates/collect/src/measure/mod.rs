//! Runs a workload's containers and their steps on a backend, and measures them. Nothing here is
//! specific to Docker or to Kubernetes.

mod assemble;
mod container;
mod coordinator;
mod execution;
mod open_files;
mod probes;
mod recorder;
mod redactor;
mod run;
mod settings;
mod step;
#[cfg(test)]
mod tests;
mod trees;
mod trends;

pub use run::measure;
pub use settings::Settings;
