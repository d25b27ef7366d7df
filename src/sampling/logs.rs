//! The sizes of a container's logs, as a meter reports them.

use crate::units::Bytes;

#[derive(Clone, Copy, Debug, Default)]
pub struct Logs {
    /// The disk space that the logs take after the kubelet's rotation.
    pub on_disk: Bytes,
    /// All the log that the container has written since it started, including what was rotated
    /// away.
    pub written: Written,
}

/// An amount of log, in bytes: as plain text, and once it is gzipped.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Written {
    pub plain: u64,
    pub gzipped: u64,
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
