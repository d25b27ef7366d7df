//! The seam between measuring and whatever runs the containers.

pub mod docker;
#[cfg(test)]
pub mod fake;
mod output;
mod seam;

pub use output::{Chunk, OutputEnd};
pub use seam::*;
