//! Picks the directories and files that explain a layer's size, and its growth.

use std::cmp::Reverse;

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use units::Bytes;

use super::Moment;

const LISTED: usize = 12;
const BUSY_LISTED: usize = 8;
/// The greatest depth at which a directory is listed. Deeper ones count towards their ancestor
/// here.
const MAX_DEPTH: usize = 16;
/// The size below which a directory is not listed, since a few directory blocks explain nothing.
const SMALLEST: u64 = 32 << 10;

/// How many of the files that changed last are kept. A file that keeps growing is among them.
const LATEST_KEPT: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Composition {
    /// The size of the writable layer, without the emptyDirs.
    pub layer: Bytes,
    pub empty_dirs: Bytes,
    /// The bytes of the layer that are copy-ups. It is `None` if the reader cannot see the image.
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

/// The sums of all that lies in and below one directory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subtotal {
    pub bytes: u64,
    /// The bytes that the files hold, which are not rounded up to blocks.
    pub data: u64,
    pub copied_up: u64,
    pub inodes: u64,
    /// The bytes in the files that the walk was told to count as recently written.
    pub recent: u64,
    largest_child: u64,
    /// Whether a file that takes up space lies directly in the directory.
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

    /// Adds the sums of all the files that lie directly in the directory.
    pub fn add_files(&mut self, files: Self) {
        self.add_child(files);
        self.largest_child = 0;
        self.holds_data = files.bytes > 0;
    }

    pub fn of(bytes: u64, data: u64, copied_up: u64, inodes: u64, recent: u64) -> Self {
        Self { bytes, data, copied_up, inodes, recent, ..Self::default() }
    }

    pub fn add_child(&mut self, child: Self) {
        self.bytes += child.bytes;
        self.data += child.data;
        self.copied_up += child.copied_up;
        self.inodes += child.inodes;
        self.recent += child.recent;
        self.largest_child = self.largest_child.max(child.bytes);
    }
}

/// The largest directories, and the most recently changed ones, of all that were offered.
#[derive(Clone, Default)]
pub struct Ranking {
    /// The largest directories so far, largest first.
    largest: Vec<DirectorySize>,
    /// The directories whose own files changed last, latest first. Each has the time of that
    /// change, its path, and the size of its own files.
    busy: Vec<(Moment, String, Bytes)>,
    /// The most recently changed files of the latest tree to be counted. Merging another ranking
    /// into this one does not change them.
    pub latest_files: Vec<FileSize>,
}

fn shown(path: &[u8]) -> String {
    if path.is_empty() { "/".into() } else { String::from_utf8_lossy(path).into_owned() }
}

impl Ranking {
    /// Lists a directory if it is among the largest. `path` is as the container sees it, and is
    /// empty for the root.
    pub fn offer(&mut self, path: &[u8], depth: usize, subtotal: &Subtotal) {
        let Subtotal { bytes, copied_up, largest_child, holds_data, .. } = *subtotal;
        // A directory that only leads to a larger one says nothing that its child does not.
        let only_leads_on =
            !holds_data && (path.is_empty() || largest_child >= bytes - bytes / 100);
        let index = self.largest.partition_point(|listed| listed.bytes.0 >= bytes);
        if bytes < SMALLEST
            || index >= LISTED
            || depth > MAX_DEPTH
            || (only_leads_on && depth < MAX_DEPTH)
        {
            return;
        }
        let directory = DirectorySize {
            path: shown(path),
            bytes: Bytes(bytes),
            copied_up: Some(Bytes(copied_up)),
        };
        self.largest.insert(index, directory);
        self.largest.truncate(LISTED);
    }

