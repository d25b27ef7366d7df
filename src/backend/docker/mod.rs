//! Runs services as Docker containers.

mod api;
mod backend;
mod helper;
mod logs;
mod on_disk;
mod paths;
mod probe;
mod sandbox;
mod size_rw;
mod staging;
mod trees;

pub use api::{Engine, EngineError, Leftover, Liveness};
pub use backend::{Docker, DockerOptions};
pub use probe::ProbeChoice;
