//! Runs services as Docker containers.

mod api;
mod backend;
mod helper;
mod logs;
mod on_disk;
mod open_files;
mod paths;
mod probe;
mod processes;
mod sandbox;
mod size_rw;
mod staging;
mod start;
mod trees;

pub use api::{Engine, EngineError, Leftover, Liveness};
pub use backend::{Docker, DockerOptions};
pub use probe::ProbeChoice;
