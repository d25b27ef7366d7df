//! Finds what a repository deploys, renders it, and carries edits back to the right files.
//!
//! ```text
//! Checkout -> Usage (who uses each file) -> Discovery (builds and releases) -> sources, for a plan
//!               ^-- the deployers that releases print --'
//!                                           files  <-  write_back  <-  the plan's writes
//! ```

mod argo;
mod artifact;
mod checkout;
mod discovery;
mod file_edits;
mod flux;
mod inventory;
mod kustomization;
mod objects;
mod open;
mod release;
mod renderings;
mod target;
mod usage;
mod write_back;

pub use inventory::RepositoryOptions;
pub use open::{holds_releases, open};
