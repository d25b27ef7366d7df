//! One tree to count, and what each of its entries counts as.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{AtFlags, CWD, FileType, Stat, fgetxattr, statat};
use rustix::io::Errno;

use super::View;
use super::moment::Recent;
use super::walk::{kind, open_directory};

/// A file that is renamed while we count can be met twice. To remember every inode would cost too
/// much memory, so only files of this size and up are guarded against that.
pub const REMEMBERED_FROM: u64 = 64 << 10;

/// These attributes mark an opaque directory under overlayfs, and under rootless overlayfs.
const OPAQUE_ATTRIBUTES: [&str; 2] = ["trusted.overlay.opaque", "user.overlay.opaque"];
/// This file marks an opaque directory under fuse-overlayfs.
const OPAQUE_MARKER_FILE: &str = ".wh..wh..opq";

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

    /// Whether the image has a file of this name. Overlay hides its own mark on a copied file from
    /// readers without `SYS_ADMIN`, so the path is all that tells a copy-up.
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

/// Whether a layer removed this directory and made it anew.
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
