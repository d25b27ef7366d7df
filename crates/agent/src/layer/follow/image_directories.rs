//! Notices when a directory of the image joins the layer, for a reader inside the container.
//!
//! Only the layer's directories are watched, since an image may have too many. When a file is written
//! deep in the image, overlay copies up each directory above it, and raises no event for that. The
//! topmost of those is always a child of a watched directory, so those children are looked at in turn.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, CString};

use super::events::WatchId;

/// The names of the subdirectories, in each watched directory, that are still only the image's.
#[derive(Default)]
pub struct ImageDirectories(HashMap<WatchId, HashSet<CString>>);

impl ImageDirectories {
    pub fn add(&mut self, parent: WatchId, name: &CStr) {
        self.0.entry(parent).or_default().insert(name.to_owned());
    }

    pub fn take_all(&mut self) -> HashMap<WatchId, HashSet<CString>> {
        std::mem::take(&mut self.0)
    }

    pub fn put_back(&mut self, parent: WatchId, names: HashSet<CString>) {
        if !names.is_empty() {
            self.0.insert(parent, names);
        }
    }
}
