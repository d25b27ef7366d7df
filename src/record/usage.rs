//! Measured figures: over a stretch of steps, over time, and by directory.

use serde::{Deserialize, Serialize};

use crate::units::{Bytes, Growth, Span};

/// The two ways to count a layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    /// What the kubelet charges: allocated blocks, logs and emptyDirs.
    #[default]
    OnDisk,
    /// What `docker ps -s` shows.
    SizeRw,
}

impl Figure {
    pub fn label(self) -> &'static str {
        match self {
            Self::OnDisk => "on disk",
            Self::SizeRw => "SizeRw",
        }
    }
}

/// One value for each figure, where that figure was measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Both<T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_rw: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_disk: Option<T>,
}

impl<T> Both<T> {
    pub fn from_fn(value: impl Fn(Figure) -> Option<T>) -> Self {
        Self { size_rw: value(Figure::SizeRw), on_disk: value(Figure::OnDisk) }
    }

    pub fn get(&self, figure: Figure) -> Option<&T> {
        match figure {
            Figure::OnDisk => self.on_disk.as_ref(),
            Figure::SizeRw => self.size_rw.as_ref(),
        }
    }
}

impl<T> Default for Both<T> {
    fn default() -> Self {
        Self::from_fn(|_| None)
    }
}

/// One figure over one step, or over all the ordinary steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub peak: Bytes,
    pub peak_at_ms: Span,
    pub r#final: Bytes,
    /// The final figure less the one at the start.
    pub growth: Growth,
}

/// How one figure was sampled through the whole run, tails included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    pub readings: u64,
    pub lost: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_loss: Option<String>,
    pub longest_gap_ms: Span,
    /// Why a large layer was walked for a time, and its changes were not followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fell_back_to_walking: Option<String>,
    /// Thinned, keeping the highest and lowest reading of each stretch.
    pub series: Vec<Point>,
}

/// Milliseconds since the first reading, and the size then.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point(pub Span, pub Bytes);

/// Where the bytes of one reading were.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    /// The writable layer alone.
    pub layer: Bytes,
    pub empty_dirs: Bytes,
    pub logs: Bytes,
    /// The service's `files`, which stand for ConfigMaps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Bytes>,
    /// The part of the layer that is image files; absent where the image could not be seen.
    pub copied_up: Option<Bytes>,
    pub inodes: u64,
    /// Largest first. A directory's size includes those listed below it.
    pub directories: Vec<Directory>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Directory {
    pub path: String,
    pub bytes: Bytes,
    pub copied_up: Option<Bytes>,
}
