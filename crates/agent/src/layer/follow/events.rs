//! Lists the files and directories to look at again: those that inotify's events name, and those
//! that may change without an event.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::{FileType, Stat};

use crate::layer::moment::Moment;
use crate::layer::walk::{allocated, kind};

/// The most names of changed files that are kept for one directory. With more, it is cheaper to
/// list the directory again.
const MAX_NAMES: usize = 20_000;

/// The most sparse files that one reading looks at, which bounds what they add to its cost.
const FILES_PER_TURN: usize = 128;
/// The most sparse files that are tracked. With more, each would wait longer for its turn to be
/// looked at than for the next full walk.
const MAX_FILES: usize = 20_000;

/// The id that inotify gave to the watch on one directory.
pub type WatchId = i32;

/// The reason that a tree can no longer be followed.
#[derive(Debug, thiserror::Error)]
pub enum CannotFollow {
    #[error("inotify's queue overflowed")]
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Overflow,
    #[error("hard links came or went")]
    Links,
    #[error("the tree has more directories than our {0} inotify watches")]
    TooManyDirectories(usize),
    #[error("other trees have used up our share of inotify")]
    NoShare,
    #[error("the tree has more than {0} sparse files")]
    TooManySparseFiles(usize),
    #[error("a full walk found {walked} bytes where the events gave {followed}")]
    Disagreement { walked: u64, followed: u64 },
    #[error("its changes cannot be followed: {0}")]
    Io(#[from] io::Error),
}

impl From<rustix::io::Errno> for CannotFollow {
    fn from(error: rustix::io::Errno) -> Self {
        Self::Io(error.into())
    }
}

/// The changes that inotify has reported in one directory.
#[derive(Default)]
pub struct DirectoryChanges {
    /// The names of the files that changed. The value is true if the file's first event was its
    /// creation, so that nothing had that name before.
    pub files: HashMap<CString, bool>,
    /// The names of the subdirectories that were created, removed or moved.
    pub subdirectories: Vec<CString>,
    /// Whether `files` is incomplete, so that the directory must be listed.
    pub needs_listing: bool,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Events {
    inotify: OwnedFd,
    /// Whether the tree is seen merged with an image. To open one of the image's files for writing
    /// copies it up, and the only event for that is the closing.
    is_merged: bool,
    pub changes: HashMap<WatchId, DirectoryChanges>,
}

impl DirectoryChanges {
    fn note_file(&mut self, name: CString, is_created: bool) {
        self.needs_listing |= self.files.len() >= MAX_NAMES;
        if !self.needs_listing {
            self.files.entry(name).or_insert(is_created);
        }
    }
}

impl Events {
    /// Has a directory listed in the next refresh.
    pub fn list_again(&mut self, watch: WatchId) {
        self.changes.entry(watch).or_default().needs_listing = true;
    }

    /// Has a file looked at again in the next refresh, as if it had raised an event.
    pub fn look_again(&mut self, watch: WatchId, name: &CStr) {
        self.changes.entry(watch).or_default().note_file(name.to_owned(), false);
    }
}

#[cfg(target_os = "linux")]
impl Events {
    pub fn new(is_merged: bool) -> io::Result<Self> {
        use rustix::fs::inotify::{CreateFlags, init};
        Ok(Self {
            inotify: init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?,
            is_merged,
            changes: HashMap::new(),
        })
    }

    /// Starts to watch a directory. One that is watched already keeps its id. One that `is_muted`
    /// reports only what is removed or moved.
    pub fn watch(&self, directory: BorrowedFd, is_muted: bool) -> io::Result<WatchId> {
        use std::os::fd::AsRawFd;

        use rustix::fs::inotify::{WatchFlags, add_watch};
        let mut kinds = WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::EXCL_UNLINK;
        kinds.set(WatchFlags::CREATE | WatchFlags::MODIFY | WatchFlags::ATTRIB, !is_muted);
        kinds.set(WatchFlags::CLOSE_WRITE, self.is_merged && !is_muted);
        Ok(add_watch(&self.inotify, format!("/proc/self/fd/{}", directory.as_raw_fd()), kinds)?)
    }

    pub fn unwatch(&self, watch: WatchId) {
        // The call fails for a directory that is gone, whose watch went with it.
        let _ = rustix::fs::inotify::remove_watch(&self.inotify, watch);
    }

    /// Moves the events in the kernel's queue into `changes`.
    pub fn gather(&mut self) -> Result<(), CannotFollow> {
        use rustix::fs::inotify::{ReadFlags, Reader};
        let mut buffer = [std::mem::MaybeUninit::uninit(); 64 << 10];
        let mut queue = Reader::new(&self.inotify, &mut buffer);
        // The loop is bounded, since a busy writer would otherwise keep it going for ever.
        for _ in 0..100_000 {
            let event = match queue.next() {
                Err(rustix::io::Errno::AGAIN) => break,
                other => other?,
            };
            let kind = event.events();
            if kind.contains(ReadFlags::QUEUE_OVERFLOW) {
                return Err(CannotFollow::Overflow);
            }
            let changes = self.changes.entry(event.wd()).or_default();
            match event.file_name() {
                Some(name) if !kind.contains(ReadFlags::ISDIR) => {
                    changes.note_file(name.to_owned(), kind.contains(ReadFlags::CREATE))
                }
                // A change to a subdirectory's attributes is left out: its own watch reports that.
                Some(name) if !kind.intersects(ReadFlags::ATTRIB | ReadFlags::MODIFY) => {
                    changes.subdirectories.push(name.to_owned())
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Stands in on other systems so that the crate compiles. Layers are only ever read on Linux.
#[cfg(not(target_os = "linux"))]
impl Events {
    pub fn new(_: bool) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn watch(&self, _: BorrowedFd, _: bool) -> io::Result<WatchId> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn unwatch(&self, _: WatchId) {}

    pub fn gather(&mut self) -> Result<(), CannotFollow> {
        Ok(())
    }
}

/// The names of a tree's files that have holes, which are looked at in turn.
///
/// A write through `mmap` raises no event. But it cannot make a file longer, so the only blocks
/// that it can add are those of a hole, and the call that made the hole did raise one.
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
    /// Has a file looked at again if it has holes: at once if it changed since `unsettled_since`,
    /// and otherwise in its turn. One that has just changed may be being filled through `mmap`. Or
    /// ext4 may be placing its blocks on the disk, and `stat` leaves them out meanwhile.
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

/// The names of the subdirectories, in each watched directory, that are still only the image's.
///
/// From inside a container only the layer's directories are watched, since an image may have too
/// many. When a file is written deep in the image, overlay copies up each directory above it, and
/// raises no event for that. The topmost of those is always a child of a watched directory, so
/// those children are looked at in turn.
#[derive(Default)]
pub struct ImageDirectories(HashMap<WatchId, HashSet<CString>>);

impl ImageDirectories {
    pub fn add(&mut self, parent: WatchId, name: &CStr) {
        self.0.entry(parent).or_default().insert(name.to_owned());
    }

    pub fn take_all(&mut self) -> HashMap<WatchId, HashSet<CString>> {
        std::mem::take(&mut self.0)
    }

    pub fn put_back(&mut self, parent: WatchId, names: HashSet<CString>) {
        if !names.is_empty() {
            self.0.insert(parent, names);
        }
    }
}
