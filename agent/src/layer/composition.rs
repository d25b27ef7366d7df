//! Where the bytes of one reading are.

use layersize_units::Bytes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Composition {
    /// The size of the writable layer, without the emptyDirs.
    pub layer: Bytes,
    pub empty_dirs: Bytes,
    /// The part of the layer that is copies of the image's files, if the reader can see the image.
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
