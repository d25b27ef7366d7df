//! Keeps what is known of each watched directory, and ranks the directories from that alone.

use std::collections::{HashMap, hash_map};
use std::ffi::CString;

use super::events::WatchId;
use super::totals::{CountedFile, DirectoryFiles};
use crate::layer::moment::Moment;
use crate::layer::ranking::{Ranking, Subtotal};
use units::Bytes;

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
