//! Runs a workload's services, steps and tails on a backend. It knows no engine.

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
