//! Reads and edits the files that hold requests: manifests, Helm values, Compose files and Python
//! constants. This module takes and returns text, and does no I/O.

mod agent_env;
mod amount;
mod candidates;
mod chart;
mod compose;
mod compose_schema;
mod error;
mod injection;
pub mod interpolation;
mod kind;
mod limit_range;
pub mod manifests;
mod names;
mod overrides;
mod pod;
mod python;
mod quota;
mod replicas;
mod scalers;
mod shape;
mod target;
mod values;
mod values_key;
mod yaml;

pub use agent_env::{are_agent_env_values, as_manifests, fallback_writes};
pub use amount::{Amount, CAMEL_CASE, EPHEMERAL_STORAGE, text_of_scalar};
pub use candidates::Candidates;
pub use chart::{ChartFiles, ChartValues};
pub use compose::{ComposeService, FALLBACK_CPU, FALLBACK_MEMORY, docker_size};
pub use error::TargetError;
pub use injection::Injection;
pub use kind::FileKind;
pub use names::{listed, listed_out_of};
pub use pod::{TargetContainer, TargetPod};
pub use python::PythonError;
pub use quota::Quota;
pub use shape::{ContainerShape, Layout, PodShape, is_custom, pods_in};
pub use target::{Slot, Target, Write, pod_of_constant};
pub use values::{ValuesPlace, is_among_a_charts_values, spelling_in};
pub use values_key::{KeyError, resolve as resolve_key};
pub use yaml::{Segment, ValuePath, Yaml, boolean_in_yaml_1_1};
