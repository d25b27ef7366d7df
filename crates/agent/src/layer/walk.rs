//! Walks a tree that is being written to, by file descriptor.
//!
//! No path is ever built, so depth and encoding do not matter and no symlink is followed. An entry
//! that vanishes is skipped; any other error fails the walk, since its total would be too low.
//!
//! A walk is no snapshot. If one file is removed and another written while it runs, it may count
//! both. If it meets a file just as ext4 places its blocks, it leaves them out of that reading.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat, fstat, openat, statat};
use rustix::io::Errno;

pub trait Visitor {
    /// Returns whether the visitor would skip this directory, so that failing to open it is no
    /// error.
    fn would_skip(&self, _: &Stat) -> bool {
        false
    }
    /// Returns whether to pass over this subdirectory without touching it. Opening a mount whose
    /// server is gone can fail or hang.
    fn avoids(&self, _name: &CStr) -> bool {
        false
    }
    /// Returns whether to walk into a directory. If so, [`Self::leave`] is called after its
    /// contents.
    fn enter(&mut self, name: &CStr, stat: &Stat) -> bool;
    fn file(&mut self, directory: BorrowedFd, name: &CStr, stat: &Stat);
    fn leave(&mut self);
}

/// A directory whose files have been visited, and whose subdirectories are still to be walked.
struct Level {
    /// The open directory. It is closed once its last subdirectory is open, so that a deep chain
    /// holds few descriptors.
    dir: Option<Dir>,
    subdirectories: Vec<CString>,
}

pub fn open_directory(parent: BorrowedFd, name: impl rustix::path::Arg) -> Result<OwnedFd, Errno> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat(parent, name, flags, Mode::empty())
}

pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// Returns the disk space that a file takes. `st_blocks` counts 512 bytes on every filesystem.
pub fn allocated(stat: &Stat) -> u64 {
    u64::try_from(i128::from(stat.st_blocks) * 512).unwrap_or(0)
}

/// Visits everything under `root` that is on the same filesystem. The root has an empty name.
pub fn walk(root: &Path, visitor: &mut impl Visitor) -> io::Result<()> {
    let root = open_directory(CWD, root)?;
    let root_stat = fstat(&root)?;
    let mut levels = Vec::new();
    if visitor.enter(c"", &root_stat) {
        levels.push(list(root, visitor)?);
    }
    while let Some(level) = levels.last_mut() {
        let Some(name) = level.subdirectories.pop() else {
            levels.pop();
            visitor.leave();
            continue;
        };
        if visitor.avoids(&name) {
            continue;
        }
        let parent = level.dir.as_ref().expect("it stays open while it has subdirectories left");
        let child = match open_directory(parent.fd()?, &name) {
            // The directory is gone, or has been replaced by a file or a symlink.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => continue,
            Err(Errno::ACCESS) => match statat(parent.fd()?, &name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(stat) if stat.st_dev != root_stat.st_dev || visitor.would_skip(&stat) => {
                    continue;
                }
                _ => {
                    return Err(io::Error::other(format!(
                        "this user may not read the directory {name:?}"
                    )));
                }
            },
            other => other?,
        };
        if level.subdirectories.is_empty() {
            level.dir = None;
        }
        let stat = fstat(child.as_fd())?;
        if stat.st_dev == root_stat.st_dev && visitor.enter(&name, &stat) {
            levels.push(list(child, visitor)?);
        }
    }
    Ok(())
}

/// Visits a directory's files, and notes its subdirectories.
fn list(directory: OwnedFd, visitor: &mut impl Visitor) -> io::Result<Level> {
    let mut dir = Dir::new(directory)?;
    let mut subdirectories = Vec::new();
    while let Some(entry) = dir.read() {
        let entry = match entry {
            Err(Errno::NOENT) => break,
            other => other?,
        };
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        if entry.file_type() == FileType::Directory {
            subdirectories.push(name.to_owned());
            continue;
        }
        match statat(dir.fd()?, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) if kind(&stat) == FileType::Directory => subdirectories.push(name.to_owned()),
            Ok(stat) => visitor.file(dir.fd()?, name, &stat),
            Err(Errno::NOENT) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Level { dir: Some(dir), subdirectories })
}
