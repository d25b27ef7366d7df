//! The running totals of a tree's files. Most files are kept only as a part of their directory's
//! sum, so that a million of them take little memory.

use std::collections::HashMap;
use std::ffi::{CStr, CString};

use crate::layer::FileSize;
use crate::layer::ranking::Subtotal;
use crate::layer::tally::REMEMBERED_FROM;

#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub bytes: u64,
    data: u64,
    copied_up: u64,
    recent: u64,
    inodes: u64,
}

/// What was counted for one name of a file, or for a directory's own inode.
#[derive(Clone, Copy, Default)]
pub struct CountedFile {
    pub inode: u64,
    pub bytes: u64,
    /// The length of the file. It is zero for a directory.
    pub length: u64,
    /// The number of hard links to the file.
    pub names: u64,
    pub is_copied_up: bool,
    pub is_recent: bool,
}

/// The files of one directory.
#[derive(Default)]
pub struct DirectoryFiles {
    /// The files that changed lately, and so are likely to change again, by their names.
    pub named: HashMap<CString, CountedFile>,
    /// The files outside `named` that are large or hard-linked. They may be met under another name,
    /// so their inodes are kept.
    remembered: Vec<CountedFile>,
    /// The sum of the files that are in neither `named` nor `remembered`.
    others: Sum,
    /// The sum of all of the directory's files, for listing the largest directories. The size of a
    /// hard-linked file is split evenly among its names.
    pub share: Sum,
}

/// The running total of the whole tree, in which each inode counts once.
#[derive(Default)]
pub struct TreeTotal {
    pub sum: Sum,
    /// The sizes of all changes so far, up or down, added together. A full walk may differ from
    /// `sum` by as much as this grew while the walk ran.
    pub bytes_changed: u64,
    remembered: HashMap<u64, RememberedInode>,
    /// The number of the current round of changes. Each call of `has_doubtful_links` ends a round.
    round: u64,
    /// The hard-linked inodes that were first remembered in this round. Such a file may already be
    /// counted under an older name, in some directory's `others`.
    newly_linked: Vec<u64>,
    /// The inodes that lost one of their names in this round. They may have been changed through
    /// that name first.
    unlinked: Vec<u64>,
}

/// A large or hard-linked file, which counts once however many of its names are met.
struct RememberedInode {
    latest: CountedFile,
    known_names: u64,
    seen_in_round: u64,
}

impl Sum {
    fn add(&mut self, other: Self) {
        self.combine(other, u64::saturating_add);
    }

    fn subtract(&mut self, other: Self) {
        self.combine(other, u64::saturating_sub);
    }

    fn combine(&mut self, other: Self, with: fn(u64, u64) -> u64) {
        self.bytes = with(self.bytes, other.bytes);
        self.data = with(self.data, other.data);
        self.copied_up = with(self.copied_up, other.copied_up);
        self.recent = with(self.recent, other.recent);
        self.inodes = with(self.inodes, other.inodes);
    }

    pub fn subtotal(self) -> Subtotal {
        Subtotal::of(self.bytes, self.data, self.copied_up, self.inodes, self.recent)
    }
}

impl CountedFile {
    pub fn size(self) -> FileSize {
        FileSize { inode: self.inode, length: self.length, allocated: self.bytes }
    }

    /// Returns whether the file's inode is kept, to keep it from counting twice under two names.
    fn is_remembered(self) -> bool {
        self.names > 1 || self.bytes >= REMEMBERED_FROM
    }

    fn sum(self) -> Sum {
        let bytes_if = |holds| if holds { self.bytes } else { 0 };
        Sum {
            bytes: self.bytes,
            data: self.size().data(),
            copied_up: bytes_if(self.is_copied_up),
            recent: bytes_if(self.is_recent),
            inodes: 1,
        }
    }

    fn share(self) -> Sum {
        Self { bytes: self.bytes / self.names.max(1), ..self }.sum()
    }
}

impl TreeTotal {
    /// Counts a file. To replace an entry, add the new one before removing the old, so that its
    /// inode stays remembered.
    pub fn add(&mut self, file: CountedFile) {
        if file.is_remembered() {
            let old = self.remembered.remove(&file.inode);
            match &old {
                Some(old) => self.sum.subtract(old.latest.sum()),
                None if file.names > 1 => self.newly_linked.push(file.inode),
                None => {}
            }
            let known_names = old.map_or(1, |old| old.known_names + 1);
            self.remembered.insert(
                file.inode,
                RememberedInode { latest: file, known_names, seen_in_round: self.round },
            );
        }
        self.sum.add(file.sum());
    }

    pub fn remove(&mut self, file: CountedFile) {
        let remembered =
            if file.is_remembered() { self.remembered.get_mut(&file.inode) } else { None };
        match remembered {
            Some(inode) if inode.known_names > 1 => {
                inode.known_names -= 1;
                self.unlinked.push(file.inode);
            }
            Some(inode) => {
                self.sum.subtract(inode.latest.sum());
                self.remembered.remove(&file.inode);
            }
            None => self.sum.subtract(file.sum()),
        }
    }

    /// Returns whether hard links that came or went since the last call may have left the sum
    /// wrong.
    pub fn has_doubtful_links(&mut self) -> bool {
        let Self { remembered, round, newly_linked, unlinked, .. } = self;
        let may_count_twice = newly_linked
            .drain(..)
            .filter_map(|inode| remembered.get(&inode))
            .any(|file| file.known_names < file.latest.names);
        let may_be_stale = unlinked
            .drain(..)
            .filter_map(|inode| remembered.get(&inode))
            .any(|file| file.seen_in_round < *round);
        *round += 1;
        may_count_twice || may_be_stale
    }

    pub fn forget_what_is_recent(&mut self) {
        self.sum.recent = 0;
        self.remembered.values_mut().for_each(|file| file.latest.is_recent = false);
    }
}

impl DirectoryFiles {
    /// Counts a file in this directory and in `total`. If its `name` is given, a later change to
    /// the file can be counted without listing the directory again.
    pub fn add(&mut self, name: Option<&CStr>, file: CountedFile, total: &mut TreeTotal) {
        total.add(file);
        self.share.add(file.share());
        match name {
            Some(name) => {
                if let Some(old) = self.named.insert(name.to_owned(), file) {
                    self.subtract(old, total);
                }
            }
            None => self.keep_unnamed(file),
        }
    }

    pub fn remove(&mut self, name: &CStr, total: &mut TreeTotal) {
        if let Some(old) = self.named.remove(name) {
            self.subtract(old, total);
        }
    }

    fn subtract(&mut self, file: CountedFile, total: &mut TreeTotal) {
        total.remove(file);
        self.share.subtract(file.share());
    }

    fn keep_unnamed(&mut self, file: CountedFile) {
        if file.is_remembered() { self.remembered.push(file) } else { self.others.add(file.sum()) }
    }

    pub fn remove_all(self, total: &mut TreeTotal) {
        self.named.into_values().chain(self.remembered).for_each(|file| total.remove(file));
        total.sum.subtract(self.others);
    }

    pub fn forget_names(&mut self, is_needed: impl Fn(&CStr) -> bool) {
        for (name, file) in std::mem::take(&mut self.named) {
            if is_needed(&name) {
                self.named.insert(name, file);
            } else {
                self.keep_unnamed(file);
            }
        }
    }

    pub fn forget_what_is_recent(&mut self) {
        self.others.recent = 0;
        self.share.recent = 0;
        self.named.values_mut().chain(&mut self.remembered).for_each(|file| file.is_recent = false);
    }
}
