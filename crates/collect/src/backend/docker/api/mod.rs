//! The Docker API. This is the only module that names bollard.

mod archive;
mod cleanup;
mod container;
mod create;
mod credentials;
mod endpoint;
mod engine;
mod error;
mod exec;
mod images;
mod networks;
mod oom;
mod pause;
mod pause_lock;
mod ssh;
mod volumes;

pub use archive::PathKind;
pub use container::{
    Attachment, DockerContainer, EngineVolume, ListedProcess, MountSource, Mounted, State,
};
pub use create::{ContainerPurpose, ContainerSpec, Network, OwnNetwork};
pub use engine::Engine;
pub use error::{EngineError, Result};
pub use images::Image;
pub use oom::{OomNews, OomWatch};
