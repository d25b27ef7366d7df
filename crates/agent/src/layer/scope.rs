//! Describes one directory tree to count, and tells which of its files are recently written or are
//! copies of the image's files.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{AtFlags, CWD, FileType, Stat, fgetxattr, statat};
use rustix::io::Errno;

use super::View;
use super::moment::Recent;
use super::walk::{kind, open_directory};

/// The size from which a file's inode is remembered, so that the file counts once even if it is
/// renamed during a walk and met twice. To remember every inode would cost too much memory.
pub const REMEMBERED_FROM: u64 = 64 << 10;

/// The attributes with which overlayfs and rootless overlayfs mark a directory as opaque, which
/// means that it hides what lower layers have at its path.
const OPAQUE_ATTRIBUTES: [&str; 2] = ["trusted.overlay.opaque", "user.overlay.opaque"];
/// The file with which fuse-overlayfs marks a directory as hiding what lower layers have there.
const OPAQUE_MARKER_FILE: &str = ".wh..wh..opq";

#[derive(Clone, Default)]
pub struct Scope {
    /// The tree's path as the reading process sees it.
    pub source: PathBuf,
    /// The tree's path as the container sees it.
    pub path: String,
    /// The image's layers, topmost first. A file whose path is in them is a copy, and not a new
    /// file.
    pub image: Vec<PathBuf>,
    pub view: View,
    pub recent: Option<Recent>,
}

/// One directory of the image, as an open descriptor in each layer that has it, topmost first.
#[derive(Default)]
pub struct InImage(Vec<OwnedFd>);

impl Scope {
    pub fn root_in_image(&self) -> InImage {
        let layers =
            InImage(self.image.iter().flat_map(|layer| open_directory(CWD, layer)).collect());
        let parts = self.path.split('/').filter(|part| !part.is_empty());
        parts.flat_map(CString::new).fold(layers, |above, part| above.child(&part))
    }

    pub fn is_recent(&self, directory: BorrowedFd, name: &CStr, stat: &Stat) -> bool {
        stat.st_blocks > 0
            && self.recent.is_some_and(|recent| recent.includes(directory, name, stat))
    }
}

impl InImage {
    /// Finds the subdirectory `name`. As in overlayfs, a layer that deleted or replaced it hides
    /// what the layers below have there.
    pub fn child(&self, name: &CStr) -> Self {
        let mut visible = Vec::new();
        for (depth, parent) in self.0.iter().enumerate() {
            match open_directory(parent.as_fd(), name) {
                Ok(_) if self.is_deleted_by_a_marker_file(name, depth) => break,
                Ok(directory) => {
                    let hides_lower_layers = is_opaque(directory.as_fd());
                    visible.push(directory);
                    if hides_lower_layers {
                        break;
                    }
                }
                Err(Errno::NOENT) => {}
                // A whiteout, a file or a symlink has taken the name.
                Err(_) => break,
            }
        }
        Self(visible)
    }

    /// Whether a layer above the one at `depth` deletes `name` in the way of fuse-overlayfs.
    fn is_deleted_by_a_marker_file(&self, name: &CStr, depth: usize) -> bool {
        self.0[..depth].iter().any(|directory| {
            has_entry(directory.as_fd(), [b".wh.", name.to_bytes()].concat().as_slice())
        })
    }

    pub fn exists(&self) -> bool {
        !self.0.is_empty()
    }

    /// Returns whether the image has a file of this name. Overlay hides its own mark on a copied
    /// file from readers without `SYS_ADMIN`, so only the path tells a copy from a new file.
    pub fn has_file(&self, name: &CStr) -> bool {
        let topmost = self.0.iter().enumerate().find_map(|(depth, directory)| {
            Some((depth, statat(directory, name, AtFlags::SYMLINK_NOFOLLOW).ok()?))
        });
        let Some((depth, stat)) = topmost else { return false };
        // Overlay stores a deletion as a character device.
        !matches!(kind(&stat), FileType::CharacterDevice | FileType::Directory)
            && !self.is_deleted_by_a_marker_file(name, depth)
    }
}

/// Returns whether a layer removed this directory and made it anew, which hides the lower layers.
fn is_opaque(directory: BorrowedFd) -> bool {
    let is_set = |attribute| {
        let mut value = [0_u8; 1];
        fgetxattr(directory, attribute, &mut value).is_ok() && value == *b"y"
    };
    OPAQUE_ATTRIBUTES.into_iter().any(is_set) || has_entry(directory, OPAQUE_MARKER_FILE)
}

fn has_entry(directory: BorrowedFd, name: impl rustix::path::Arg) -> bool {
    statat(directory, name, AtFlags::SYMLINK_NOFOLLOW).is_ok()
}
