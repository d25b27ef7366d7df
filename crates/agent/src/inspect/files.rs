//! The questions about a container's files.

use std::collections::HashMap;
use std::error::Error;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::{Deserialize, Serialize};
use units::Bytes;

use super::{become_user, process_ids};
use crate::Question;
use crate::layer::{TreeSize, View};

/// Container runtimes use this `PATH` for an image that sets none.
const DEFAULT_SEARCH_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The numbers by which `statfs` names tmpfs, hugetlbfs and FUSE.
const TMPFS: u32 = 0x0102_1994;
const HUGETLBFS: u32 = 0x9584_58f6;
const FUSE: u32 = 0x6573_5546;

/// Asks whether any file has a command's name, even a link that leads nowhere.
#[derive(Serialize, Deserialize)]
pub struct FindProgram {
    pub name: String,
    /// The `PATH` that the workload sets, if it sets one.
    pub search_path: Option<String>,
    pub workdir: String,
}

impl FindProgram {
    /// Lists the absolute paths at which the program could be.
    pub fn candidates(&self, search_path_of_image: Option<&str>) -> Vec<PathBuf> {
        let directories = if self.name.contains('/') {
            "."
        } else {
            self.search_path.as_deref().or(search_path_of_image).unwrap_or(DEFAULT_SEARCH_PATH)
        };
        let workdir = Path::new("/").join(&self.workdir);
        directories.split(':').map(|directory| workdir.join(directory).join(&self.name)).collect()
    }
}

impl Question for FindProgram {
    type Answer = bool;
    const PURPOSE: &str = "look for a command";

    fn answer(self) -> io::Result<bool> {
        let candidates = self.candidates(env::var("PATH").ok().as_deref());
        Ok(candidates.iter().any(|path| path.symlink_metadata().is_ok()))
    }
}

/// Asks what rewriting each of the image's trees would add to the layer.
#[derive(Serialize, Deserialize)]
pub struct SizeTrees {
    pub paths: Vec<PathBuf>,
    /// The measured container's mount points, for when the trees are sized from another container,
    /// which does not have them. What lies under a mount is never copied into the writable layer.
    pub further_mounts: Vec<PathBuf>,
    pub view: View,
}

#[derive(Serialize, Deserialize)]
pub struct FoundTree {
    /// The tree's path, with its symlinks resolved.
    pub path: String,
    pub size: TreeSize,
}

impl Question for SizeTrees {
    /// The answer has one entry for each path, which is `None` if the path leads nowhere.
    type Answer = Vec<Option<FoundTree>>;
    const PURPOSE: &str = "size the trees";

    fn answer(self) -> io::Result<Self::Answer> {
        let mut mounts = View::mount_points()?;
        mounts.extend(self.further_mounts.iter().filter_map(|path| path.canonicalize().ok()));
        self.paths.iter().map(|path| size_tree(path, &mounts, &self.view)).collect()
    }
}

