//! One tree's directories, each with a watch, and the work of bringing them up to date.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Stat, fstat, statat};
use rustix::io::Errno;

use super::books::{File, Files, Total};
use super::events::{Changes, Events, Lost, Watch};
use crate::layer::moment::{Moment, Recent};
use crate::layer::ranking::{Ranking, Subtotal};
use crate::layer::scope::{InImage, Scope};
use crate::layer::walk::{allocated, kind, open_directory};
use layersize_units::Bytes;

/// Names are forgotten after this many have been learned.
const NAMES_KEPT: usize = 30_000;
/// A long listing stops to empty the kernel's queue this often.
const ENTRIES_BETWEEN_GATHERS: usize = 2000;

pub struct Tracker {
    pub scope: Scope,
    pub events: Events,
    pub total: Total,
    directories: HashMap<Watch, Directory>,
    root: Watch,
    max_watches: usize,
    /// A file that has changed since may have events that we have not seen yet, so a listing
    /// keeps its name. Otherwise word of its creation would add it a second time.
    unsettled_since: Moment,
    names_learned: usize,
    entries_listed: usize,
}

#[derive(Default)]
struct Directory {
    parent: Option<Watch>,
    name: CString,
    own: File,
    files: Files,
    children: HashMap<CString, Watch>,
    last_change: Option<Moment>,
}

struct Opened {
    descriptor: OwnedFd,
    in_image: InImage,
}

