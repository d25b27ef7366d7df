//! How a reader sees the writable layer.
//!
//! Inside a container there is only the merged root. But overlay copies up every parent of what it
//! writes, and nothing in the layer is older than the root itself. So a walk that stays off other
//! mounts, and skips whatever has not changed since the root was made, visits just the layer.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{CWD, Stat, lstat, statvfs};
use serde::{Deserialize, Serialize};

use super::filesystem::mounts;
use super::moment::{Moment, birth};
use super::walk::allocated;

const BLOCK: u64 = 4096;
/// A file that the kubelet mounts into every container from the node's own disk, so that `statvfs`
/// on it describes that disk.
pub const ON_THE_NODE: &str = "/etc/hosts";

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
pub(super) fn identity(stat: &Stat) -> (u64, u64) {
    // The device's type is signed on some systems.
    (u64::try_from(i128::from(stat.st_dev)).unwrap_or(0), stat.st_ino)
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
}
