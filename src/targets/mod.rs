//! Reads and edits the files that hold requests. Text in, text out.

mod amount;
mod error;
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
pub use error::TargetError;
pub use names::listed;
pub use pod::{Container, Pod};
pub use target::{Language, Slot, Target, Write, pod_of_constant};
pub use values::{CAMEL_CASE, ValuesPlace};
pub use values_key::resolve as resolve_key;
pub use yaml::{Segment, ValuePath, Yaml};
