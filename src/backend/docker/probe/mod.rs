//! The ways to read a layer: directly, by our agent in a helper container, or by `du` in one.

mod choice;
mod du;
mod du_listing;
mod handle;
mod locate;
mod mountinfo;
mod readers;

pub use choice::{ProbeChoice, ProbeOpener};
pub use handle::Probe;
