//! The types that hold measured sizes: summed up over steps, as a series over time, and by
//! directory.

use serde::{Deserialize, Serialize};
use units::{Bytes, Growth, Span};

/// The two ways to count a layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    /// The size that the kubelet charges: allocated blocks, logs and emptyDirs.
    #[default]
    OnDisk,
    /// The size that `docker ps -s` shows.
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

/// One value for each way of counting a layer. A value is `None` if it was not measured that way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PerFigure<T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_rw: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_disk: Option<T>,
}

impl<T> PerFigure<T> {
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

impl<T> Default for PerFigure<T> {
    fn default() -> Self {
        Self::from_fn(|_| None)
    }
}

/// A summary of a size over one step, or over all the steps of a service's ordinary work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub peak: Bytes,
    pub peak_at_ms: Span,
    pub r#final: Bytes,
    /// The final size minus the size at the start.
    pub growth: Growth,
}

/// The record of how one size (on disk, or SizeRw) was sampled through the whole run, rare extra
/// work included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    pub readings: u64,
    pub lost: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_loss: Option<String>,
    pub longest_gap_ms: Span,
    /// The reason why a large layer had to be walked whole for a time, instead of being kept up to
    /// date from its change events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fell_back_to_walking: Option<String>,
    /// The readings over time. They are thinned out, keeping the highest and the lowest of each
    /// interval.
    pub series: Vec<Point>,
}

/// One reading in a series: the time since the first reading, and the size at that time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point(pub Span, pub Bytes);

/// A breakdown of one reading by where its bytes were.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    /// The size of the writable layer, without emptyDirs or logs.
    pub layer: Bytes,
    pub empty_dirs: Bytes,
    pub logs: Bytes,
    /// The size of the service's `files`, which stand for ConfigMaps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Bytes>,
    /// The part of the layer that is copies of image files, which overlayfs makes when one is
    /// changed. It is absent if the image could not be read.
    pub copied_up: Option<Bytes>,
    pub inodes: u64,
    /// The largest directories, largest first. A directory's size includes any of its
    /// subdirectories that are listed too.
    pub directories: Vec<Directory>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Directory {
    pub path: String,
    pub bytes: Bytes,
    pub copied_up: Option<Bytes>,
}
