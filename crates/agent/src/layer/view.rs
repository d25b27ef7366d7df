//! How a reader sees the writable layer.
//!
//! Inside a container there is only the merged root. But overlay copies up every parent of what it
//! writes, and nothing in the layer is older than the root itself. So a walk that stays off other
//! mounts, and skips whatever has not changed since the root was made, visits just the layer.
//! It cannot tell copy-up from new files, and under metacopy a `chmod` counts as a whole copy.

use std::path::{Path, PathBuf};
use std::{fs, io};

use procfs_core::process::MountInfo;
use rustix::fs::{CWD, Stat, lstat, statvfs};
use serde::{Deserialize, Serialize};

use super::moment::{Moment, birth};
use super::walk::allocated;

const BLOCK: u64 = 4096;
/// A file that the kubelet mounts into every container from the node's own disk, so that `statvfs`
/// on it describes that disk.
pub const ON_THE_NODE: &str = "/etc/hosts";

const METACOPY_DEFAULT: &str = "/sys/module/overlay/parameters/metacopy";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum View {
    /// The reader is outside the container, and sees the layer's own directory.
    #[default]
    Upper,
    /// The reader is inside the container, and sees the layer merged with the image. `born` is when
    /// the root was made, and `mounts` are the device and inode numbers of what is mounted in it.
    Merged { born: Moment, mounts: Vec<(u64, u64)> },
    /// The reader is inside gVisor, which keeps the layer in a filesystem of its own. That
    /// filesystem's used space is the layer's size.
    Gvisor,
}

impl View {
    /// Returns the view from inside the container whose root is `root`, or why its layer cannot be
    /// read from there.
    pub fn inside(root: &Path) -> io::Result<Self> {
        let kernel = fs::read_to_string("/proc/version").unwrap_or_default();
        // Older releases of gVisor claim to be a kernel that was built at this time.
        if kernel.contains("gvisor") || kernel.contains("Sun Jan 10 15:06:54 PST 2016") {
            if statvfs(root)?.f_blocks == statvfs(ON_THE_NODE)?.f_blocks {
                return Err(io::Error::other("gVisor runs here with no overlay of its own"));
            }
            return Ok(Self::Gvisor);
        }
        let mounts = mounts()?;
        let root_mount = mounts.iter().rfind(|mount| mount.mount_point == root);
        let kind = root_mount.map(|mount| mount.fs_type.as_str());
        if kind != Some("overlay") {
            let kind = kind.unwrap_or("no mount");
            return Err(io::Error::other(format!("its root is {kind}, and not an overlay")));
        }
        let born = birth(CWD, root, &lstat(root)?)
            .ok_or(io::Error::other("the node's filesystem keeps no birth times"))?;
        let others = mounts.iter().filter(|mount| mount.mount_point != root);
        let others = others.filter_map(|mount| lstat(&mount.mount_point).ok());
        Ok(Self::Merged { born, mounts: others.map(|stat| identity(&stat)).collect() })
    }

    /// Returns how the same reader sees a volume such as an emptyDir, which has no image beneath
    /// it.
    pub(super) fn of_a_volume(&self) -> &Self {
        if *self == Self::Gvisor { self } else { &Self::Upper }
    }

    /// Returns whether an entry is no part of the layer, because it is the image's or is a mount.
    pub(super) fn hides(&self, stat: &Stat) -> bool {
        let Self::Merged { born, mounts } = self else { return false };
        Moment::of_last_change(stat) < *born || mounts.contains(&identity(stat))
    }

    /// Returns the disk space that a file takes. gVisor works that out from the file's length in
    /// sectors, so there it is rounded up to whole blocks.
    pub(super) fn allocated(&self, stat: &Stat) -> u64 {
        allocated(stat).next_multiple_of(if *self == Self::Gvisor { BLOCK } else { 1 })
    }

    pub(super) fn require_a_steady_clock(&self, now: Moment) -> io::Result<()> {
        match self {
            Self::Merged { born, .. } if now < *born => Err(io::Error::other(
                "the node's clock was set back, so new files would pass for the image's",
            )),
            _ => Ok(()),
        }
    }

