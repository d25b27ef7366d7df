//! A directory of a followed tree: what is known of it, and how its entries are looked at while
//! they may be removed or replaced.

use std::collections::{HashMap, hash_map};
use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{AtFlags, CWD, Stat, statat};
use rustix::io::Errno;
use units::Bytes;

use super::events::{CannotFollow, WatchId};
use super::share::Share;
use super::totals::{CountedFile, DirectoryFiles};
use crate::layer::moment::Moment;
use crate::layer::ranking::{Ranking, Subtotal};
use crate::layer::tally::{InImage, Scope};
use crate::layer::walk::{allocated, open_directory};

#[derive(Default)]
pub struct WatchedDirectory {
    /// The watch on the directory above this one. The tree's root has none.
    pub parent: Option<WatchId>,
    pub name: CString,
    /// What was counted for the directory's own inode.
    pub own: CountedFile,
    pub files: DirectoryFiles,
    pub children: HashMap<CString, WatchId>,
    /// The time of the latest change to a file that lies directly in this directory.
    pub last_change: Option<Moment>,
    /// Whether it is listed for each reading, in place of having an event for each new file.
    pub is_muted: bool,
    pub _watch: Option<Share>,
}

/// A directory whose subdirectories are still being added to its subtotal.
struct Visit<'a> {
    directory: &'a WatchedDirectory,
    remaining_children: hash_map::Values<'a, CString, WatchId>,
    subtotal: Subtotal,
    parent_path_length: usize,
}

impl<'a> Visit<'a> {
    /// Starts with the directory's own inode and files, and appends its name to `path`.
    fn begin(directory: &'a WatchedDirectory, path: &mut Vec<u8>) -> Self {
        let parent_path_length = path.len();
        if directory.parent.is_some() {
            path.push(b'/');
        }
        path.extend(directory.name.to_bytes());
        let mut subtotal = Subtotal::default();
        subtotal.add_files(directory.files.share.subtotal());
        subtotal.add_inode(directory.own.bytes, false, directory.own.is_copied_up);
        Self {
            directory,
            remaining_children: directory.children.values(),
            subtotal,
            parent_path_length,
        }
    }
}

/// Picks the largest and the most recently changed directories at or below `root`. `root_path` is
/// where the container sees `root`.
pub fn rank(
    directories: &HashMap<WatchId, WatchedDirectory>,
    root: WatchId,
    root_path: &str,
) -> Ranking {
    let mut ranking = Ranking::default();
    let mut path = Vec::from(root_path.trim_end_matches('/'));
    let mut visits = Vec::new();
    if let Some(root) = directories.get(&root) {
        visits.push(Visit::begin(root, &mut path));
    }
    while let Some(visit) = visits.last_mut() {
        if let Some(child) = visit.remaining_children.next() {
            if let Some(child) = directories.get(child) {
                visits.push(Visit::begin(child, &mut path));
            }
            continue;
        }
        let Visit { directory, subtotal, parent_path_length, .. } = *visit;
        visits.pop();
        ranking.offer(&path, visits.len(), &subtotal);
        if let Some(changed_at) = directory.last_change {
            ranking.offer_as_busy(&path, changed_at, Bytes(directory.files.share.bytes));
        }
        path.truncate(parent_path_length);
        if let Some(parent) = visits.last_mut() {
            parent.subtotal.add_child(subtotal);
        }
    }
    ranking
}

/// An open directory of the tree, together with the image's directories at the same path.
pub struct OpenDirectory {
    pub descriptor: OwnedFd,
    pub in_image: InImage,
}

/// Turns an error into `None` if it means that the entry is gone, or is now of another kind.
pub fn unless_gone<T>(outcome: Result<T, Errno>) -> Result<Option<T>, CannotFollow> {
    match outcome {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        other => Ok(Some(other?)),
    }
}

impl OpenDirectory {
    pub fn root_of(scope: &Scope) -> Result<Self, CannotFollow> {
        Ok(Self {
            descriptor: open_directory(CWD, &scope.source)?,
            in_image: scope.root_in_image(),
        })
    }

    pub fn child(&self, name: &CStr) -> Result<Option<Self>, CannotFollow> {
        let descriptor = unless_gone(open_directory(self.descriptor.as_fd(), name))?;
        Ok(descriptor.map(|descriptor| Self { descriptor, in_image: self.in_image.child(name) }))
    }

    pub fn stat(&self, name: &CStr) -> Result<Option<Stat>, CannotFollow> {
        unless_gone(statat(&self.descriptor, name, AtFlags::SYMLINK_NOFOLLOW))
    }

    pub fn file(&self, scope: &Scope, name: &CStr, stat: &Stat) -> CountedFile {
        CountedFile {
            inode: stat.st_ino,
            bytes: allocated(stat),
            length: stat.st_size.unsigned_abs(),
            names: u64::try_from(i128::from(stat.st_nlink)).unwrap_or(1),
            is_copied_up: self.in_image.has_file(name),
            is_recent: scope.is_recent(self.descriptor.as_fd(), name, stat),
        }
    }
}
