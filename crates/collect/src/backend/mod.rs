//! The traits through which measuring drives whatever runs the containers, and their
//! implementations for Docker and Kubernetes.

mod bundle;
pub mod docker;
pub mod fake;
pub mod kubernetes;
pub(crate) mod logs;
pub(crate) mod owner;
mod seam;
pub(crate) mod staging;

pub use crate::payload::tar_header;
pub use bundle::Bundle;
pub(crate) use bundle::Packed;
pub(crate) use logs::{Chunk, OutputEnd};
pub use owner::{Leftover, Liveness};
pub(crate) use seam::*;
pub use seam::{Backend, ProgressListener};
