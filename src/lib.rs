//! Measures what a container writes under a workload, and sizes its Kubernetes ephemeral-storage
//! request.
//!
//! The interface for programs is the command line, its exit codes and its JSON. This library is
//! the inside of the `layersize` binary, and exposes only the command line itself.

mod commands;
mod engine;
mod files;
mod gate;
mod layer;
mod measure;
mod record;
mod report;
mod sizing;
mod targets;
mod units;
mod workload;

pub use commands::{Cli, Outcome};
