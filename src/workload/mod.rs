//! The workload file: its raw form, its variables, and the validated form that gets measured.

mod defaults;
mod digest;
mod file;
mod mistake;
mod model;
mod pod;
mod pod_rules;
mod process;
pub mod raw;
pub mod raw_pod;
mod resize;
mod result_name;
mod sizing_keys;
mod steps;
mod storage;
mod tags;
mod template;
mod validate;
mod vars;

pub use defaults::NewDefault;
pub use file::{MAX_FILE_SIZE, WorkloadFile};
pub use mistake::suggest;
pub use model::*;
pub use pod::{Pod, ScheduledTail};
pub use process::DEFAULT_TIME_TO_GET_READY;
pub use raw::FORMAT;
pub use resize::resize;
pub use sizing_keys::MIN_MEMORY;
pub use template::escape;
pub use validate::MAX_SERVICES;
pub use vars::{Assignment, Bindings};
