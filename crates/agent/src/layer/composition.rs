//! The breakdown of one reading: how its bytes divide among the layer, emptyDirs and directories.

use serde::{Deserialize, Serialize};
use units::Bytes;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Composition {
    /// The size of the writable layer, without the emptyDirs.
    pub layer: Bytes,
    pub empty_dirs: Bytes,
    /// The bytes of the layer that are copies of the image's files, which overlay makes when one is
    /// changed. It is `None` if the reader cannot see the image.
    pub copied_up: Option<Bytes>,
    pub inodes: u64,
    /// The largest directories, largest first. A directory's size includes those listed below it.
    pub directories: Vec<DirectorySize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DirectorySize {
    pub path: String,
    pub bytes: Bytes,
    pub copied_up: Option<Bytes>,
}
