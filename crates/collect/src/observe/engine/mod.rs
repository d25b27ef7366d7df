//! Watches the containers that other programs start on a Docker engine. They are not ours, so they
//! are known here only through calls that cannot change them.

mod command;
mod container;
mod events;
mod log;
mod watch;

pub use command::run_command;
pub use watch::{EngineWatch, WatchOptions};
