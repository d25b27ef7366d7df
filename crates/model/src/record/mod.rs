//! The types of the result file. A result is self-contained: reports, checks and edits need nothing
//! else from the run that measured it.
//!
//! Stored results must open in every later release, so a new field needs a default.

mod cluster;
mod codec;
mod failure;
mod logs;
mod naming;
mod observed;
mod pod;
mod policy;
mod run;
mod service;
mod trend;
mod upgrade;
mod usage;
mod workload_link;

pub use cluster::{KubeletFigure, NodeFacts};
pub use codec::{Subject, to_json};
pub use failure::{Failure, FailureKind};
pub use logs::{LogPoint, LogRecord, LogRotation, Written};
pub use naming::{incomplete_path, sort_for_reading};
pub use observed::*;
pub use pod::{Part, PartRecord, PodRecord, Role};
pub use policy::{Node, Policy, ServicePolicy};
pub use run::{EngineRecord, FORMAT, Record};
pub use service::*;
pub use trend::{EmptyDirRate, Projection, Trend};
pub use usage::*;
pub use workload_link::link_to_workload;
