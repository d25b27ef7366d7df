//! Looks at the entries of a directory while they may be removed or replaced.

use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{AtFlags, CWD, Stat, statat};
use rustix::io::Errno;

use super::events::CannotFollow;
use super::totals::CountedFile;
use crate::layer::scope::{InImage, Scope};
use crate::layer::walk::{allocated, open_directory};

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
