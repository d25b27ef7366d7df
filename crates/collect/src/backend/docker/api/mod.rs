//! The Docker API. This is the only module that names bollard.

mod archive;
mod cleanup;
mod container;
mod create;
mod endpoint;
mod engine;
mod error;
mod exec;
mod images;

pub use archive::PathKind;
pub use container::{
    Attachment, DockerContainer, EngineVolume, ListedProcess, MountSource, Mounted, OomNews,
    OomWatch, State,
};
pub use create::{ContainerPurpose, ContainerSpec, Network, OwnNetwork};
pub use engine::Engine;
pub use error::{EngineError, Result};
pub use images::Image;
