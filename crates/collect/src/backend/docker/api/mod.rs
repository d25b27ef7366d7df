//! The Docker API. This is the only module that names bollard.

mod archive;
mod cleanup;
mod container;
mod create;
mod endpoint;
mod engine;
mod error;
mod events;
mod exec;
mod images;
mod view;

pub use archive::PathKind;
pub use container::{DockerContainer, ListedProcess, MountSource, Mounted, OomNews, OomWatch};
pub use create::{ContainerPurpose, ContainerSpec, Network, OwnNetwork, Pids};
pub use engine::Engine;
pub use error::{EngineError, Result};
pub use events::{ContainerEvent, ContainerIdentity, Happening};
pub use images::Image;
pub use view::{Attachment, ContainerView, EngineVolume, State};
