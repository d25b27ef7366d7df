//! One tree to count, and what each of its entries counts as.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{AtFlags, CWD, FileType, Stat, statat};

use super::View;
use super::moment::Recent;
use super::walk::{kind, open_directory};

/// A file that is renamed while we count can be met twice. To remember every inode would cost too
/// much memory, so only files of this size and up are guarded against that.
pub const REMEMBERED_FROM: u64 = 64 << 10;

#[derive(Clone, Default)]
pub struct Scope {
    pub source: PathBuf,
    /// Where the container sees it.
    pub path: String,
    /// The layers that tell a copy-up from a new file, topmost first.
    pub image: Vec<PathBuf>,
    pub view: View,
    pub recent: Option<Recent>,
}

/// One directory in each layer of the image that has it, topmost first.
#[derive(Default)]
pub struct InImage(Vec<OwnedFd>);

impl Scope {
    pub fn root_in_image(&self) -> InImage {
        let layers =
            InImage(self.image.iter().flat_map(|layer| open_directory(CWD, layer)).collect());
        let parts = self.path.split('/').filter(|part| !part.is_empty());
        parts.fold(layers, |above, part| above.child(part))
    }

    pub fn is_recent(&self, directory: BorrowedFd, name: &CStr, stat: &Stat) -> bool {
        stat.st_blocks > 0
            && self.recent.is_some_and(|recent| recent.includes(directory, name, stat))
    }
}

impl InImage {
    pub fn child(&self, name: impl rustix::path::Arg + Copy) -> Self {
        Self(self.0.iter().flat_map(|directory| open_directory(directory.as_fd(), name)).collect())
    }

    pub fn exists(&self) -> bool {
        !self.0.is_empty()
    }

    /// Overlay's own marks are hidden without SYS_ADMIN, so a copy-up is told by its path.
    pub fn has_file(&self, name: &CStr) -> bool {
        let topmost =
            self.0.iter().find_map(|dir| statat(dir, name, AtFlags::SYMLINK_NOFOLLOW).ok());
        let is_whiteout = |stat: Stat| kind(&stat) == FileType::CharacterDevice;
        topmost.is_some_and(|stat| !is_whiteout(stat))
    }
}
