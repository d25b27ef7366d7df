//! Adds up one walk: allocated blocks, each inode once, and which of them are recent or came from
//! the image.

use std::collections::HashSet;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{AtFlags, CWD, FileType, Stat, fgetxattr, statat};
use rustix::io::Errno;
use units::Bytes;

use super::View;
use super::moment::{Moment, Recent};
use super::ranking::{FileSize, LatestFiles, Ranking, Subtotal};
use super::view::identity;
use super::walk::{Visitor, kind, open_directory, walk};

/// The size from which a file's inode is remembered, so that the file counts once even if it is
/// renamed during a walk and met twice. To remember every inode would cost too much memory.
pub const REMEMBERED_FROM: u64 = 64 << 10;

/// The attributes with which overlayfs and rootless overlayfs mark a directory as opaque, which
/// means that it hides what lower layers have at its path.
const OPAQUE_ATTRIBUTES: [&str; 2] = ["trusted.overlay.opaque", "user.overlay.opaque"];
/// The file with which fuse-overlayfs marks a directory as hiding what lower layers have there.
const OPAQUE_MARKER_FILE: &str = ".wh..wh..opq";

/// One directory tree to count.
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

/// A directory that the walk has entered and not yet left.
struct UnfinishedDirectory {
    subtotal: Subtotal,
    in_image: InImage,
    parent_path_length: usize,
    /// The bytes in the files that lie directly in this directory.
    own_files: u64,
    last_change: Option<Moment>,
}

struct Tally<'a> {
    scope: &'a Scope,
    is_wanted: &'a dyn Fn() -> bool,
    unfinished: Vec<UnfinishedDirectory>,
    path: Vec<u8>,
    /// The device and inode numbers of what has been counted and might be met again.
    seen: HashSet<(u64, u64)>,
    ranking: &'a mut Ranking,
    latest_files: LatestFiles<FileSize>,
    total: Subtotal,
}

pub fn tally(scope: &Scope, ranking: &mut Ranking) -> io::Result<Subtotal> {
    tally_while(scope, ranking, &|| true)
}

/// Adds up a tree for as long as `is_wanted` returns true. Once it returns false, the walk ends
/// soon, and its total means nothing.
pub fn tally_while(
    scope: &Scope,
    ranking: &mut Ranking,
    is_wanted: &dyn Fn() -> bool,
) -> io::Result<Subtotal> {
    let path = scope.path.trim_end_matches('/').into();
    let mut tally = Tally {
        scope,
        is_wanted,
        unfinished: Vec::new(),
        path,
        seen: HashSet::new(),
        ranking,
        latest_files: LatestFiles::default(),
        total: Subtotal::default(),
    };
    walk(&scope.source, &mut tally)?;
    tally.ranking.latest_files = tally.latest_files.iter().copied().collect();
    Ok(tally.total)
}

