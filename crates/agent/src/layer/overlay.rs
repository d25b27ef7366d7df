//! Reads where a container's layer and its image are from its mount table.

use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlay {
    pub upper: String,
    /// The directories of the image's layers, topmost first.
    pub lower: Vec<String>,
    /// Whether the mount has overlay's metacopy on. The kernel lists that option only where it
    /// differs from the default.
    pub metacopy: Option<bool>,
}

impl Overlay {
    /// Finds the overlay at the root of a mount table. Returns `None` if the table is not that
    /// container's, or if its root is not an overlay.
    pub fn of_container(mountinfo: &str, container_id: &str) -> Option<Self> {
        // Docker mounts /etc/hostname from a directory named by the id. Without this check, a
        // remote engine's pid could lead to some local container's layer.
        if !mountinfo.contains(container_id) {
            return None;
        }
        Self::at_the_root(mountinfo)
    }

    pub fn at_the_root(mountinfo: &str) -> Option<Self> {
        Self::of_mount(mountinfo.lines().rfind(|line| line.split(' ').nth(4) == Some("/"))?)
    }

    /// Reads one line of a mount table.
    pub(crate) fn of_mount(line: &str) -> Option<Self> {
        let (_, source_and_options) = line.split_once(" - overlay ")?;
        let options = source_and_options.split(' ').nth(1)?;
        let values = |key| options.split(',').filter_map(move |option| option.strip_prefix(key));
        let upper = unescape(values("upperdir=").next()?);
        // containerd shortens a long list by making it relative to its snapshots directory.
        let base = Path::new(&upper).ancestors().nth(2)?;
        let lower =
            values("lowerdir=").chain(values("lowerdir+=")).flat_map(|list| list.split(':'));
        let lower = lower.map(|dir| base.join(unescape(dir)).display().to_string()).collect();
        Some(Self { upper, lower, metacopy: values("metacopy=").next().map(|value| value == "on") })
    }
}

/// Restores the characters that the kernel writes as octal escapes in a mount table.
pub(crate) fn unescape(text: &str) -> String {
    [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\054", ","), ("\\134", "\\")]
        .iter()
        .fold(text.to_owned(), |text, (octal, plain)| text.replace(octal, plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_only_the_named_containers_root() {
        let table = "9 5 0:4 / / rw - overlay overlay rw,lowerdir=2/fs:/x/1/fs,upperdir=/my\\040s/3/fs,workdir=/w,metacopy=on\n\
                     10 9 8:1 /containers/abc123/hostname /etc/hostname rw - ext4 /dev/sda rw\n";
        let lower = vec!["/my s/2/fs".into(), "/x/1/fs".into()];
        assert_eq!(
            Overlay::of_container(table, "abc123"),
            Some(Overlay { upper: "/my s/3/fs".into(), lower, metacopy: Some(true) })
        );
        assert_eq!(Overlay::of_container(table, "def456"), None);
    }
}
