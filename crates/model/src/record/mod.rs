//! Results, and the file that holds one. A result is self-contained: reports, checks and edits need
//! nothing else from the run that made it.

mod engine;
mod entry;
mod evidence;
mod failure;
mod file;
mod observed;
mod pod;
mod policy;
mod result;
mod series;
mod stored;
mod upgrade;
mod workload_link;

pub use engine::{EngineRecord, RunConditions};
pub use entry::Measurement;
pub use evidence::*;
pub use failure::{Failure, FailureKind};
pub use file::{Subject, incomplete_path, sort_for_reading, to_json};
pub use observed::*;
pub use pod::{Part, PartRecord, PodRecord};
pub use policy::{DISK_PER_INODE, Node, Policy, ServicePolicy};
pub use result::*;
pub use series::*;
pub use stored::FORMAT;
pub use workload_link::link_to_workload;

pub use crate::pod::Role;
