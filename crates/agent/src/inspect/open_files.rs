//! Finds files that were removed but are still open.
//!
//! No walk can see such a file, and the kubelet does not charge it, but it fills the node's disk.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use units::Bytes;

use super::process_ids;
use crate::Question;
use crate::pod::become_user;

/// The numbers by which `statfs` names tmpfs, hugetlbfs and FUSE.
const TMPFS: u32 = 0x0102_1994;
const HUGETLBFS: u32 = 0x9584_58f6;
const FUSE: u32 = 0x6573_5546;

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

/// Asks how much disk the container's processes hold in removed files.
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
