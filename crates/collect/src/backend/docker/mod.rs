//! Runs services as Docker containers.

mod api;
mod backend;
mod context;
mod files;
mod helper;
mod image_size;
mod inspector;
mod layer;
mod sandbox;
mod toolkit;
mod volumes;

pub use api::Engine;
pub(crate) use api::{
    ContainerEvent, ContainerIdentity, ContainerView, EngineError, Happening, State,
};
pub use backend::Docker;
pub use context::DockerOptions;
pub(crate) use layer::LayerReaders;
pub use layer::NoReader;
pub use layer::ProbeChoice;