/// `None` where it is gone, or has been replaced by something else.
fn unless_gone<T>(outcome: Result<T, Errno>) -> Result<Option<T>, Lost> {
    match outcome {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// While ext4 places a file's blocks on the disk, as it may just after a write, `stat` leaves them
/// out, and no event says when they are back. A file that really has holes looks the same, so this
/// holds only while the change is new.
fn may_gain_blocks_silently(stat: &Stat, unsettled_since: Moment) -> bool {
    kind(stat) == FileType::RegularFile
        && i128::from(allocated(stat)) < i128::from(stat.st_size)
        && Moment::of_last_change(stat) >= unsettled_since
}

impl Opened {
    fn child(&self, name: &CStr) -> Result<Option<Self>, Lost> {
        let descriptor = unless_gone(open_directory(self.descriptor.as_fd(), name))?;
        Ok(descriptor.map(|descriptor| Self { descriptor, in_image: self.in_image.child(name) }))
    }

    fn stat(&self, name: &CStr) -> Result<Option<Stat>, Lost> {
        unless_gone(statat(&self.descriptor, name, AtFlags::SYMLINK_NOFOLLOW))
    }

    fn file(&self, scope: &Scope, name: &CStr, stat: &Stat) -> File {
        File {
            inode: stat.st_ino,
            bytes: allocated(stat),
            names: u64::try_from(i128::from(stat.st_nlink)).unwrap_or(1),
            is_copied_up: self.in_image.has_file(name),
            is_recent: scope.is_recent(self.descriptor.as_fd(), name, stat),
        }
    }
}

impl Tracker {
    /// It costs about one walk.
    pub fn start(scope: Scope, max_watches: usize) -> Result<Self, Lost> {
        let mut tracker = Self {
            scope,
            events: Events::new()?,
            total: Total::default(),
            directories: HashMap::new(),
            root: 0,
            max_watches,
            unsettled_since: Moment::now().less_a_second(),
            names_learned: 0,
            entries_listed: 0,
        };
        let root = tracker.open_root()?;
        tracker.root = tracker.events.watch(root.descriptor.as_fd())?;
        tracker.add_tree(None, CString::default(), root)?;
        // Every name has been met now, but for those outside the tree.
        tracker.total.has_doubtful_links();
        Ok(tracker)
    }

    /// Looks again at all that the events name. Returns whether there was any.
    pub fn refresh(&mut self) -> Result<bool, Lost> {
        // Files are stamped by a coarser clock than ours.
        self.unsettled_since = Moment::now().less_a_second();
        self.events.gather()?;
        let all = std::mem::take(&mut self.events.changes);
        if self.names_learned > NAMES_KEPT {
            self.names_learned = 0;
            for (watch, directory) in &mut self.directories {
                let is_needed = |name: &CStr| {
                    all.get(watch).is_some_and(|changes| changes.files.contains_key(name))
                };
                directory.files.forget_names(is_needed);
            }
        }
        // Removals first, so that a tree that has moved is never counted in both places.
        for (watch, changes) in &all {
            for name in &changes.subdirectories {
                let child =
                    self.directories.get(watch).and_then(|parent| parent.children.get(name));
                child.copied().into_iter().for_each(|child| self.remove_tree(child));
            }
        }
        let has_changed = !all.is_empty();
        all.into_iter().try_for_each(|(watch, changes)| self.update(watch, changes))?;
        if self.total.has_doubtful_links() { Err(Lost::Links) } else { Ok(has_changed) }
    }

    /// Whatever is there by now is older than a new moment.
    pub fn count_as_recent(&mut self, recent: Option<Recent>) {
        if std::mem::replace(&mut self.scope.recent, recent) != recent {
            self.total.forget_what_is_recent();
            self.directories
                .values_mut()
                .for_each(|directory| directory.files.forget_what_is_recent());
        }
    }

    fn update(&mut self, watch: Watch, changes: Changes) -> Result<(), Lost> {
        // If it is not where it was, its parent's events will bring it back in its new place.
        let Some(opened) = self.open(watch)? else { return Ok(()) };
        let before = self.total.sum.bytes;
        self.count_own_inode(watch, &opened)?;
        let directory = self.directories.get_mut(&watch).expect("it has just been opened");
        let is_known =
            |(name, is_new): (&CString, &bool)| *is_new || directory.files.named.contains_key(name);
        if changes.are_too_many || !changes.files.iter().all(is_known) {
            self.list(watch, &opened, &changes)?;
        } else {
            self.names_learned += changes.files.len();
            for name in changes.files.keys() {
                match opened.stat(name)?.filter(|stat| kind(stat) != FileType::Directory) {
                    Some(stat) => {
                        if may_gain_blocks_silently(&stat, self.unsettled_since) {
                            self.events.look_again(watch, name);
                        }
                        directory.last_change =
                            directory.last_change.max(Some(Moment::of_last_change(&stat)));
                        directory.files.add(
                            Some(name),
                            opened.file(&self.scope, name, &stat),
                            &mut self.total,
                        );
                    }
                    None => directory.files.remove(name, &mut self.total),
                }
            }
        }
        self.total.turnover += self.total.sum.bytes.abs_diff(before);
        for name in changes.subdirectories {
            let is_missing = self
                .directories
                .get(&watch)
                .is_some_and(|parent| !parent.children.contains_key(&name));
            if is_missing && let Some(child) = opened.child(&name)? {
                self.add_tree(Some(watch), name, child)?;
            }
        }
        Ok(())
    }

    fn open_root(&self) -> Result<Opened, Lost> {
        Ok(Opened {
            descriptor: open_directory(CWD, &self.scope.source)?,
            in_image: self.scope.root_in_image(),
        })
    }

    fn open(&self, watch: Watch) -> Result<Option<Opened>, Lost> {
        let Some(directory) = self.directories.get(&watch) else { return Ok(None) };
        let chain =
            std::iter::successors(Some(directory), |one| self.directories.get(&one.parent?));
        let below_root: Vec<_> = chain.filter(|one| one.parent.is_some()).collect();
        let mut opened = self.open_root()?;
        for one in below_root.into_iter().rev() {
            let Some(child) = opened.child(&one.name)? else { return Ok(None) };
            opened = child;
        }
        Ok((fstat(&opened.descriptor)?.st_ino == directory.own.inode).then_some(opened))
    }

    fn count_own_inode(&mut self, watch: Watch, opened: &Opened) -> Result<(), Lost> {
        let (stat, is_copied_up) = (fstat(&opened.descriptor)?, opened.in_image.exists());
        let own = File {
            inode: stat.st_ino,
            bytes: allocated(&stat),
            names: 1,
            is_copied_up,
            is_recent: false,
        };
        let directory = self.directories.get_mut(&watch).expect("its caller has it");
        self.total.add(own);
        let old = std::mem::replace(&mut directory.own, own);
        // A directory that has just been found has no earlier size.
        (old.names > 0).then(|| self.total.remove(old));
        Ok(())
    }

    /// Counts its files afresh, and gives its subdirectories.
    fn list(
        &mut self,
        watch: Watch,
        opened: &Opened,
        changes: &Changes,
    ) -> Result<Vec<CString>, Lost> {
        let (mut files, mut subdirectories, mut last_change) = (Files::default(), Vec::new(), None);
        let directory = self.directories.get_mut(&watch).expect("its caller has it");
        let mut entries = listing(opened.descriptor.as_fd())?;
        while let Some(entry) = entries.as_mut().and_then(Dir::read) {
            let Some(entry) = unless_gone(entry)? else { break };
            let name = entry.file_name();
            self.entries_listed += 1;
            if self.entries_listed.is_multiple_of(ENTRIES_BETWEEN_GATHERS) {
                self.events.gather()?;
            }
            match opened.stat(name)?.filter(|_| name != c"." && name != c"..") {
                Some(stat) if kind(&stat) == FileType::Directory => {
                    subdirectories.push(name.to_owned())
                }
                Some(stat) => {
                    if may_gain_blocks_silently(&stat, self.unsettled_since) {
                        self.events.look_again(watch, name);
                    }
                    let changed_at = Moment::of_last_change(&stat);
                    last_change = last_change.max(Some(changed_at));
                    let keeps_name = changed_at >= self.unsettled_since
                        || changes.files.contains_key(name)
                        || directory.files.named.contains_key(name);
                    self.names_learned += usize::from(keeps_name);
                    files.add(
                        keeps_name.then_some(name),
                        opened.file(&self.scope, name, &stat),
                        &mut self.total,
                    );
                }
                None => {}
            }
        }
        directory.last_change = last_change;
        std::mem::replace(&mut directory.files, files).remove_all(&mut self.total);
        Ok(subdirectories)
    }

    /// Each directory is watched before it is listed, so nothing falls between the two.
    fn add_tree(
        &mut self,
        parent: Option<Watch>,
        name: CString,
        opened: Opened,
    ) -> Result<(), Lost> {
        let before = self.total.sum.bytes;
        let mut levels = Vec::from_iter(self.add_directory(parent, name, opened)?);
        while let Some((watch, opened, subdirectories)) = levels.last_mut() {
            let Some(name) = subdirectories.pop() else {
                levels.pop();
                continue;
            };
            if let Some(child) = opened.child(&name)? {
                let parent = Some(*watch);
                levels.extend(self.add_directory(parent, name, child)?);
            }
        }
        self.total.turnover += self.total.sum.bytes.abs_diff(before);
        Ok(())
    }

    fn add_directory(
        &mut self,
        parent: Option<Watch>,
        name: CString,
        opened: Opened,
    ) -> Result<Option<(Watch, Opened, Vec<CString>)>, Lost> {
        if self.directories.len() >= self.max_watches {
            return Err(Lost::TooManyDirectories(self.max_watches));
        }
        let mut watch = self.events.watch(opened.descriptor.as_fd())?;
        if self.directories.contains_key(&watch) {
            // It has moved here since the events were gathered.
            self.remove_tree(watch);
            watch = self.events.watch(opened.descriptor.as_fd())?;
        }
        if let Some(parent) = parent {
            let Some(above) = self.directories.get_mut(&parent) else { return Ok(None) };
            above.children.insert(name.clone(), watch);
        }
        self.directories.insert(watch, Directory { parent, name, ..Directory::default() });
        self.count_own_inode(watch, &opened)?;
        let subdirectories = self.list(watch, &opened, &Changes::default())?;
        Ok(Some((watch, opened, subdirectories)))
    }

    fn remove_tree(&mut self, top: Watch) {
        let (mut pending, before) = (vec![top], self.total.sum.bytes);
        while let Some(watch) = pending.pop() {
            let Some(Directory { parent, name, own, files, children, .. }) =
                self.directories.remove(&watch)
            else {
                continue;
            };
            parent.and_then(|parent| self.directories.get_mut(&parent)?.children.remove(&name));
            self.events.unwatch(watch);
            self.total.remove(own);
            files.remove_all(&mut self.total);
            pending.extend(children.into_values());
        }
        self.total.turnover += self.total.sum.bytes.abs_diff(before);
    }

    /// It touches no disk, but every directory.
    pub fn ranking(&self) -> Ranking {
        let (mut ranking, mut path) =
            (Ranking::default(), Vec::from(self.scope.path.trim_end_matches('/')));
        let enter = |watch, path: &mut Vec<u8>| {
            let (directory, parent_path_length) = (self.directories.get(watch)?, path.len());
            path.extend(directory.parent.map(|_| b'/').iter().chain(directory.name.to_bytes()));
            let mut subtotal = Subtotal::default();
            subtotal.add_files(directory.files.share.subtotal());
            subtotal.add_inode(directory.own.bytes, false, directory.own.is_copied_up);
            Some((directory, directory.children.values(), subtotal, parent_path_length))
        };
        let mut levels = Vec::from_iter(enter(&self.root, &mut path));
        while let Some((directory, children, subtotal, parent_path_length)) = levels.last_mut() {
            if let Some(child) = children.next() {
                levels.extend(enter(child, &mut path));
                continue;
            }
            let (directory, subtotal, parent_path_length) =
                (*directory, *subtotal, *parent_path_length);
            levels.pop();
            ranking.offer(&path, levels.len(), &subtotal);
            if let Some(changed_at) = directory.last_change {
                ranking.offer_as_busy(&path, changed_at, Bytes(directory.files.share.bytes));
            }
            path.truncate(parent_path_length);
            levels.last_mut().into_iter().for_each(|(_, _, above, _)| above.add_child(subtotal));
        }
        ranking
    }
}

fn listing(directory: BorrowedFd) -> Result<Option<Dir>, Lost> {
    unless_gone(Dir::read_from(directory))
}
