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
/// A file that the kubelet mounts from the node's own disk.
pub const ON_THE_NODE: &str = "/etc/hosts";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum View {
    /// The layer's own directory, from outside.
    #[default]
    Upper,
    /// `mounts` are the devices and inodes of what is mounted in it.
    Merged { born: Moment, mounts: Vec<(u64, u64)> },
    /// gVisor keeps the layer in a filesystem of its own, which tells how much of it is used.
    Gvisor,
}

impl View {
    /// Of the container whose root is `root`.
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
        let kind = mounts.iter().rfind(|mount| mount.mount_point == root).map(|m| &*m.fs_type);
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

    /// The same reader's view of a directory that is all its own, such as an emptyDir.
    pub(super) fn of_a_volume(&self) -> &Self {
        if *self == Self::Gvisor { self } else { &Self::Upper }
    }

    pub(super) fn hides(&self, stat: &Stat) -> bool {
        let Self::Merged { born, mounts } = self else { return false };
        Moment::of_last_change(stat) < *born || mounts.contains(&identity(stat))
    }

    /// gVisor works a file's blocks out from its length, in sectors.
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

    /// Where something else hides a part of the image.
    pub fn mount_points() -> io::Result<Vec<PathBuf>> {
        let points = mounts()?.into_iter().map(|mount| mount.mount_point);
        Ok(points.filter(|point| point.parent().is_some()).collect())
    }
}

pub(super) fn identity(stat: &Stat) -> (u64, u64) {
    // The device's type is signed on some systems.
    (u64::try_from(i128::from(stat.st_dev)).unwrap_or(0), stat.st_ino)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_is_set_back_past_the_roots_birth_fails_the_reading() {
        let earlier = Moment::now();
        std::thread::sleep(std::time::Duration::from_millis(2));
        let view = View::Merged { born: Moment::now(), mounts: Vec::new() };
        assert!(view.require_a_steady_clock(Moment::now()).is_ok());
        assert!(view.require_a_steady_clock(earlier).is_err());
    }
}
