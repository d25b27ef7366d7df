//! Reads and edits the files that hold requests. Text in, text out.

mod amount;
mod compose;
mod compose_schema;
mod error;
mod kind;
mod limit_range;
pub mod manifests;
mod names;
mod pod;
mod python;
mod target;
mod values;
mod values_key;
mod yaml;

pub use amount::{Amount, EPHEMERAL_STORAGE};
pub use compose::{ComposeService, FALLBACK_CPU, FALLBACK_MEMORY, docker_size};
pub use error::TargetError;
pub use kind::FileKind;
pub use names::listed;
pub use pod::{TargetContainer, TargetPod};
pub use python::{PythonError, is_read as is_constant_read};
pub use target::{Slot, Target, Write, pod_of_constant};
pub use values::{CAMEL_CASE, ValuesPlace};
pub use values_key::{KeyError, resolve as resolve_key};
pub use yaml::{Segment, ValuePath, Yaml};
