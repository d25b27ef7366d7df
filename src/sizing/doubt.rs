//! A doubt is a warning that means "this figure may be too low".

use std::fmt;
use std::str::FromStr;

use super::Warning;

/// The kind of one, as `--accept` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Doubt(&'static str);

#[derive(Debug, thiserror::Error)]
#[error("the kinds of doubt are {}", Doubt::KINDS.join(", "))]
pub struct ParseDoubtError;

impl Doubt {
    pub const SIZED_ON_SIZE_RW: Self = Self("sized_on_size_rw");
    const GVISOR: Self = Self("gvisor");
    pub const KINDS: &[&str] = &[
        Self::SIZED_ON_SIZE_RW.0,
        Self::GVISOR.0,
        "compressed_filesystem",
        "kubelet_differs",
        "long_gap",
        "metacopy",
        "oom_unwatched",
        "other_image",
        "outlived_step",
        "still_growing",
        "storage_driver",
        "unwatched_start",
        "unwatched_volume",
        "wrote_to_volume",
    ];

    /// The figure may be wrong by any amount, and not only have missed something.
    pub fn voids_the_figure(self) -> bool {
        matches!(self, Self::SIZED_ON_SIZE_RW | Self::GVISOR)
    }
}

impl Warning {
    pub fn doubt(&self) -> Option<Doubt> {
        match self {
            Self::StillGrowing { has_tail: true, .. } => None,
            // These two compress, and so count fewer blocks than a node would.
            Self::UnlikeDriver { driver } if !matches!(driver.as_str(), "zfs" | "btrfs") => None,
            _ => self.kind().parse().ok(),
        }
    }
}

impl FromStr for Doubt {
    type Err = ParseDoubtError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let kind = text.replace('-', "_");
        Self::KINDS.iter().find(|known| **known == kind).map(|k| Self(k)).ok_or(ParseDoubtError)
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
