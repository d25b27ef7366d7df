//! Reads a writable layer from the filesystem, as the kubelet counts it.
//!
//! This runs on a thread of ours or alone in a helper container, so it knows nothing of Docker.

mod moment;
mod mountinfo;
mod pace;
mod plan;
mod ranking;
mod tally;
mod tree;
mod walk;
mod watch;

pub use moment::Moment;
pub use mountinfo::Overlay;
pub use plan::{EmptyDirReading, Plan, Reading, Root, VolumeReading};
pub use ranking::{Ranking, Subtotal};
pub use tree::TreeSize;
pub use watch::{Message, Request, Ticket, watch};
