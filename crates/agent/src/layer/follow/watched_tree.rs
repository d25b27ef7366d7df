//! Watches every directory of one tree with inotify, and updates the tree's total from the events.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::os::fd::AsFd;

use rustix::fs::{Dir, FileType, Stat, fstat};

use super::directory;
use super::directory::{OpenDirectory, WatchedDirectory, unless_gone};
use super::events::{
    CannotFollow, DirectoryChanges, Events, ImageDirectories, SparseFiles, WatchId, is_sparse,
};
use super::share::{QUEUES, Share, WATCHES};
use super::totals::{CountedFile, DirectoryFiles, TreeTotal};
use crate::layer::View;
use crate::layer::moment::{Moment, Recent};
use crate::layer::ranking::{FileSize, LatestFiles, Ranking};
use crate::layer::tally::Scope;
use crate::layer::walk::{allocated, kind};

/// The number of file names that may be learned before those not in use are dropped, to save
/// memory.
const NAMES_KEPT: usize = 30_000;
/// The number of entries after which a listing stops to empty inotify's queue, lest it overflow.
const ENTRIES_BETWEEN_GATHERS: usize = 2000;

/// A directory that gains this many files between two readings is in a burst. Each event slows the
/// writer, so such a directory is muted, unless it has grown too large to list so often.
const FILES_OF_A_BURST: u64 = 16;
const MOST_FILES_WHILE_MUTED: u64 = 3000;

pub struct WatchedTree {
    pub scope: Scope,
    pub events: Events,
    pub total: TreeTotal,
    directories: HashMap<WatchId, WatchedDirectory>,
    image_directories: ImageDirectories,
    sparse_files: SparseFiles,
    /// The files that changed last, each by its directory and its name.
    latest_files: LatestFiles<(WatchId, CString)>,
    root: WatchId,
    max_watches: usize,
    /// A file that has changed since this moment may have events that we have not seen yet, so a
    /// listing keeps its name. Otherwise the event of its creation would add it a second time.
    unsettled_since: Moment,
    names_learned: usize,
    entries_listed: usize,
    _queue: Share,
}

impl WatchedTree {
    /// Watches and counts every directory of the tree, which costs about as much as one walk.
    pub fn start(scope: Scope, max_watches: usize) -> Result<Self, CannotFollow> {
        let mut tree = Self {
            _queue: QUEUES.take().ok_or(CannotFollow::NoShare)?,
            events: Events::new(scope.view != View::Upper)?,
            scope,
            total: TreeTotal::default(),
            directories: HashMap::new(),
            image_directories: ImageDirectories::default(),
            sparse_files: SparseFiles::default(),
            latest_files: LatestFiles::default(),
            root: 0,
            max_watches,
            unsettled_since: Moment::now().less_a_second(),
            names_learned: 0,
            entries_listed: 0,
        };
        let root = OpenDirectory::root_of(&tree.scope)?;
        tree.root = tree.events.watch(root.descriptor.as_fd(), false)?;
        tree.add_tree(None, CString::default(), root)?;
        // This call only ends the first round of changes. Its answer does not matter, since every
        // hard link has been met by now, except those outside the tree.
        tree.total.has_doubtful_links();
        Ok(tree)
    }

    /// Counts again every file and directory that an event has named, and the sparse files whose
    /// turn it is. Returns whether anything changed.
    pub fn refresh(&mut self) -> Result<bool, CannotFollow> {
        // The second of slack is there because files are stamped by a coarser clock than ours.
        self.unsettled_since = Moment::now().less_a_second();
        self.events.gather()?;
        self.look_at_image_directories()?;
        let has_events = !self.events.changes.is_empty();
        let bytes_changed_before = self.total.bytes_changed;
        self.look_at_sparse_files();
        let all_changes = std::mem::take(&mut self.events.changes);
        if self.names_learned > NAMES_KEPT {
            self.names_learned = 0;
            for (watch, directory) in &mut self.directories {
                let is_needed = |name: &CStr| {
                    all_changes.get(watch).is_some_and(|changes| changes.files.contains_key(name))
                        || self.sparse_files.contains(*watch, name)
                };
                directory.files.forget_names(is_needed);
            }
        }
        // Removals come first, so that a tree that has moved is never counted in both places.
        for (watch, changes) in &all_changes {
            for name in &changes.subdirectories {
                let child =
                    self.directories.get(watch).and_then(|parent| parent.children.get(name));
                if let Some(&child) = child {
                    self.remove_tree(child);
                }
            }
        }
        for (watch, changes) in all_changes {
            self.update(watch, changes)?;
        }
        let has_changed = has_events || self.total.bytes_changed > bytes_changed_before;
        if self.total.has_doubtful_links() { Err(CannotFollow::Links) } else { Ok(has_changed) }
    }

