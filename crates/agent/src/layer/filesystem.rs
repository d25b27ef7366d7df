//! Finds the features of the filesystem under a layer that change the layer's size: compression,
//! and overlay's metacopy, which copies only a file's metadata when only that is changed.

use std::fs;
use std::path::Path;

use procfs_core::process::MountInfo;
use serde::{Deserialize, Serialize};

const METACOPY_DEFAULT: &str = "/sys/module/overlay/parameters/metacopy";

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
        let above = parse(mountinfo).filter(|mount| layer.starts_with(&mount.mount_point));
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
pub fn mounts() -> std::io::Result<Vec<MountInfo>> {
    Ok(parse(&String::from_utf8_lossy(&fs::read("/proc/self/mountinfo")?)).collect())
}

fn parse(mountinfo: &str) -> impl Iterator<Item = MountInfo> {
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
