//! Adds up whole disks in one walk, and gives each file to the innermost area that holds it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::CStr;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Stat, lstat, statvfs};
use serde::{Deserialize, Serialize};
use units::Bytes;

use super::host::{Host, Mount};
use crate::Question;
use crate::layer::identity;
use crate::layer::walk::{Visitor, allocated, walk};

#[derive(Serialize, Deserialize)]
pub struct SizeAreas {
    /// Where our pod has the node's root directory.
    pub host: PathBuf,
    /// The devices of the filesystems to add up.
    pub disks: BTreeSet<String>,
    /// The directories and files to count apart. Of two paths for one of them, the first gets it.
    pub areas: Vec<PathBuf>,
    /// How many of each area's largest items to name.
    pub listed: usize,
    /// How far below its area an item may be.
    pub depth: Option<usize>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DiskContents {
    pub device: String,
    pub mounted_at: PathBuf,
    pub capacity: Bytes,
    /// What the filesystem itself says is used, as `df` shows it.
    pub used: Bytes,
    /// The areas on this disk, each with its index in the question.
    pub areas: Vec<(usize, Contents)>,
    /// All that is in no area. Its items have the node's own paths.
    pub rest: Contents,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    pub bytes: Bytes,
    pub inodes: u64,
    /// None of these is inside another. The largest is first.
    pub largest: Vec<Item>,
}

/// A file or a directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// The path from the root of its area, which starts with a slash.
    pub path: String,
    pub bytes: Bytes,
}

impl Contents {
    /// Adds `other`, and keeps the `listed` largest items of both.
    pub fn absorb(&mut self, other: Self, listed: usize) {
        self.bytes.0 += other.bytes.0;
        self.inodes += other.inodes;
        for item in other.largest {
            self.offer(item.bytes, listed, || item.path);
        }
    }

    fn of_one_inode(stat: &Stat) -> Self {
        Self { bytes: Bytes(allocated(stat)), inodes: 1, largest: Vec::new() }
    }

    fn offer(&mut self, bytes: Bytes, listed: usize, path: impl FnOnce() -> String) {
        let position = self.largest.partition_point(|item| item.bytes >= bytes);
        if position < listed && bytes > Bytes::ZERO {
            self.largest.insert(position, Item { path: path(), bytes });
            self.largest.truncate(listed);
        }
    }
}

impl Question for SizeAreas {
    type Answer = Vec<DiskContents>;
    const PURPOSE: &str = "add up the node's disks";

    fn answer(self) -> io::Result<Self::Answer> {
        let host = Host::at(&self.host)?;
        let mut areas = HashMap::new();
        for (index, area) in self.areas.iter().enumerate() {
            let area = host.resolve(area);
            // A path on another filesystem is not touched, since its server may be gone.
            if host.device_of(&area).is_some_and(|device| self.disks.contains(device))
                && let Ok(stat) = lstat(host.reach(&area))
            {
                areas.entry(identity(&stat)).or_insert(index);
            }
        }
        self.disks.iter().map(|device| self.size_disk(&host, device, &areas)).collect()
    }
}

impl SizeAreas {
    fn size_disk(&self, host: &Host, device: &str, areas: &Areas) -> io::Result<DiskContents> {
        let mut counter = Counter::new(self, areas);
        let views = host.views_of(device);
        for view in &views {
            counter.mount_points = mounts_over(view, host);
            counter.path = without_last_slash(&view.point);
            walk(&host.reach(&view.point), &mut counter)?;
        }
        let mounted_at = views.first().ok_or(io::ErrorKind::NotFound)?.point.clone();
        let space = statvfs(host.reach(&mounted_at))?;
        Ok(DiskContents {
            device: device.to_owned(),
            mounted_at,
            capacity: Bytes(space.f_blocks * space.f_frsize),
            used: Bytes(space.f_blocks.saturating_sub(space.f_bfree) * space.f_frsize),
            ..counter.disk
        })
    }
}

/// Returns the points at which `view` is covered by something else. A directory that is mounted on
/// itself, as runtimes do with their layers, covers nothing.
fn mounts_over(view: &Mount, host: &Host) -> HashSet<Vec<u8>> {
    let covers = |mount: &&Mount| {
        let below = mount.point.strip_prefix(&view.point);
        below.is_ok_and(|below| mount.device != view.device || mount.root != view.root.join(below))
    };
    host.mounts.iter().filter(covers).map(|mount| without_last_slash(&mount.point)).collect()
}

fn without_last_slash(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_bytes();
    bytes.strip_suffix(b"/").unwrap_or(bytes).to_vec()
}

/// The index of each area, by its device and its inode.
type Areas = HashMap<(u64, u64), usize>;

struct Counter<'a> {
    question: &'a SizeAreas,
    areas: &'a Areas,
    mount_points: HashSet<Vec<u8>>,
    /// The node's path of the directory that is being listed.
    path: Vec<u8>,
    unfinished: Vec<UnfinishedDirectory>,
    linked_inodes: HashSet<u64>,
    disk: DiskContents,
}

struct UnfinishedDirectory {
    contents: Contents,
    device: u64,
    /// The index of the area whose root this is.
    root_of: Option<usize>,
    depth_in_area: usize,
    area_path_length: usize,
    parent_path_length: usize,
}

impl<'a> Counter<'a> {
    fn new(question: &'a SizeAreas, areas: &'a Areas) -> Self {
        Self {
            question,
            areas,
            mount_points: HashSet::new(),
            path: Vec::new(),
            unfinished: Vec::new(),
            linked_inodes: HashSet::new(),
            disk: DiskContents::default(),
        }
    }
}