    /// Lists a directory if it is among those that changed last. A small log beside large files is
    /// never among the largest, but it may be what grows.
    pub fn offer_as_busy(&mut self, path: &[u8], changed_at: Moment, own_files: Bytes) {
        let index = self.busy.partition_point(|(listed, ..)| *listed >= changed_at);
        if index < BUSY_LISTED {
            self.busy.insert(index, (changed_at, shown(path), own_files));
            self.busy.truncate(BUSY_LISTED);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.largest.extend_from_slice(&other.largest);
        self.largest.sort_by_key(|directory| Reverse(directory.bytes));
        self.largest.truncate(LISTED);
        self.busy.extend_from_slice(&other.busy);
        self.busy.sort_by_key(|(changed_at, ..)| Reverse(*changed_at));
        self.busy.truncate(BUSY_LISTED);
    }

    pub fn busy(&self) -> Vec<(String, Bytes)> {
        self.busy.iter().map(|(_, path, bytes)| (path.clone(), *bytes)).collect()
    }

    /// Builds the reading's breakdown. `all` is the layer plus the emptyDirs, and directories under
    /// 2% of it are left out. The copied-up sizes are left out unless the reader `sees_image`,
    /// since only then can it tell a copy from a new file.
    pub fn into_composition(
        mut self,
        layer: Subtotal,
        all: Subtotal,
        sees_image: bool,
    ) -> Composition {
        if !sees_image {
            for directory in &mut self.largest {
                directory.copied_up = None;
            }
        }
        self.largest.retain(|directory| directory.bytes.0 >= all.bytes / 50);
        Composition {
            layer: Bytes(layer.bytes),
            empty_dirs: Bytes(all.bytes - layer.bytes),
            copied_up: sees_image.then_some(Bytes(layer.copied_up)),
            inodes: all.inodes,
            directories: self.largest,
        }
    }
}

/// What a reading tells of a tree's files beyond their total in blocks, which hides two kinds of
/// growth: a few bytes at a time, and one file's growth while another shrinks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileSizes {
    /// The sum of every file's [`FileSize::data`].
    pub data: Bytes,
    /// The files that changed last, latest first.
    pub latest: Vec<FileSize>,
}

/// The size of one file. It is sent as three bare numbers, since every reading holds many.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[u64; 3]", into = "[u64; 3]")]
pub struct FileSize {
    pub inode: u64,
    pub length: u64,
    pub allocated: u64,
}

impl FileSize {
    pub(super) fn of(stat: &Stat, allocated: u64) -> Self {
        Self { inode: stat.st_ino, length: stat.st_size.unsigned_abs(), allocated }
    }

    /// Returns the bytes that the file holds, without its holes or the unused end of its last
    /// block.
    pub fn data(self) -> u64 {
        self.length.min(self.allocated)
    }
}

impl From<[u64; 3]> for FileSize {
    fn from([inode, length, allocated]: [u64; 3]) -> Self {
        Self { inode, length, allocated }
    }
}

impl From<FileSize> for [u64; 3] {
    fn from(file: FileSize) -> Self {
        [file.inode, file.length, file.allocated]
    }
}

/// The most recently changed files, of all that were passed to `offer`. `File` is whatever the
/// caller identifies a file by.
#[derive(Clone)]
pub struct LatestFiles<File>(Vec<(Moment, File)>);

impl<File> Default for LatestFiles<File> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<File: PartialEq> LatestFiles<File> {
    /// Keeps a file if it is among the latest. Most are not, and `file` is then never called.
    pub fn offer(&mut self, changed_at: Moment, file: impl FnOnce() -> File) {
        if self.0.get(LATEST_KEPT - 1).is_some_and(|(oldest, _)| *oldest >= changed_at) {
            return;
        }
        let file = file();
        self.retain(|kept| *kept != file);
        let index = self.0.partition_point(|(kept_at, _)| *kept_at >= changed_at);
        self.0.insert(index, (changed_at, file));
        self.0.truncate(LATEST_KEPT);
    }

    pub fn retain(&mut self, is_kept: impl Fn(&File) -> bool) {
        self.0.retain(|(_, file)| is_kept(file));
    }

    pub fn iter(&self) -> impl Iterator<Item = &File> {
        self.0.iter().map(|(_, file)| file)
    }
}
