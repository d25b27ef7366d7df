//! Measures what a container writes under a workload, and sizes its Kubernetes ephemeral-storage
//! request.
//!
//! The interface for programs is the command line, its exit codes and its JSON. This library is
//! the inside of the `layersize` binary, and exposes only the command line itself.

#![warn(missing_docs)]

mod commands;
mod report;

pub use commands::{Cli, Outcome};
