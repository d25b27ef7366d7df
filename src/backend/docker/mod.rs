//! Runs services as Docker containers.

mod api;
mod backend;
mod helper;
mod host;
mod logs;
mod on_disk;
mod open_files;
mod paths;
mod pod;
mod ports;
mod probe;
mod processes;
mod sandbox;
mod size_rw;
mod staging;
mod start;
mod trees;
mod volumes;

pub use api::Engine;
pub use backend::Docker;
pub use host::DockerOptions;
pub use probe::ProbeChoice;
