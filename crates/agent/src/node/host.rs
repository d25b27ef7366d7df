//! Finds the node's files and filesystems from inside our pod.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::layer::{Overlay, unescape};

/// The kernel gives up on a path after this many symlinks.
const MOST_SYMLINKS: usize = 40;

/// One line of a mount table.
pub struct Mount {
    pub id: String,
    /// The numbers of the filesystem's device.
    pub device: String,
    /// The directory of that filesystem which is mounted.
    pub root: PathBuf,
    pub point: PathBuf,
    pub overlay: Option<Overlay>,
}

pub fn mounts_of(process: &Path) -> io::Result<Vec<Mount>> {
    let mount = |line: &str| {
        let [id, _, device, root, point, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Mount {
            id: id.to_owned(),
            device: device.to_owned(),
            root: unescape(root).into(),
            point: unescape(point).into(),
            overlay: Overlay::of_mount(line),
        })
    };
    let table = fs::read(process.join("mountinfo"))?;
    Ok(String::from_utf8_lossy(&table).lines().filter_map(mount).collect())
}

pub struct Host {
    /// Where our pod has the node's root directory.
    root: PathBuf,
    /// The node's mounts, at the node's own paths.
    pub mounts: Vec<Mount>,
}

impl Host {
    pub fn at(root: &Path) -> io::Result<Self> {
        let on_the_node = |mount: Mount| {
            Some(Mount {
                point: Path::new("/").join(mount.point.strip_prefix(root).ok()?),
                ..mount
            })
        };
        let mounts = mounts_of("/proc/self".as_ref())?.into_iter().filter_map(on_the_node);
        Ok(Self { root: root.to_owned(), mounts: mounts.collect() })
    }

    /// Returns the path at which our pod has `path`.
    pub fn reach(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Follows symlinks as the node would. The kernel would lead an absolute one into our own image.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        let mut resolved = PathBuf::from("/");
        let mut rest = path.to_owned();
        let mut symlinks = 0;
        loop {
            let mut components = rest.components();
            match components.next() {
                None => return resolved,
                Some(Component::ParentDir) => drop(resolved.pop()),
                Some(Component::CurDir) => {}
                Some(part) => resolved.push(part),
            }
            rest = components.as_path().to_owned();
            if symlinks < MOST_SYMLINKS
                && let Ok(target) = fs::read_link(self.reach(&resolved))
            {
                symlinks += 1;
                resolved.pop();
                rest = target.join(rest);
            }
        }
    }

    /// Returns the device of the filesystem that holds `path`, which must be resolved.
    pub fn device_of(&self, path: &Path) -> Option<&str> {
        let above = self.mounts.iter().filter(|mount| path.starts_with(&mount.point));
        Some(&above.max_by_key(|mount| mount.point.as_os_str().len())?.device)
    }

    /// Returns the fewest mounts that show all that the node sees of a filesystem.
    pub fn views_of(&self, device: &str) -> Vec<&Mount> {
        let mut all: Vec<_> = self.mounts.iter().filter(|mount| mount.device == device).collect();
        all.sort_by_key(|mount| (mount.root.as_os_str().len(), mount.point.as_os_str().len()));
        let mut views = Vec::<&Mount>::new();
        for mount in all {
            if !views.iter().any(|view| mount.root.starts_with(&view.root)) {
                views.push(mount);
            }
        }
        views
    }

    /// Returns the node's path for what `mount` shows, which may be in any container.
    pub fn source_of(&self, mount: &Mount) -> Option<PathBuf> {
        let mut views = self.views_of(&mount.device).into_iter();
        views.find_map(|view| Some(view.point.join(mount.root.strip_prefix(&view.root).ok()?)))
    }

    /// Lists a directory of the node. One that is missing is empty.
    pub fn list(&self, directory: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.reach(directory)).into_iter().flatten().flatten();
        entries.map(|entry| directory.join(entry.file_name())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symlink_stays_on_the_node() {
        let scratch = tempfile::tempdir().unwrap();
        fs::create_dir_all(scratch.path().join("mnt/data")).unwrap();
        for (link, target) in [("var", "/mnt/data"), ("mnt/data/up", "../../.."), ("loop", "loop")]
        {
            std::os::unix::fs::symlink(target, scratch.path().join(link)).unwrap();
        }
        let host = Host { root: scratch.path().to_owned(), mounts: Vec::new() };
        for (path, resolved) in
            [("/var/lib", "/mnt/data/lib"), ("/var/up/a", "/a"), ("/loop", "/loop")]
        {
            assert_eq!(host.resolve(path.as_ref()), Path::new(resolved));
        }
    }
}
