//! Reads a container's layer in one of three ways, called probes: directly from this process, with
//! our own program in an extra container, or with `du` in one.

mod choice;
mod du;
mod du_listing;
mod handle;
mod locate;
mod mountinfo;
mod readers;

pub use choice::{ProbeChoice, ProbeOpener};
pub use handle::Probe;
