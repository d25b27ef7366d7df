//! Runs services as Docker containers.

mod api;
mod backend;
mod context;
mod files;
mod helper;
mod inspector;
mod logs;
mod on_disk;
mod open_files;
mod paths;
mod pod;
mod probe;
mod processes;
mod repeated_probe;
mod sandbox;
mod size_rw;
mod start;
mod toolkit;
mod trees;
mod volumes;

pub use api::Engine;
pub use backend::Docker;
pub use context::DockerOptions;
pub use probe::ProbeChoice;
