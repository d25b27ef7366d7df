//! A container's logs, as a meter reports them.

use crate::units::Bytes;

#[derive(Clone, Copy, Debug, Default)]
pub struct Logs {
    /// What rotation has left of them.
    pub on_disk: Bytes,
    /// Since the start.
    pub written: Written,
}

/// An amount of log.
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

    /// What `plain` bytes come to, if they compress as these do.
    pub fn scaled_to(self, plain: u64) -> Self {
        let gzipped =
            (u128::from(plain) * u128::from(self.gzipped)).div_ceil(self.plain.max(1).into());
        Self { plain, gzipped: gzipped.try_into().unwrap_or(u64::MAX) }
    }
}
