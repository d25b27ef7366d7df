//! What is known of a tree's files. Most are only a part of their directory's sum, so that a million
//! take little memory.

use std::collections::HashMap;
use std::ffi::{CStr, CString};

use crate::layer::ranking::Subtotal;
use crate::layer::scope::REMEMBERED_FROM;

#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub bytes: u64,
    copied_up: u64,
    recent: u64,
    inodes: u64,
}

/// One name of a file, or a directory's own inode.
#[derive(Clone, Copy, Default)]
pub struct File {
    pub inode: u64,
    pub bytes: u64,
    pub names: u64,
    pub is_copied_up: bool,
    pub is_recent: bool,
}

/// The files of one directory.
#[derive(Default)]
pub struct Files {
    /// Those that changed lately, and so are likely to again.
    pub named: HashMap<CString, File>,
    /// Of the rest, those that may be met under another name.
    remembered: Vec<File>,
    others: Sum,
    /// Of all three, for listing the largest directories. A file is split among its names.
    pub share: Sum,
}

/// The whole tree's, with each inode once.
#[derive(Default)]
pub struct Total {
    pub sum: Sum,
    /// Of every change, up or down.
    pub turnover: u64,
    remembered: HashMap<u64, Remembered>,
    /// Counts the calls of `has_doubtful_links`.
    round: u64,
    /// Inodes that came with further names in this round. One may be counted among `others`.
    newly_linked: Vec<u64>,
    /// Those that lost a name. They may have been changed through it first.
    unlinked: Vec<u64>,
}

struct Remembered {
    latest: File,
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
        self.copied_up = with(self.copied_up, other.copied_up);
        self.recent = with(self.recent, other.recent);
        self.inodes = with(self.inodes, other.inodes);
    }

    pub fn subtotal(self) -> Subtotal {
        Subtotal::of(self.bytes, self.copied_up, self.inodes, self.recent)
    }
}

impl File {
    fn is_remembered(self) -> bool {
        self.names > 1 || self.bytes >= REMEMBERED_FROM
    }

    fn sum(self) -> Sum {
        let bytes_if = |holds| if holds { self.bytes } else { 0 };
        Sum {
            bytes: self.bytes,
            copied_up: bytes_if(self.is_copied_up),
            recent: bytes_if(self.is_recent),
            inodes: 1,
        }
    }

    fn share(self) -> Sum {
        Self { bytes: self.bytes / self.names.max(1), ..self }.sum()
    }
}

impl Total {
    /// Where something is replaced, the new is added first, so that its inode stays remembered.
    pub fn add(&mut self, file: File) {
        if file.is_remembered() {
            let old = self.remembered.remove(&file.inode);
            match &old {
                Some(old) => self.sum.subtract(old.latest.sum()),
                None => self.newly_linked.extend((file.names > 1).then_some(file.inode)),
            }
            let known_names = old.map_or(1, |old| old.known_names + 1);
            self.remembered.insert(
                file.inode,
                Remembered { latest: file, known_names, seen_in_round: self.round },
            );
        }
        self.sum.add(file.sum());
    }

    pub fn remove(&mut self, file: File) {
        match self.remembered.get_mut(&file.inode).filter(|_| file.is_remembered()) {
            Some(Remembered { known_names: names @ 2.., .. }) => {
                *names -= 1;
                self.unlinked.push(file.inode);
            }
            Some(Remembered { latest, .. }) => {
                self.sum.subtract(latest.sum());
                self.remembered.remove(&file.inode);
            }
            None => self.sum.subtract(file.sum()),
        }
    }

    /// Whether hard links that came or went since the last call may have left the sum wrong.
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

impl Files {
    /// With a name, its later changes need no new listing.
    pub fn add(&mut self, name: Option<&CStr>, file: File, total: &mut Total) {
        total.add(file);
        self.share.add(file.share());
        match name {
            Some(name) => {
                let old = self.named.insert(name.to_owned(), file);
                old.into_iter().for_each(|old| self.subtract(old, total));
            }
            None => self.keep_unnamed(file),
        }
    }

    pub fn remove(&mut self, name: &CStr, total: &mut Total) {
        self.named.remove(name).into_iter().for_each(|old| self.subtract(old, total));
    }

    fn subtract(&mut self, file: File, total: &mut Total) {
        total.remove(file);
        self.share.subtract(file.share());
    }

    fn keep_unnamed(&mut self, file: File) {
        if file.is_remembered() { self.remembered.push(file) } else { self.others.add(file.sum()) }
    }

    pub fn remove_all(self, total: &mut Total) {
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
        (self.others.recent, self.share.recent) = (0, 0);
        self.named.values_mut().chain(&mut self.remembered).for_each(|file| file.is_recent = false);
    }
}
