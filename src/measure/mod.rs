//! Runs a workload's services, steps and tails on a backend. It knows no engine.

mod assemble;
mod container;
mod coordinator;
mod diagnosis;
mod execution;
mod open_files;
mod pod;
mod redactor;
mod run;
mod service;
mod settings;
mod step;
#[cfg(test)]
mod tests;
mod trees;
mod trends;

pub use run::measure;
pub use settings::Settings;
