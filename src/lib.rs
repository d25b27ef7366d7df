//! Measures what a container writes under a workload, and sizes its Kubernetes ephemeral-storage
//! request.
//!
//! The interface for programs is the command line, its exit codes and its JSON. This library is
//! the inside of the `layersize` binary, and exposes only the command line itself.

#![warn(missing_docs)]

mod backend;
mod cluster;
mod commands;
mod diagnostic;
mod files;
mod gate;
mod identity;
mod image_name;
mod import;
mod measure;
mod observe;
mod record;
mod report;
mod retry;
mod safe_text;
mod sampling;
mod secrets;
mod sizing;
mod targets;
mod workload;

use layersize_agent as agent;
use layersize_units as units;

pub use commands::{Cli, Outcome};
