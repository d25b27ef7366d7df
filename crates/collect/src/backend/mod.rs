//! The traits through which measuring drives whatever runs the containers, and their
//! implementations for Docker and Kubernetes.

mod bundle;
pub mod docker;
pub mod fake;
pub mod kubernetes;
pub mod logs;
mod owner;
mod seam;
pub mod staging;

pub use crate::payload::tar_header;
pub use bundle::{Bundle, Packed};
pub use logs::{Chunk, OutputEnd};
pub use owner::{Leftover, Liveness};
pub use seam::*;
