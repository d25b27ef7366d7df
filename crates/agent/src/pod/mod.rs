//! What our agent program does inside a pod's own containers, where no Docker engine does it for
//! us.

mod job;
mod main_process;
mod signal_files;
mod stop;
mod time_limit;
mod unpack;

pub use job::Job;
pub(crate) use job::{STEP_VARIABLE, become_user};
pub(crate) use main_process::run_as_process_1;
pub use main_process::{LaunchMainProcess, Stay};
pub use signal_files::{Crash, HOME, Proceed, SignalFile};
pub use stop::StopAll;
pub use unpack::Unpack;