    /// Returns the paths below the root at which a mount hides a part of the image.
    pub fn mount_points() -> io::Result<Vec<PathBuf>> {
        let points = mounts()?.into_iter().map(|mount| mount.mount_point);
        Ok(points.filter(|point| point.parent().is_some()).collect())
    }
}

/// Returns the device and inode numbers, which together identify a file.
pub fn identity(stat: &Stat) -> (u64, u64) {
    // The device's type is signed on some systems.
    (u64::try_from(i128::from(stat.st_dev)).unwrap_or(0), stat.st_ino)
}

/// The features of the filesystem under a layer that change the layer's size: compression, and
/// overlay's metacopy, which copies only a file's metadata when only that is changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Filesystem {
    /// The filesystem's type, if it may compress files and so count fewer blocks than were written.
    pub compressing: Option<String>,
    /// Whether the kernel turns metacopy on for an overlay mount whose options do not mention it.
    pub has_metacopy_by_default: bool,
}

impl Filesystem {
    pub fn under(layer: &Path) -> Self {
        let text = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        let layer = layer.canonicalize().unwrap_or_else(|_| layer.to_owned());
        Self::from_texts(&layer, &text("/proc/self/mountinfo"), &text(METACOPY_DEFAULT))
    }

    /// Describes the filesystem under `layer`, given the text of the reader's mount table and the
    /// text of the kernel's default setting for metacopy.
    pub fn from_texts(layer: &Path, mountinfo: &str, metacopy: &str) -> Self {
        let above = parse_mounts(mountinfo).filter(|mount| layer.starts_with(&mount.mount_point));
        let nearest = above.max_by_key(|mount| mount.mount_point.as_os_str().len());
        let compressing = nearest.filter(|mount| {
            Self::type_may_compress(&mount.fs_type)
                || mount.super_options.keys().any(|option| option.starts_with("compress"))
        });
        Self {
            compressing: compressing.map(|mount| mount.fs_type),
            has_metacopy_by_default: metacopy.trim() == "Y",
        }
    }

    /// Returns whether a filesystem of this type can be told to compress a dataset or a directory,
    /// which no mount option would show.
    pub fn type_may_compress(name: &str) -> bool {
        matches!(name, "zfs" | "btrfs" | "bcachefs")
    }
}

/// Returns the mounts that this process sees.
pub fn mounts() -> io::Result<Vec<MountInfo>> {
    Ok(parse_mounts(&String::from_utf8_lossy(&fs::read("/proc/self/mountinfo")?)).collect())
}

fn parse_mounts(mountinfo: &str) -> impl Iterator<Item = MountInfo> {
    let mounts = mountinfo.lines().filter_map(|line| MountInfo::from_line(line).ok());
    mounts.map(|mount| MountInfo {
        mount_point: mount.mount_point.to_string_lossy().replace("\\040", " ").into(),
        ..mount
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_is_set_back_past_the_roots_birth_fails_the_reading() {
        let born = Moment::now();
        let earlier = born.less_a_second();
        let view = View::Merged { born, mounts: Vec::new() };
        assert!(view.require_a_steady_clock(born).is_ok());
        assert!(view.require_a_steady_clock(earlier).is_err());
    }

    #[test]
    fn the_nearest_mount_decides() {
        let table = "1 0 8:1 / / rw - ext4 /dev/a rw\n\
                     2 1 0:9 / /my\\040pool rw - zfs pool rw\n\
                     3 2 8:2 / /my\\040pool/plain rw - xfs /dev/b rw\n\
                     4 1 8:3 / /flash rw - f2fs /dev/c rw,compress_algorithm=lz4\n";
        let under = |path| Filesystem::from_texts(Path::new(path), table, "N\n").compressing;
        let found = ["/var", "/my pool/a", "/my pool/plain/a", "/flash"].map(under);
        assert_eq!(found, [None, Some("zfs".into()), None, Some("f2fs".into())]);
    }
}
