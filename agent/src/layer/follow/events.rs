//! inotify's events, gathered into a list of what to look at again.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

/// With more than this, a directory is cheaper to list again than to remember the names of.
const MAX_NAMES: usize = 20_000;

/// One directory's.
pub type Watch = i32;

/// Why changes can no longer be followed.
#[derive(Debug, thiserror::Error)]
pub enum Lost {
    #[error("inotify's queue overflowed")]
    Overflow,
    #[error("hard links came or went")]
    Links,
    #[error("the tree has more directories than our {0} inotify watches")]
    TooManyDirectories(usize),
    #[error("a full walk found {walked} bytes where the events gave {followed}")]
    Disagreement { walked: u64, followed: u64 },
    #[error("its changes cannot be followed: {0}")]
    Io(#[from] io::Error),
}

impl From<rustix::io::Errno> for Lost {
    fn from(error: rustix::io::Errno) -> Self {
        Self::Io(error.into())
    }
}

/// What has happened in one directory.
#[derive(Default)]
pub struct Changes {
    /// Each with whether its first event made it, so that nothing had that name before.
    pub files: HashMap<CString, bool>,
    /// Those that came or went.
    pub subdirectories: Vec<CString>,
    pub are_too_many: bool,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Events {
    inotify: OwnedFd,
    pub changes: HashMap<Watch, Changes>,
}

impl Changes {
    fn note_file(&mut self, name: CString, is_made: bool) {
        self.are_too_many |= self.files.len() >= MAX_NAMES;
        if !self.are_too_many {
            self.files.entry(name).or_insert(is_made);
        }
    }
}

impl Events {
    /// As if the file had raised an event.
    pub fn look_again(&mut self, watch: Watch, name: &CStr) {
        self.changes.entry(watch).or_default().note_file(name.to_owned(), false);
    }
}

#[cfg(target_os = "linux")]
impl Events {
    pub fn new() -> io::Result<Self> {
        use rustix::fs::inotify::{CreateFlags, init};
        Ok(Self {
            inotify: init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?,
            changes: HashMap::new(),
        })
    }

    /// A directory that is watched already keeps its number.
    pub fn watch(&self, directory: BorrowedFd) -> io::Result<Watch> {
        use std::os::fd::AsRawFd;

        use rustix::fs::inotify::{WatchFlags as On, add_watch};
        let kinds = On::CREATE | On::DELETE | On::MODIFY | On::ATTRIB | On::MOVE | On::EXCL_UNLINK;
        Ok(add_watch(&self.inotify, format!("/proc/self/fd/{}", directory.as_raw_fd()), kinds)?)
    }

    pub fn unwatch(&self, watch: Watch) {
        // It fails for a directory that is gone, whose watch went with it.
        let _ = rustix::fs::inotify::remove_watch(&self.inotify, watch);
    }

    /// Empties the kernel's queue.
    pub fn gather(&mut self) -> Result<(), Lost> {
        use rustix::fs::inotify::{ReadFlags as Was, Reader};
        let mut buffer = [std::mem::MaybeUninit::uninit(); 64 << 10];
        let mut queue = Reader::new(&self.inotify, &mut buffer);
        // A busy writer would keep us here for ever.
        for _ in 0..100_000 {
            let event = match queue.next() {
                Err(rustix::io::Errno::AGAIN) => break,
                other => other?,
            };
            let kind = event.events();
            if kind.contains(Was::QUEUE_OVERFLOW) {
                return Err(Lost::Overflow);
            }
            let changes = self.changes.entry(event.wd()).or_default();
            match event.file_name() {
                Some(name) if !kind.contains(Was::ISDIR) => {
                    changes.note_file(name.to_owned(), kind.contains(Was::CREATE))
                }
                // A directory's own watch tells of its attributes.
                Some(name) if !kind.intersects(Was::ATTRIB | Was::MODIFY) => {
                    changes.subdirectories.push(name.to_owned())
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Layers are only ever read on Linux.
#[cfg(not(target_os = "linux"))]
impl Events {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn watch(&self, _: BorrowedFd) -> io::Result<Watch> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn unwatch(&self, _: Watch) {}

    pub fn gather(&mut self) -> Result<(), Lost> {
        Ok(())
    }
}
