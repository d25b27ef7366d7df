//! Reads a writable layer from the filesystem, as the kubelet counts it.

mod composition;
mod file_sizes;
mod filesystem;
mod follow;
mod moment;
mod pace;
mod plan;
mod ranking;
mod scope;
mod tally;
mod tree;
mod view;
mod walk;
mod watch;

pub use composition::{Composition, DirectorySize};
pub use file_sizes::{FileSize, FileSizes};
pub use filesystem::{Filesystem, mounts};
pub use moment::Moment;
pub use plan::{EmptyDirReading, Reading, ReadingPlan, Root, VolumeReading};
pub use ranking::{Ranking, Subtotal};
pub use tree::TreeSize;
pub use view::View;
pub use watch::{Message, ReadingRequest, Ticket, watch};
