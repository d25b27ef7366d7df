//! Reads a writable layer from the filesystem, as the kubelet counts it.

mod follow;
mod many;
mod moment;
mod overlay;
mod pace;
mod plan;
mod ranking;
mod tally;
mod tree;
mod view;
mod walk;
mod watch;

pub use many::{LayerOrder, LayerReport, News, Whereabouts, watch_many};
pub use moment::Moment;
pub use overlay::Overlay;
pub use plan::{EmptyDirReading, Reading, ReadingPlan, Root, VolumeReading};
pub use ranking::{Composition, DirectorySize, FileSize, FileSizes, Ranking, Subtotal};
pub use tree::TreeSize;
pub(crate) use view::mounts;
pub use view::{Filesystem, View};
pub use watch::{Message, ReadingRequest, Ticket, watch};
