//! Looks at a container's processes, ports, files and accounts.
//!
//! Where a Docker engine tells the same facts more cheaply than starting a helper would, layersize
//! gets them from the engine, and still judges them by the rules here.

mod accounts;
mod facts;
mod files;
mod network;
mod processes;

pub(crate) use accounts::become_user;
pub use accounts::{Accounts, ReadAccounts};
pub use facts::{ContainerAge, ContainerFacts, DescribeContainer, ListMounts, ReadLayer};
pub use files::{FindProgram, FoundTree, Medium, OpenFile, RemovedButOpen, SizeTrees, Unpack};
pub use network::{AwaitPort, IsCutOff};
pub use processes::{
    LeftRunning, Process, ProcessTable, WereAnyOomKilled, has_step_mark, with_step_mark,
};
pub(crate) use processes::{STEP_VARIABLE, lead_a_session, process_ids};
