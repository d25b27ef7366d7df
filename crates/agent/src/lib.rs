//! The agent: the program that layersize runs beside a workload.
//!
//! On Docker it runs in a helper, or as a thread of layersize itself. In a cluster it runs inside
//! each measured container. It knows nothing of engines or of the Kubernetes API.
//!
//! | Module | Job |
//! |---|---|
//! | `command` | The long-running things that the agent can be started as. |
//! | `question` | The requests that layersize sends, each of which gets one reply. |
//! | `layer` | Reads a writable layer as the kubelet counts it. |
//! | `inspect` | Looks at a container's processes, ports, files and accounts. |
//! | `node` | Finds what is where on a whole node, and adds up its disks. |
//! | `pod` | Does in a pod what an engine does on Docker: runs commands, and the main process. |
//! | `signal_files` | Lets our processes in one pod signal to each other. |

mod command;
mod inspect;
mod layer;
mod node;
mod pod;
mod question;
mod signal_files;

pub use command::AgentCommand;
pub use inspect::*;
pub use layer::*;
pub use node::*;
pub use pod::*;
pub use question::{Question, Version, json_line};
pub use signal_files::{Crash, HOME, Proceed, SignalFile};
