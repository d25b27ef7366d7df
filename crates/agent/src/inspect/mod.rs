//! Looks at a container's processes, ports, files and accounts.
//!
//! Where a Docker engine tells the same facts more cheaply than starting an extra container to look
//! would, layersize gets them from the engine, and still judges them by the rules here.

mod accounts;
mod facts;
mod network;
mod open_files;
mod port;
mod processes;
mod programs;
mod trees;

pub use accounts::{Accounts, Identity, ReadAccounts, UnknownName};
pub use facts::{ContainerAge, ContainerFacts, DescribeContainer, ListMounts, ReadLayer};
pub use network::IsCutOff;
pub use open_files::{Medium, OpenFile, RemovedButOpen};
pub use port::AwaitPort;
pub use processes::{
    LeftRunning, Process, ProcessTable, WereAnyOomKilled, has_step_mark, with_step_mark,
};
pub(crate) use processes::{lead_a_session, process_ids};
pub use programs::FindProgram;
pub use trees::{FoundTree, SizeTrees};