impl Visitor for Tally<'_> {
    fn would_skip(&self, stat: &Stat) -> bool {
        self.scope.view.hides(stat) || !(self.is_wanted)()
    }

    fn enter(&mut self, name: &CStr, stat: &Stat) -> bool {
        if self.would_skip(stat) || !self.seen.insert(identity(stat)) {
            return false;
        }
        let parent_path_length = self.path.len();
        let in_image = match self.unfinished.last() {
            Some(parent) => {
                self.path.push(b'/');
                self.path.extend(name.to_bytes());
                parent.in_image.child(name)
            }
            None => self.scope.root_in_image(),
        };
        let mut subtotal = Subtotal::default();
        subtotal.add_inode(self.scope.view.allocated(stat), false, in_image.exists());
        self.unfinished.push(UnfinishedDirectory {
            subtotal,
            in_image,
            parent_path_length,
            own_files: 0,
            last_change: None,
        });
        true
    }

    fn file(&mut self, parent: BorrowedFd, name: &CStr, stat: &Stat) {
        let bytes = self.scope.view.allocated(stat);
        let may_recur = stat.st_nlink > 1 || bytes >= REMEMBERED_FROM;
        if self.scope.view.hides(stat) {
            return;
        }
        if may_recur && !self.seen.insert(identity(stat)) {
            return;
        }
        let Some(directory) = self.unfinished.last_mut() else { return };
        directory.own_files += bytes;
        let changed_at = Moment::of_last_change(stat);
        directory.last_change = directory.last_change.max(Some(changed_at));
        let size = FileSize::of(stat, bytes);
        directory.subtotal.data += size.data();
        self.latest_files.offer(changed_at, || size);
        if self.scope.is_recent(parent, name, stat) {
            directory.subtotal.recent += bytes;
        }
        directory.subtotal.add_inode(bytes, true, directory.in_image.has_file(name));
    }

    fn leave(&mut self) {
        let Some(done) = self.unfinished.pop() else { return };
        self.ranking.offer(&self.path, self.unfinished.len(), &done.subtotal);
        if let Some(changed_at) = done.last_change {
            self.ranking.offer_as_busy(&self.path, changed_at, Bytes(done.own_files));
        }
        self.path.truncate(done.parent_path_length);
        match self.unfinished.last_mut() {
            Some(parent) => parent.subtotal.add_child(done.subtotal),
            None => self.total = done.subtotal,
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::ffi::OsStr;
    use std::fs;
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;
    use std::process::Command;
    use std::sync::atomic::{AtomicBool, Ordering};

    use rustix::fs::{CWD, Mode, mkdirat};

    use super::*;

    fn count(root: &Path) -> io::Result<Subtotal> {
        tally(&Scope { source: root.to_owned(), ..Scope::default() }, &mut Ranking::default())
    }

    fn du(root: &Path, unit: &str) -> u64 {
        let output = Command::new("du").args(["-s", unit]).arg(root).output().unwrap();
        String::from_utf8(output.stdout).unwrap().split('\t').next().unwrap().parse().unwrap()
    }

    #[test]
    fn equals_du_on_an_awkward_tree() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path();
        fs::write(root.join(OsStr::from_bytes(b"\xff\xfe")), [1; 100_000]).unwrap();
        fs::write(root.join("a"), [1; 5000]).unwrap();
        fs::hard_link(root.join("a"), root.join("b")).unwrap();
        fs::File::create(root.join("hole")).unwrap().set_len(1 << 33).unwrap();
        std::os::unix::fs::symlink("/usr", root.join("link")).unwrap();
        let mut deepest = open_directory(CWD, root).unwrap();
        for _ in 0..300 {
            mkdirat(&deepest, "d".repeat(40), Mode::RWXU).unwrap();
            deepest = open_directory(deepest.as_fd(), "d".repeat(40)).unwrap();
        }
        let total = count(root).unwrap();
        assert_eq!((total.bytes, total.inodes), (du(root, "-B1"), du(root, "--inodes")));
    }

    #[test]
    fn files_that_vanish_or_move_neither_fail_a_walk_nor_count_twice() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |name: &str| scratch.path().join(name);
        ["x", "y"].iter().for_each(|name| fs::create_dir(at(name)).unwrap());
        fs::write(at("x/big"), vec![1; 1 << 20]).unwrap();
        fs::write(at("y/still"), vec![1; 4 << 20]).unwrap();
        let done = AtomicBool::new(false);
        let totals: Vec<_> = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    fs::create_dir_all(at("churn/a")).unwrap();
                    fs::write(at("churn/a/file"), "x").unwrap();
                    fs::rename(at("x/big"), at("y/big")).unwrap();
                    fs::remove_dir_all(at("churn")).unwrap();
                    fs::rename(at("y/big"), at("x/big")).unwrap();
                }
            });
            let totals =
                (0..5000).map(|_| count(scratch.path()).map(|all| all.bytes >> 20)).collect();
            done.store(true, Ordering::Relaxed);
            totals
        });
        // The file that moves may dodge a walk; the one that stays may not.
        let mebibytes: HashSet<u64> = totals.into_iter().map(Result::unwrap).collect();
        assert!(mebibytes.contains(&5) && mebibytes.is_subset(&[4, 5].into()), "{mebibytes:?}");
    }

    #[test]
    fn a_root_that_cannot_be_read_is_an_error_and_not_a_zero() {
        assert!(count(Path::new("/no/such/layer")).is_err());
    }
}
