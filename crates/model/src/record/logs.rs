//! The record of a container's log, from which its size under another rotation can be worked out.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use units::{Bytes, Span};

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
