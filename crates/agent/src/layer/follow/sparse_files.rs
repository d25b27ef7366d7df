//! Keeps the names of a tree's files that have holes, so that they can be looked at in turn.
//!
//! A write through `mmap` raises no event. But it cannot make a file longer, so the only blocks that
//! it can add are those of a hole, and the call that made the hole did raise one.

use std::collections::{HashSet, VecDeque};
use std::ffi::{CStr, CString};

use rustix::fs::{FileType, Stat};

use super::events::{CannotFollow, Events, WatchId};
use crate::layer::moment::Moment;
use crate::layer::walk::{allocated, kind};

/// The most sparse files that one reading looks at, which bounds what they add to its cost.
const FILES_PER_TURN: usize = 128;
/// The most sparse files that are tracked. With more, each would wait longer for its turn to be
/// looked at than for the next full walk.
const MAX_FILES: usize = 20_000;

#[derive(Default)]
pub struct SparseFiles {
    /// The files in the order of their turns, each by its directory and its name.
    queue: VecDeque<(WatchId, CString)>,
    queued: HashSet<(WatchId, CString)>,
}

pub fn is_sparse(stat: &Stat) -> bool {
    kind(stat) == FileType::RegularFile && i128::from(allocated(stat)) < i128::from(stat.st_size)
}

impl SparseFiles {
    /// Has a file looked at again if it has holes: at once if it changed since `unsettled_since`, and
    /// otherwise in its turn. One that has just changed may be being filled through `mmap`. Or ext4
    /// may be placing its blocks on the disk, and `stat` leaves them out meanwhile.
    pub fn note(
        &mut self,
        directory: WatchId,
        name: &CStr,
        stat: &Stat,
        unsettled_since: Moment,
        events: &mut Events,
    ) -> Result<(), CannotFollow> {
        if !is_sparse(stat) {
            return Ok(());
        }
        if Moment::of_last_change(stat) < unsettled_since {
            return self.add(directory, name);
        }
        events.look_again(directory, name);
        Ok(())
    }

    fn add(&mut self, directory: WatchId, name: &CStr) -> Result<(), CannotFollow> {
        if self.queued.insert((directory, name.to_owned())) {
            self.queue.push_back((directory, name.to_owned()));
        }
        if self.queue.len() > MAX_FILES {
            return Err(CannotFollow::TooManySparseFiles(MAX_FILES));
        }
        Ok(())
    }

    pub fn contains(&self, directory: WatchId, name: &CStr) -> bool {
        self.queued.contains(&(directory, name.to_owned()))
    }

    /// Removes and returns the files that have waited longest. The caller adds again those that
    /// still have holes.
    pub fn take_turn(&mut self) -> Vec<(WatchId, CString)> {
        let count = self.queue.len().min(FILES_PER_TURN);
        let files: Vec<_> = self.queue.drain(..count).collect();
        for file in &files {
            self.queued.remove(file);
        }
        files
    }
}
