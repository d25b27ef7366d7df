//! The workload file: its raw form, its variables, and the validated form that gets measured.

mod defaults;
mod digest;
mod file;
mod mistake;
mod model;
pub mod raw;
mod result_name;
mod steps;
mod tags;
mod template;
mod validate;
mod vars;

pub use defaults::NewDefault;
pub use file::WorkloadFile;
pub use mistake::suggest;
pub use model::*;
pub use raw::FORMAT;
pub use template::escape;
pub use validate::MAX_SERVICES;
pub use vars::{Assignment, Bindings};
