//! Reads a writable layer from the filesystem, as the kubelet counts it.

mod follow;
mod moment;
mod pace;
mod plan;
mod ranking;
mod tally;
mod tree;
mod view;
mod walk;
mod watch;

pub use moment::Moment;
pub use plan::{EmptyDirReading, Reading, ReadingPlan, Root, VolumeReading};
pub use ranking::{Composition, DirectorySize, FileSize, FileSizes, Ranking, Subtotal};
pub use tree::TreeSize;
pub(crate) use view::mounts;
pub use view::{Filesystem, View};
pub use watch::{Message, ReadingRequest, Ticket, watch};
