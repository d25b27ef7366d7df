//! The seam between measuring and whatever runs the containers.

mod bundle;
mod claim;
pub mod docker;
#[cfg(test)]
pub mod fake;
pub mod kubernetes;
pub mod logs;
mod output;
mod owner;
mod retry;
mod seam;
mod staged;

pub use bundle::{Bundle, Packed};
pub use output::{Chunk, OutputEnd};
pub use owner::{Leftover, Liveness};
pub use seam::*;
