//! Picks the directories that explain a layer's size.

use crate::record::{Breakdown, Directory};
use crate::units::Bytes;

const LISTED: usize = 12;
/// Deeper directories count towards their ancestor at this depth.
const MAX_DEPTH: usize = 16;
/// A few directory blocks explain nothing.
const SMALLEST: u64 = 32 << 10;

/// What lies in and below one directory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subtotal {
    pub bytes: u64,
    pub copied_up: u64,
    pub inodes: u64,
    /// In the files that the walk was told to count as recent.
    pub recent: u64,
    largest_child: u64,
    holds_data: bool,
}

impl Subtotal {
    /// Adds the directory's own inode, or a file in it.
    pub fn add_inode(&mut self, bytes: u64, is_file: bool, is_in_image: bool) {
        self.bytes += bytes;
        self.copied_up += if is_in_image { bytes } else { 0 };
        self.inodes += 1;
        self.holds_data |= is_file && bytes > 0;
    }

    pub fn add_child(&mut self, child: Self) {
        self.bytes += child.bytes;
        self.copied_up += child.copied_up;
        self.inodes += child.inodes;
        self.recent += child.recent;
        self.largest_child = self.largest_child.max(child.bytes);
    }
}

/// The largest directories so far, largest first.
#[derive(Default)]
pub struct Ranking(Vec<Directory>);

impl Ranking {
    /// `path` is as the container sees it, and empty for the root.
    pub fn offer(&mut self, path: &[u8], depth: usize, subtotal: &Subtotal) {
        let Subtotal { bytes, copied_up, largest_child, holds_data, .. } = *subtotal;
        // A directory that only leads to a larger one says nothing that its child does not.
        let only_leads_on =
            !holds_data && (path.is_empty() || largest_child >= bytes - bytes / 100);
        let place = self.0.partition_point(|listed| listed.bytes.0 >= bytes);
        if bytes < SMALLEST
            || place >= LISTED
            || depth > MAX_DEPTH
            || (only_leads_on && depth < MAX_DEPTH)
        {
            return;
        }
        let path =
            if path.is_empty() { "/".into() } else { String::from_utf8_lossy(path).into_owned() };
        self.0.insert(
            place,
            Directory { path, bytes: Bytes(bytes), copied_up: Some(Bytes(copied_up)) },
        );
        self.0.truncate(LISTED);
    }

    /// `all` is the layer and the emptyDirs. Directories under 2% of it are left out.
    pub fn into_breakdown(mut self, layer: Subtotal, all: Subtotal) -> Breakdown {
        self.0.retain(|directory| directory.bytes.0 >= all.bytes / 50);
        Breakdown {
            layer: Bytes(layer.bytes),
            empty_dirs: Bytes(all.bytes - layer.bytes),
            logs: Bytes::ZERO,
            copied_up: Some(Bytes(layer.copied_up)),
            inodes: all.inodes,
            directories: self.0,
        }
    }
}