fn size_tree(path: &Path, mounts: &[PathBuf], view: &View) -> io::Result<Option<FoundTree>> {
    let found = path.canonicalize().and_then(|resolved| {
        let size = TreeSize::of(&resolved, mounts, view)?;
        Ok(FoundTree { path: resolved.display().to_string(), size })
    });
    match found {
        Ok(found) => Ok(Some(found)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(io::Error::other(format!("cannot size {}: {error}", path.display()))),
    }
}

/// One open descriptor of some process.
#[derive(Debug, Default)]
pub struct OpenFile {
    /// The numbers of the file's device and of its inode.
    pub id: (u64, u64),
    pub allocated: Bytes,
    pub link_count: u64,
    /// Whether `/proc` shows "(deleted)" after the file's name.
    pub is_named_deleted: bool,
    pub medium: Medium,
}

/// The kind of filesystem that a file is on.
#[derive(Clone, Copy, Debug, Default)]
pub enum Medium {
    #[default]
    Disk,
    Memory,
    Fuse,
}

impl Medium {
    /// Tells the kind from the number that `statfs` gives for a filesystem's type.
    pub fn of_type(number: u32) -> Self {
        match number {
            TMPFS | HUGETLBFS => Self::Memory,
            FUSE => Self::Fuse,
            _ => Self::Disk,
        }
    }
}

impl OpenFile {
    /// Adds up the removed files on disk among `files`, counting each of them once.
    pub fn removed_bytes(files: impl IntoIterator<Item = Self>) -> Bytes {
        let removed = files.into_iter().filter(|file| match file.medium {
            Medium::Disk => file.link_count == 0,
            // fuse-overlayfs keeps a link to a removed file, so there only the name tells.
            Medium::Fuse => file.link_count == 0 || file.is_named_deleted,
            Medium::Memory => false,
        });
        let sizes: HashMap<_, _> = removed.map(|file| (file.id, file.allocated)).collect();
        Bytes::saturating_total(sizes.into_values())
    }

    fn read(descriptor: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(descriptor)?;
        let filesystem_type = rustix::fs::statfs(descriptor)?.f_type;
        Ok(Self {
            id: (metadata.dev(), metadata.ino()),
            allocated: Bytes(metadata.blocks().saturating_mul(512)),
            link_count: metadata.nlink(),
            is_named_deleted: fs::read_link(descriptor)?.to_string_lossy().ends_with("(deleted)"),
            medium: Medium::of_type(filesystem_type.try_into().unwrap_or_default()),
        })
    }
}

/// Asks how much disk the container's processes hold in removed files. No walk can see such a
/// file, and the kubelet does not charge it, but it fills the node's disk.
#[derive(Serialize, Deserialize)]
pub struct RemovedButOpen {
    /// The user to look as. Without `SYS_PTRACE`, not even root sees another user's open files.
    pub user: Option<String>,
}

impl Question for RemovedButOpen {
    type Answer = Bytes;
    const PURPOSE: &str = "look for removed files";

    fn answer(self) -> io::Result<Bytes> {
        if let Some(user) = &self.user {
            become_user(user, &[])?;
        }
        let mut files = Vec::new();
        for pid in process_ids()? {
            // A process may end, or close a file, while it is looked at.
            let Ok(descriptors) = fs::read_dir(format!("/proc/{pid}/fd")) else { continue };
            files.extend(descriptors.flatten().flat_map(|entry| OpenFile::read(&entry.path())));
        }
        Ok(OpenFile::removed_bytes(files))
    }
}

/// Asks for the tar that follows this message on standard input to be unpacked, since the image
/// may have no `tar` of its own.
#[derive(Serialize, Deserialize)]
pub struct Unpack {
    pub directory: PathBuf,
    /// The tar's length in bytes, because older clusters cannot signal the end of a stream.
    pub length: u64,
}

impl Question for Unpack {
    type Answer = ();
    const PURPOSE: &str = "put files in the container";

    fn answer(self) -> io::Result<()> {
        let mut archive = tar::Archive::new(io::stdin().lock().take(self.length));
        archive.set_preserve_permissions(true);
        archive.set_preserve_ownerships(rustix::process::geteuid().is_root());
        let unpacked = archive.unpack(&self.directory).map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn Error), |one| (*one).source());
            io::Error::other(format!("{error}: {}", causes.last().unwrap_or(&error)))
        });
        // The sender would wait for ever if the rest of the tar were left unread.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        unpacked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_looked_for_on_the_nearest_path_that_is_set() {
        let first_candidate = |name: &str, of_workload: Option<&str>, of_image| {
            let search_path = of_workload.map(String::from);
            let question = FindProgram { name: name.into(), search_path, workdir: "work".into() };
            question.candidates(of_image).remove(0)
        };
        assert_eq!(first_candidate("a", Some("/own"), Some("/image")), Path::new("/own/a"));
        assert_eq!(first_candidate("a", None, Some("/image")), Path::new("/image/a"));
        assert_eq!(first_candidate("a", None, None), Path::new("/usr/local/sbin/a"));
        assert_eq!(first_candidate("bin/a", Some("/own"), None), Path::new("/work/bin/a"));
    }
}
