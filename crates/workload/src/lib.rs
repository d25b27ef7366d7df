//! The workload file: its raw form, its variables, and the validated form that gets measured.

mod defaults;
mod digest;
mod env_file;
mod file;
pub mod import;
mod mistake;
mod observed_names;
mod pod;
pub mod raw;
pub mod raw_pod;
mod resize;
mod template;
mod validate;
mod validated;
mod vars;
mod work;

pub use file::{MAX_FILE_SIZE, WorkloadFile};
pub use mistake::suggest;
pub use observed_names::{adopt_workload, name_observations_as_measured};
pub use pod::{Group, Pod, ScheduledTail};
pub use raw::FORMAT;
pub use resize::resize;
pub use template::{Piece, escape, pieces};
pub use validate::{
    DEFAULT_TIME_TO_GET_READY, LONGEST_WAIT_FOR_QUIET, MAX_SERVICES, MIN_MEMORY, SHORTEST_HIDDEN,
};
pub use validated::*;
pub use vars::{Assignment, Bindings};
pub use work::*;
