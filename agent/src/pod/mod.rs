//! What the agent does inside a pod's own containers, where no engine does it for us.

mod command;
mod facts;
mod job;
mod main_process;
mod network;
mod processes;
mod signals;

pub use command::PodCommand;
pub use facts::{ContainerFacts, FoundTree};
pub use job::Job;
pub use main_process::{Launch, Stay};
pub use signals::{HOME, Signal};