    /// Makes up the event for each directory that overlay has copied up in silence.
    fn look_at_image_directories(&mut self) -> Result<(), CannotFollow> {
        for (watch, mut names) in self.image_directories.take_all() {
            if !self.directories.contains_key(&watch) {
                continue;
            }
            if let Some(opened) = self.open(watch)? {
                let has_joined = |name: &CString| match opened.stat(name) {
                    Ok(Some(stat)) => !self.scope.view.hides(&stat),
                    _ => true,
                };
                for name in names.extract_if(has_joined) {
                    self.events.changes.entry(watch).or_default().subdirectories.push(name);
                }
            }
            self.image_directories.put_back(watch, names);
        }
        Ok(())
    }

    /// Opens a subdirectory of a watched one, unless it is gone or is no part of the layer.
    fn open_if_in_layer(
        &mut self,
        watch: WatchId,
        opened: &OpenDirectory,
        name: &CStr,
    ) -> Result<Option<OpenDirectory>, CannotFollow> {
        if opened.stat(name)?.is_some_and(|stat| self.scope.view.hides(&stat)) {
            self.image_directories.add(watch, name);
            return Ok(None);
        }
        opened.child(name)
    }

    fn look_at_sparse_files(&mut self) {
        for (watch, name) in self.sparse_files.take_turn() {
            // A file that is gone is skipped, since looking again at a name that is no longer known
            // would have its whole directory listed.
            if self.named_file(watch, &name).is_some() {
                self.events.look_again(watch, &name);
            }
        }
    }

    fn named_file(&self, watch: WatchId, name: &CStr) -> Option<&CountedFile> {
        self.directories.get(&watch)?.files.named.get(name)
    }

    /// Sets which files count as recently written. If that rule has changed, a new period starts,
    /// and the files that exist now no longer count as recent.
    pub fn count_as_recent(&mut self, recent: Option<Recent>) {
        if self.scope.recent != recent {
            self.scope.recent = recent;
            self.total.forget_what_is_recent();
            for directory in self.directories.values_mut() {
                directory.files.forget_what_is_recent();
            }
        }
    }