fn path_of(directory: &[u8], name: &CStr) -> Vec<u8> {
    [directory, b"/", name.to_bytes()].concat()
}

impl Visitor for Counter<'_> {
    fn avoids(&self, name: &CStr) -> bool {
        self.mount_points.contains(&path_of(&self.path, name))
    }

    fn enter(&mut self, name: &CStr, stat: &Stat) -> bool {
        let parent_path_length = self.path.len();
        let parent = self.unfinished.last();
        if parent.is_some() {
            self.path = path_of(&self.path, name);
        }
        let root_of = self.areas.get(&identity(stat)).copied();
        let (depth_in_area, area_path_length) = match (root_of, parent) {
            (Some(_), _) => (0, self.path.len()),
            (None, Some(parent)) => (parent.depth_in_area + 1, parent.area_path_length),
            (None, None) => (0, 0),
        };
        self.unfinished.push(UnfinishedDirectory {
            contents: Contents::of_one_inode(stat),
            device: identity(stat).0,
            root_of,
            depth_in_area,
            area_path_length,
            parent_path_length,
        });
        true
    }

    fn file(&mut self, _: BorrowedFd, name: &CStr, stat: &Stat) {
        let Some(directory) = self.unfinished.last_mut() else { return };
        let is_counted = stat.st_nlink > 1 && !self.linked_inodes.insert(stat.st_ino);
        if is_counted || identity(stat).0 != directory.device {
            return;
        }
        let file = Contents::of_one_inode(stat);
        if let Some(index) = self.areas.get(&identity(stat)) {
            return self.disk.areas.push((*index, file));
        }
        let path = || {
            let path = path_of(&self.path[directory.area_path_length..], name);
            String::from_utf8_lossy(&path).into_owned()
        };
        directory.contents.offer(file.bytes, self.question.listed, path);
        directory.contents.absorb(file, self.question.listed);
    }

    fn leave(&mut self) {
        let Some(mut done) = self.unfinished.pop() else { return };
        let SizeAreas { listed, depth, .. } = *self.question;
        match (done.root_of, self.unfinished.last_mut()) {
            (Some(index), _) => self.disk.areas.push((index, done.contents)),
            (None, None) => self.disk.rest.absorb(done.contents, listed),
            (None, Some(parent)) => {
                let Contents { bytes, largest, .. } = &mut done.contents;
                // A directory is named in place of its items where those do not explain its size.
                let explained = Bytes::saturating_total(largest.iter().map(|item| item.bytes));
                if explained.0 < bytes.0 / 2 || depth.is_some_and(|most| done.depth_in_area >= most)
                {
                    let path = String::from_utf8_lossy(&self.path[done.area_path_length..]);
                    *largest = vec![Item { path: path.into_owned(), bytes: *bytes }];
                }
                parent.contents.absorb(done.contents, listed);
            }
        }
        self.path.truncate(done.parent_path_length);
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;

    use super::*;

    /// Returns the items of each of `areas`, and then those of the rest, with their whole MiB.
    fn items(depth: Option<usize>, areas: &[&str]) -> Vec<Vec<(String, u64)>> {
        let scratch = tempfile::tempdir().unwrap();
        let at = |path: &str| scratch.path().join(path);
        let small_files = (0..32).map(|number| (format!("a/cache/{number}"), 128 << 10));
        let files = [("a/deep/down/big", 6 << 20), ("a/inner/own", 3 << 20), ("loose", 1 << 20)];
        for (path, length) in small_files.chain(files.map(|(path, length)| (path.into(), length))) {
            fs::create_dir_all(at(&path).parent().unwrap()).unwrap();
            fs::write(at(&path), vec![1; length]).unwrap();
        }
        fs::hard_link(at("loose"), at("a/inner/link")).unwrap();
        fs::create_dir(at("mounted")).unwrap();
        fs::write(at("mounted/elsewhere"), vec![1; 2 << 20]).unwrap();

        let question =
            SizeAreas { host: "/".into(), disks: [].into(), areas: Vec::new(), listed: 3, depth };
        let inodes = areas.iter().map(|area| identity(&lstat(at(area)).unwrap()));
        let areas = inodes.zip(0..).collect();
        let mut counter = Counter::new(&question, &areas);
        counter.mount_points.insert(b"/mounted".into());
        walk(scratch.path(), &mut counter).unwrap();
        counter.disk.areas.sort_by_key(|(index, _)| *index);
        let all = counter.disk.areas.into_iter().map(|(_, contents)| contents);
        let large = |contents: Contents| {
            let items = contents.largest.into_iter().map(|item| (item.path, item.bytes.0 >> 20));
            items.filter(|(_, mebibytes)| *mebibytes > 0).collect()
        };
        all.chain([counter.disk.rest]).map(large).collect()
    }

    #[test]
    fn each_file_counts_once_in_its_innermost_area_and_the_items_explain_the_size() {
        let item = |path: &str, mebibytes| (path.to_owned(), mebibytes);
        let outer = vec![item("/deep/down/big", 6), item("/cache", 4)];
        assert_eq!(
            items(None, &["a", "a/inner"]),
            [outer, vec![item("/own", 3)], vec![item("/loose", 1)]]
        );
        assert_eq!(items(Some(1), &[]), [[item("/a", 13), item("/loose", 1)]]);
    }
}
