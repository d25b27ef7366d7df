//! The files that hold requests: manifests, a chart's values, an eval's sandboxes, and generators.
//!
//! Nothing outside this module asks what kind a file is, or whether it was rendered.

mod destination;
mod error;
mod file;
mod generator;
mod home;
mod inspect;
mod kind;
pub mod manifests;
mod matching;
mod names;
mod pod;
mod python;
mod rendered;
mod shape;
mod slot;
mod source;
mod values;
mod yaml;

pub use destination::Destination;
pub use error::SourceError;
pub use file::SourceFile;
pub use home::{Home, Position, RefusedWrite, WriteBack};
pub use inspect::{ComposeService, FALLBACK_CPU, FALLBACK_MEMORY, docker_size, interpolation};
pub use kind::{FileKind, ParsedFile};
pub use matching::{ContainerId, runs_image_of};
pub use names::{listed, listed_out_of};
pub use pod::{DeclaredContainer, DeclaredPod, text_of_scalar};
pub use rendered::{ChartFiles, ChartValues, Renderer};
pub use shape::{ContainerShape, Layout, PodShape, is_custom, pods_in};
pub use slot::{Slot, Write};
pub use source::{Located, Locations, Place, PlannedEdit, Source};
pub use yaml::{Segment, ValuePath, Yaml, boolean_in_yaml_1_1, is_filled_map};
