//! What runs beside the workload: our own executable, and its readers of the layer.
//!
//! The readers also run on a thread of ours, so nothing here knows of an engine.

mod accounts;
mod command;
mod layer;
mod pod;
mod port;
mod step_mark;

pub use accounts::Accounts;
pub use command::AgentCommand;
pub use layer::*;
pub use pod::*;
pub use step_mark::{has_step_mark, with_step_mark};
