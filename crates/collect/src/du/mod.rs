//! Accounts for a node's disks by owner, with one short-lived pod there.

mod account;
mod images;
mod manifest;
mod owners;
mod visit;

pub use account::{Account, DiskUsed, Entry};
pub use owners::{EntryKind, KubeletView, Owner};
pub use visit::{DuError, DuRequest, account_for_node};
