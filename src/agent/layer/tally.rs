//! Adds up one walk: allocated blocks, each inode once, and which of them came from the image.

use std::collections::HashSet;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Stat, statat};

use super::moment::{Moment, Recent};
use super::ranking::{Ranking, Subtotal};
use super::view::{View, identity};
use super::walk::{Visitor, kind, open_directory, walk};
use crate::units::Bytes;

/// A file that is renamed mid-walk can be met twice. To remember every inode would cost too much
/// memory, so only files of this size and up are guarded against that.
const REMEMBERED_FROM: u64 = 64 << 10;

struct Open {
    subtotal: Subtotal,
    /// The same directory in each layer of the image that has it, topmost first.
    in_image: Vec<OwnedFd>,
    parent_path_length: usize,
    /// Of the files right in it.
    own_files: u64,
    last_change: Option<Moment>,
}

struct Tally<'a> {
    open: Vec<Open>,
    /// For the root, until it is entered.
    image_roots: Vec<OwnedFd>,
    path: Vec<u8>,
    seen: HashSet<(u64, u64)>,
    view: &'a View,
    recent: Option<Recent>,
    ranking: &'a mut Ranking,
    total: Subtotal,
}

/// Counts `source`, which the container sees at `path`, against the layers of `image`.
pub fn tally(
    source: &Path,
    path: &str,
    image: &[PathBuf],
    view: &View,
    recent: Option<Recent>,
    ranking: &mut Ranking,
) -> io::Result<Subtotal> {
    let at_path = |layer: &PathBuf| {
        let mut parts = path.split('/').filter(|part| !part.is_empty());
        parts.try_fold(open_directory(CWD, layer)?, |parent, part| {
            open_directory(parent.as_fd(), part)
        })
    };
    let mut tally = Tally {
        open: Vec::new(),
        image_roots: image.iter().filter_map(|layer| at_path(layer).ok()).collect(),
        path: path.trim_end_matches('/').into(),
        seen: HashSet::new(),
        view,
        recent,
        ranking,
        total: Subtotal::default(),
    };
    walk(source, &mut tally)?;
    Ok(tally.total)
}

impl Visitor for Tally<'_> {
    fn would_skip(&self, stat: &Stat) -> bool {
        self.view.hides(stat)
    }

    fn enter(&mut self, name: &CStr, stat: &Stat) -> bool {
        if self.view.hides(stat) || !self.seen.insert(identity(stat)) {
            return false;
        }
        let parent_path_length = self.path.len();
        let in_image = match self.open.last() {
            Some(parent) => {
                self.path.push(b'/');
                self.path.extend(name.to_bytes());
                parent
                    .in_image
                    .iter()
                    .filter_map(|dir| open_directory(dir.as_fd(), name).ok())
                    .collect()
            }
            None => std::mem::take(&mut self.image_roots),
        };
        let mut subtotal = Subtotal::default();
        subtotal.add_inode(self.view.allocated(stat), false, !in_image.is_empty());
        self.open.push(Open {
            subtotal,
            in_image,
            parent_path_length,
            own_files: 0,
            last_change: None,
        });
        true
    }

    fn file(&mut self, parent: BorrowedFd, name: &CStr, stat: &Stat) {
        let bytes = self.view.allocated(stat);
        let may_recur = stat.st_nlink > 1 || bytes >= REMEMBERED_FROM;
        if self.view.hides(stat) || (may_recur && !self.seen.insert(identity(stat))) {
            return;
        }
        let Some(directory) = self.open.last_mut() else { return };
        directory.own_files += bytes;
        directory.last_change = directory.last_change.max(Some(Moment::of_last_change(stat)));
        if bytes > 0 && self.recent.is_some_and(|recent| recent.includes(parent, name, stat)) {
            directory.subtotal.recent += bytes;
        }
        // Overlay's own marks are hidden without SYS_ADMIN, so ask whether the image has the path.
        let mut in_layers = directory.in_image.iter();
        let topmost = in_layers.find_map(|dir| statat(dir, name, AtFlags::SYMLINK_NOFOLLOW).ok());
        let is_whiteout = |stat: Stat| kind(&stat) == FileType::CharacterDevice;
        directory.subtotal.add_inode(bytes, true, topmost.is_some_and(|stat| !is_whiteout(stat)));
    }

    fn leave(&mut self) {
        let Some(done) = self.open.pop() else { return };
        self.ranking.offer(&self.path, self.open.len(), &done.subtotal);
        if let Some(changed_at) = done.last_change {
            self.ranking.offer_as_busy(&self.path, changed_at, Bytes(done.own_files));
        }
        self.path.truncate(done.parent_path_length);
        match self.open.last_mut() {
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
    use std::process::Command;
    use std::sync::atomic::{AtomicBool, Ordering};

    use rustix::fs::{Mode, mkdirat};

    use super::*;

    fn count(root: &Path) -> io::Result<Subtotal> {
        tally(root, "/", &[], &View::Upper, None, &mut Ranking::default())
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
