//! Reads a container's layer in one of three ways, called probes: directly, with our agent in a
//! helper container, or with `du` in one.

mod choice;
mod du;
mod du_listing;
mod handle;
mod locate;
mod mountinfo;
mod readers;

pub use choice::{ProbeChoice, ProbeOpener};
pub use handle::Probe;
