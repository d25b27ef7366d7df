//! What rewriting a tree of the image would add to the layer.

use std::collections::HashMap;
use std::ffi::CStr;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Stat, lstat};
use serde::{Deserialize, Serialize};

use super::View;
use super::walk::{Visitor, kind, walk};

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
    /// No path may hold a symlink. What is at or below one of `mounts` is never copied up.
    pub fn of(path: &Path, mounts: &[PathBuf], view: &View) -> io::Result<Self> {
        if mounts.iter().any(|mount| path.starts_with(mount)) {
            return Ok(Self::default());
        }
        let skipped = mounts.iter().filter_map(|mount| lstat(mount).ok()).collect();
        let (mut sizer, stat) = (Sizer { size: Self::default(), skipped, view }, lstat(path)?);
        match kind(&stat) {
            FileType::Directory => walk(path, &mut sizer)?,
            _ => sizer.file(CWD, c"", &stat),
        }
        Ok(sizer.size)
    }

    /// The same from a tar of the tree, which has only lengths: blocks are taken to be 4 KiB.
    pub fn of_archive(
        mut archive: tar::Archive<impl Read>,
        path: &Path,
        mounts: &[PathBuf],
    ) -> io::Result<Self> {
        let mut size = Self::default();
        let mut lengths = HashMap::new();
        for entry in archive.entries()? {
            let entry = entry?;
            let (entry_type, link) =
                (entry.header().entry_type(), entry.link_name_bytes().unwrap_or_default());
            let length = lengths
                .get(&*link)
                .copied()
                .filter(|_| entry_type.is_hard_link())
                .unwrap_or(entry.size());
            lengths.insert(entry.path_bytes().into_owned(), length);
            let whole_path = path.parent().unwrap_or(path).join(entry.path()?);
            if mounts.iter().any(|mount| whole_path.starts_with(mount)) {
                continue;
            }
            if entry_type.is_dir() {
                size.add_directory(BLOCK);
            } else if entry_type.is_symlink() {
                size.add_file(
                    if link.len() < INLINE_SYMLINK { 0 } else { BLOCK },
                    link.len() as u64,
                );
            } else {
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

struct Sizer<'a> {
    view: &'a View,
    size: TreeSize,
    skipped: Vec<Stat>,
}

impl Visitor for Sizer<'_> {
    fn enter(&mut self, _: &CStr, stat: &Stat) -> bool {
        let is_it = |other: &Stat| (other.st_dev, other.st_ino) == (stat.st_dev, stat.st_ino);
        let is_skipped = self.skipped.iter().any(is_it);
        if !is_skipped {
            self.size.add_directory(self.view.allocated(stat));
        }
        !is_skipped
    }

    fn file(&mut self, _: BorrowedFd, _: &CStr, stat: &Stat) {
        self.size.add_file(self.view.allocated(stat), stat.st_size.unsigned_abs());
    }

    fn leave(&mut self) {}
}
