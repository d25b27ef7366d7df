//! Works out how much the layer would grow if a directory tree of the image were rewritten.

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
/// The length from which a symlink takes a block. ext4 keeps a shorter one in its inode.
const INLINE_SYMLINK: usize = 60;

/// The size that a tree would have once overlay had copied it into the layer. Every hard link
/// counts as a file of its own, since copying breaks links.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TreeSize {
    pub allocated: u64,
    /// The sum of file lengths, which is overlay2's SizeRw.
    pub lengths: u64,
    /// The number of entries that are not directories.
    pub files: u64,
}

impl TreeSize {
    /// Measures the tree at `path`. It leaves out what is at or below one of `mounts`, since that
    /// is never copied into the layer. Neither `path` nor `mounts` may pass through a symlink.
    pub fn of(path: &Path, mounts: &[PathBuf], view: &View) -> io::Result<Self> {
        if mounts.iter().any(|mount| path.starts_with(mount)) {
            return Ok(Self::default());
        }
        let skipped = mounts.iter().filter_map(|mount| lstat(mount).ok()).collect();
        let mut sizer = Sizer { size: Self::default(), skipped, view };
        let stat = lstat(path)?;
        match kind(&stat) {
            FileType::Directory => walk(path, &mut sizer)?,
            _ => sizer.file(CWD, c"", &stat),
        }
        Ok(sizer.size)
    }

    /// Measures the tree at `path` from a tar of it, and leaves out `mounts`. A tar has only
    /// lengths, so blocks are taken to be 4 KiB.
    pub fn of_archive(
        mut archive: tar::Archive<impl Read>,
        path: &Path,
        mounts: &[PathBuf],
    ) -> io::Result<Self> {
        let mut size = Self::default();
        let mut lengths = HashMap::new();
        for entry in archive.entries()? {
            let entry = entry?;
            let entry_type = entry.header().entry_type();
            let link = entry.link_name_bytes().unwrap_or_default();
            // A hard link has the length of the earlier entry that it points to.
            let length = match lengths.get(&*link) {
                Some(&target_length) if entry_type.is_hard_link() => target_length,
                _ => entry.size(),
            };
            lengths.insert(entry.path_bytes().into_owned(), length);
            let whole_path = path.parent().unwrap_or(path).join(entry.path()?);
            if mounts.iter().any(|mount| whole_path.starts_with(mount)) {
                continue;
            }
            if entry_type.is_dir() {
                size.add_directory(BLOCK);
            } else if entry_type.is_symlink() {
                let allocated = if link.len() < INLINE_SYMLINK { 0 } else { BLOCK };
                size.add_file(allocated, link.len() as u64);
            } else {
                size.add_file(length.next_multiple_of(BLOCK), length);
            }
        }
        Ok(size)
    }

    /// Adds a directory and one block more. Overlay marks a copied directory with more attributes
    /// than an ext4 inode holds, and they take a block of their own.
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
        let is_skipped = self
            .skipped
            .iter()
            .any(|mount| mount.st_dev == stat.st_dev && mount.st_ino == stat.st_ino);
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
