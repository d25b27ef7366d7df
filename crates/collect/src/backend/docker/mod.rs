//! Runs services as Docker containers.

mod api;
mod backend;
mod context;
mod files;
mod helper;
mod inspector;
mod layer;
mod sandbox;
mod toolkit;
mod volumes;

pub use api::Engine;
pub use backend::Docker;
pub use context::DockerOptions;
pub use layer::ProbeChoice;
