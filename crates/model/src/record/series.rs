//! Sizes over time: readings, their summaries, the growth of a step, and the history of a log.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use units::{Bytes, Growth, Rate, Span};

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trend {
    /// The service that ran the step. It may be another service in the same pod as the one that
    /// grew.
    pub service: String,
    pub step: String,
    /// The rate at which the layer and the emptyDirs grew. It is `None` if they grew too unevenly
    /// to have a rate.
    pub files_per_hour: Option<Rate>,
    /// The rate at which they gained inodes. It is absent unless that was steady.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inodes_per_hour: Option<u64>,
    pub logs_per_hour: Rate,
    /// How much more the logs can grow at `logs_per_hour` before rotation stops their growth.
    pub log_room: Bytes,
    /// The directory that grew most.
    pub directory: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty_dirs: Vec<EmptyDirRate>,
    /// Whether the growth may continue after the step. It is false where the work is known to end,
    /// as a build's or a Job's does.
    pub may_go_on: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EmptyDirRate {
    pub path: String,
    pub per_hour: Rate,
}

/// How a `growth_of` entry extends growth over a pod's life: the step whose rate of growth is
/// taken, and for how long it is taken to go on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    pub service: String,
    pub step: String,
    pub over_ms: Span,
}

/// A kubelet's `containerLogMaxSize` and `containerLogMaxFiles`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogRotation {
    pub max_size: Bytes,
    pub max_files: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogRecord {
    /// The kubelet's rotation settings that the service's recorded sizes assume.
    pub rotation: LogRotation,
    /// The rotation of the kubelet that ran the service, if it could be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of_kubelet: Option<LogRotation>,
    /// How the log grew, up to the first restart that the measurement caused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<LogPoint>,
}

/// The state of a container's log at one time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogPoint {
    pub at_ms: Span,
    #[serde(flatten)]
    pub written: Written,
    /// The most that the layer and the emptyDirs held since the point before.
    pub beside: Bytes,
}

/// An amount of log, in bytes: as plain text, and once it is gzipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Written {
    pub plain: u64,
    pub gzipped: u64,
}

impl Default for LogRotation {
    fn default() -> Self {
        Self { max_size: Bytes::mib(10), max_files: 5 }
    }
}

impl LogRotation {
    pub const SIZES: RangeInclusive<Bytes> = Bytes::MIB..=Bytes::mib(100 << 10);
    pub const FILE_COUNTS: RangeInclusive<u32> = 2..=1000;

    pub fn is_within_limits(&self) -> bool {
        Self::SIZES.contains(&self.max_size) && Self::FILE_COUNTS.contains(&self.max_files)
    }
}

impl Written {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            plain: self.plain.saturating_sub(earlier.plain),
            gzipped: self.gzipped.saturating_sub(earlier.gzipped),
        }
    }

    /// Returns the sizes of `plain` bytes of log that compress as well as this log does.
    pub fn scaled_to(self, plain: u64) -> Self {
        let gzipped =
            (u128::from(plain) * u128::from(self.gzipped)).div_ceil(self.plain.max(1).into());
        Self { plain, gzipped: gzipped.try_into().unwrap_or(u64::MAX) }
    }
}
