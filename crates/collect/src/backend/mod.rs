//! The traits through which measuring drives whatever runs the containers, and their
//! implementations for Docker and Kubernetes.

mod bundle;
mod claim;
pub mod docker;
pub mod fake;
mod inspector;
pub mod kubernetes;
pub mod logs;
mod output;
mod owner;
mod payload;
mod seam;
pub mod staging;
mod tar;

pub use self::tar::{Archive, FileSource, tar_header};
pub use bundle::{Bundle, Packed};
pub use inspector::{AgentLink, FileAccess, Inspector, Tree};
pub use output::{Chunk, OutputEnd};
pub use owner::{Leftover, Liveness};
pub use payload::Payload;
pub use seam::*;
