//! What rewriting a tree of the image would add to the layer.

use std::collections::HashMap;
use std::ffi::CStr;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::path::Path;

use rustix::fs::{CWD, FileType, Stat, lstat};
use serde::{Deserialize, Serialize};

use super::walk::{Visitor, allocated, kind, walk};

const BLOCK: u64 = 4096;
/// ext4 keeps a shorter symlink in its inode.
const INLINE_SYMLINK: usize = 60;

/// Every hard link counts, since copy-up breaks links.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TreeSize {
    pub allocated: u64,
    /// The sum of file lengths, which is overlay2's SizeRw.
    pub lengths: u64,
    /// All entries but directories.
    pub files: u64,
}

impl TreeSize {
    /// `path` must hold no symlink.
    pub fn of(path: &Path) -> io::Result<Self> {
        let (mut size, stat) = (Self::default(), lstat(path)?);
        match kind(&stat) {
            FileType::Directory => walk(path, &mut size)?,
            _ => size.file(CWD, c"", &stat),
        }
        Ok(size)
    }

    /// From a tar of the tree, which has only lengths: blocks are taken to be 4 KiB.
    pub fn of_archive(mut archive: tar::Archive<impl Read>) -> io::Result<Self> {
        let mut size = Self::default();
        let mut lengths = HashMap::new();
        for entry in archive.entries()? {
            let entry = entry?;
            let (entry_type, link) =
                (entry.header().entry_type(), entry.link_name_bytes().unwrap_or_default());
            if entry_type.is_dir() {
                size.add_directory(BLOCK);
            } else if entry_type.is_symlink() {
                size.add_file(
                    if link.len() < INLINE_SYMLINK { 0 } else { BLOCK },
                    link.len() as u64,
                );
            } else {
                let length = lengths.get(&*link).copied().unwrap_or(entry.size());
                lengths.insert(entry.path_bytes().into_owned(), length);
                size.add_file(length.next_multiple_of(BLOCK), length);
            }
        }
        Ok(size)
    }

    /// Overlay marks a copied directory with more attributes than an ext4 inode holds, and they
    /// take a block of their own.
    fn add_directory(&mut self, allocated: u64) {
        self.allocated += allocated + BLOCK;
    }

    fn add_file(&mut self, allocated: u64, length: u64) {
        self.allocated += allocated;
        self.lengths += length;
        self.files += 1;
    }
}

impl Visitor for TreeSize {
    fn enter(&mut self, _: &CStr, stat: &Stat) -> bool {
        self.add_directory(allocated(stat));
        true
    }

    fn file(&mut self, _: BorrowedFd, _: &CStr, stat: &Stat) {
        self.add_file(allocated(stat), stat.st_size.unsigned_abs());
    }

    fn leave(&mut self) {}
}