    fn update(
        &mut self,
        watch: WatchId,
        mut changes: DirectoryChanges,
    ) -> Result<(), CannotFollow> {
        // If the directory has moved, its new parent's events will add it again in its new place.
        let Some(opened) = self.open(watch)? else { return Ok(()) };
        let before = self.total.sum.bytes;
        self.count_own_inode(watch, &opened)?;
        let directory = self.directories.get_mut(&watch).expect("it has just been opened");
        let files_before = directory.files.share.subtotal().inodes;
        let is_known =
            |(name, is_new): (&CString, &bool)| *is_new || directory.files.named.contains_key(name);
        if changes.needs_listing || !changes.files.iter().all(is_known) {
            let subdirectories = self.list(watch, &opened, &changes)?;
            changes.subdirectories.extend(subdirectories);
        } else {
            self.names_learned += changes.files.values().filter(|is_new| **is_new).count();
            for name in changes.files.keys() {
                let is_counted =
                    |stat: &Stat| kind(stat) != FileType::Directory && !self.scope.view.hides(stat);
                match opened.stat(name)?.filter(is_counted) {
                    Some(stat) => {
                        let since = self.unsettled_since;
                        self.sparse_files.note(watch, name, &stat, since, &mut self.events)?;
                        let changed_at = Moment::of_last_change(&stat);
                        directory.last_change = directory.last_change.max(Some(changed_at));
                        self.latest_files.offer(changed_at, || (watch, name.clone()));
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
        self.total.bytes_changed += self.total.sum.bytes.abs_diff(before);
        self.mute_during_a_burst(watch, &opened, files_before)?;
        for name in changes.subdirectories {
            let is_missing = self
                .directories
                .get(&watch)
                .is_some_and(|parent| !parent.children.contains_key(&name));
            if is_missing && let Some(child) = self.open_if_in_layer(watch, &opened, &name)? {
                self.add_tree(Some(watch), name, child)?;
            }
        }
        Ok(())
    }

    fn mute_during_a_burst(
        &mut self,
        watch: WatchId,
        opened: &OpenDirectory,
        files_before: u64,
    ) -> Result<(), CannotFollow> {
        let directory = self.directories.get_mut(&watch).expect("its caller has it");
        let files = directory.files.share.subtotal().inodes;
        let is_in_a_burst = (files_before + FILES_OF_A_BURST..=MOST_FILES_WHILE_MUTED)
            .contains(&files)
            && directory.last_change >= Some(self.unsettled_since);
        let was_muted = std::mem::replace(&mut directory.is_muted, is_in_a_burst);
        if was_muted != is_in_a_burst {
            self.events.watch(opened.descriptor.as_fd(), is_in_a_burst)?;
        }
        // The listing after a burst finds what was written just before the events began again.
        if was_muted || is_in_a_burst {
            self.events.list_again(watch);
        }
        Ok(())
    }

    /// Opens a watched directory by its path. Returns `None` if it is no longer at that path.
    fn open(&self, watch: WatchId) -> Result<Option<OpenDirectory>, CannotFollow> {
        let Some(directory) = self.directories.get(&watch) else { return Ok(None) };
        let chain = std::iter::successors(Some(directory), |ancestor| {
            self.directories.get(&ancestor.parent?)
        });
        let below_root: Vec<_> = chain.filter(|ancestor| ancestor.parent.is_some()).collect();
        let mut opened = OpenDirectory::root_of(&self.scope)?;
        for ancestor in below_root.into_iter().rev() {
            let Some(child) = opened.child(&ancestor.name)? else { return Ok(None) };
            opened = child;
        }
        let is_the_same = fstat(&opened.descriptor)?.st_ino == directory.own.inode;
        Ok(is_the_same.then_some(opened))
    }

    fn count_own_inode(
        &mut self,
        watch: WatchId,
        opened: &OpenDirectory,
    ) -> Result<(), CannotFollow> {
        let stat = fstat(&opened.descriptor)?;
        let is_copied_up = opened.in_image.exists();
        let own = CountedFile {
            inode: stat.st_ino,
            bytes: allocated(&stat),
            length: 0,
            names: 1,
            is_copied_up,
            is_recent: false,
        };
        let directory = self.directories.get_mut(&watch).expect("its caller has it");
        self.total.add(own);
        let old = std::mem::replace(&mut directory.own, own);
        // A directory that has just been found has no earlier size.
        if old.names > 0 {
            self.total.remove(old);
        }
        Ok(())
    }

    /// Counts a directory's files afresh, and returns the names of its subdirectories.
    fn list(
        &mut self,
        watch: WatchId,
        opened: &OpenDirectory,
        changes: &DirectoryChanges,
    ) -> Result<Vec<CString>, CannotFollow> {
        let mut files = DirectoryFiles::default();
        let mut subdirectories = Vec::new();
        let mut last_change = None;
        let directory = self.directories.get_mut(&watch).expect("its caller has it");
        let mut entries = unless_gone(Dir::read_from(&opened.descriptor))?;
        while let Some(entry) = entries.as_mut().and_then(Dir::read) {
            let Some(entry) = unless_gone(entry)? else { break };
            let name = entry.file_name();
            self.entries_listed += 1;
            if self.entries_listed.is_multiple_of(ENTRIES_BETWEEN_GATHERS) {
                self.events.gather()?;
            }
            match opened.stat(name)? {
                Some(_) if name == c"." || name == c".." => {}
                Some(stat) if kind(&stat) == FileType::Directory => {
                    subdirectories.push(name.to_owned())
                }
                Some(stat) if self.scope.view.hides(&stat) => {}
                Some(stat) => {
                    let since = self.unsettled_since;
                    self.sparse_files.note(watch, name, &stat, since, &mut self.events)?;
                    let changed_at = Moment::of_last_change(&stat);
                    last_change = last_change.max(Some(changed_at));
                    let keeps_name = changed_at >= self.unsettled_since
                        || is_sparse(&stat)
                        || changes.files.contains_key(name)
                        || directory.files.named.contains_key(name);
                    self.names_learned += usize::from(keeps_name);
                    if keeps_name {
                        self.latest_files.offer(changed_at, || (watch, name.to_owned()));
                    }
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
        let old_files = std::mem::replace(&mut directory.files, files);
        old_files.remove_all(&mut self.total);
        Ok(subdirectories)
    }

    /// Watches and counts a directory and all below it. Each is watched before it is listed, so
    /// that no change falls between the two.
    fn add_tree(
        &mut self,
        parent: Option<WatchId>,
        name: CString,
        opened: OpenDirectory,
    ) -> Result<(), CannotFollow> {
        let before = self.total.sum.bytes;
        let mut levels = Vec::from_iter(self.add_directory(parent, name, opened)?);
        while let Some((watch, opened, subdirectories)) = levels.last_mut() {
            let Some(name) = subdirectories.pop() else {
                levels.pop();
                continue;
            };
            if let Some(child) = self.open_if_in_layer(*watch, opened, &name)? {
                let parent = Some(*watch);
                levels.extend(self.add_directory(parent, name, child)?);
            }
        }
        self.total.bytes_changed += self.total.sum.bytes.abs_diff(before);
        Ok(())
    }

    /// Watches and counts one directory, and returns it with the names of its subdirectories.
    /// Returns `None` if its parent is no longer part of the tree.
    fn add_directory(
        &mut self,
        parent: Option<WatchId>,
        name: CString,
        opened: OpenDirectory,
    ) -> Result<Option<(WatchId, OpenDirectory, Vec<CString>)>, CannotFollow> {
        if self.directories.len() >= self.max_watches {
            return Err(CannotFollow::TooManyDirectories(self.max_watches));
        }
        let share = WATCHES.take().ok_or(CannotFollow::NoShare)?;
        let mut watch = self.events.watch(opened.descriptor.as_fd(), false)?;
        if self.directories.contains_key(&watch) {
            // The directory has moved here since the events were gathered, so its old entry goes.
            self.remove_tree(watch);
            watch = self.events.watch(opened.descriptor.as_fd(), false)?;
        }
        if let Some(parent) = parent {
            let Some(above) = self.directories.get_mut(&parent) else { return Ok(None) };
            above.children.insert(name.clone(), watch);
        }
        self.directories.insert(
            watch,
            WatchedDirectory { parent, name, _watch: Some(share), ..WatchedDirectory::default() },
        );
        self.count_own_inode(watch, &opened)?;
        let subdirectories = self.list(watch, &opened, &DirectoryChanges::default())?;
        self.mute_during_a_burst(watch, &opened, 0)?;
        Ok(Some((watch, opened, subdirectories)))
    }

    fn remove_tree(&mut self, top: WatchId) {
        let mut pending = vec![top];
        let before = self.total.sum.bytes;
        while let Some(watch) = pending.pop() {
            let Some(WatchedDirectory { parent, name, own, files, children, .. }) =
                self.directories.remove(&watch)
            else {
                continue;
            };
            if let Some(parent) = parent.and_then(|parent| self.directories.get_mut(&parent)) {
                parent.children.remove(&name);
            }
            self.events.unwatch(watch);
            self.total.remove(own);
            files.remove_all(&mut self.total);
            pending.extend(children.into_values());
        }
        self.total.bytes_changed += self.total.sum.bytes.abs_diff(before);
    }

    /// Returns the sizes of the files that changed last, and forgets those that are gone.
    pub fn latest_files(&mut self) -> Vec<FileSize> {
        let mut latest = std::mem::take(&mut self.latest_files);
        latest.retain(|(watch, name)| self.named_file(*watch, name).is_some());
        self.latest_files = latest;
        let files =
            self.latest_files.iter().filter_map(|(watch, name)| self.named_file(*watch, name));
        files.map(|file| file.size()).collect()
    }

    /// Ranks the tree's directories. It reads nothing from disk, but goes through every directory.
    pub fn ranking(&self) -> Ranking {
        directory::rank(&self.directories, self.root, &self.scope.path)
    }
}
