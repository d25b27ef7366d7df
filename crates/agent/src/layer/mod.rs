//! Reads a writable layer from the filesystem, as the kubelet counts it.

mod follow;
mod image;
mod many;
mod moment;
mod overlay;
mod pace;
mod plan;
mod ranking;
mod tally;
mod tree;
mod view;
pub(crate) mod walk;
mod watch;

pub use image::{LayerSize, SizeLayers};
pub use many::{LayerOrder, LayerReport, News, Whereabouts, watch_many};
pub use moment::Moment;
pub use overlay::Overlay;
pub(crate) use overlay::unescape;
pub use plan::{EmptyDirReading, Reading, ReadingPlan, Root, VolumeReading};
pub use ranking::{Composition, DirectorySize, FileSize, FileSizes, Ranking, Subtotal};
pub use tree::TreeSize;
pub use view::{Filesystem, View};
pub(crate) use view::{identity, mounts};
pub use watch::{Message, ReadingRequest, Ticket, watch};
