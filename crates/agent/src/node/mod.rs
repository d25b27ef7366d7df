//! Looks at a whole node, from a pod that has its files and its processes in view.
//!
//! Only names and sizes are read. Every path in a question or an answer is as the node has it.

mod areas;
mod host;
mod layout;

pub use areas::{Contents, DiskContents, Item, SizeAreas};
pub use layout::{BoundDirectory, DescribeNode, Holder, NodeContainer, NodeLayout, RemovedFile};
