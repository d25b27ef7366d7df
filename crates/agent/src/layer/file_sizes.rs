//! What a reading tells of a tree's files beyond their total in blocks, which hides two kinds of
//! growth: a few bytes at a time, and one file's growth while another shrinks.

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use units::Bytes;

use super::Moment;

/// How many of the files that changed last are kept. A file that keeps growing is among them.
const LATEST_KEPT: usize = 32;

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

    /// Returns the bytes that the file holds, without its holes or the unused end of its last block.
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
