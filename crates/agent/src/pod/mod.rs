//! What the agent does inside a pod's own containers, where no Docker engine does it for us.

mod job;
mod main_process;

pub use job::Job;
pub(crate) use main_process::run_as_process_1;
pub use main_process::{LaunchMainProcess, Stay, StopAll};
