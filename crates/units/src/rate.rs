//! The rate at which a container's use of storage grows.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Bytes, Overflow, Span};

/// The number of milliseconds in an hour.
const HOUR: u128 = 3_600_000;

/// A rate of growth, in bytes per hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Rate(u64);

impl Rate {
    pub const ZERO: Self = Self(0);

    pub fn of(growth: Bytes, time: Span) -> Self {
        let per_hour = u128::from(growth.0) * HOUR / u128::from(time.0.max(1));
        Self(per_hour.try_into().unwrap_or(u64::MAX))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// Returns how many bytes are added in `time` at this rate.
    pub fn over(self, time: Span) -> Result<Bytes, Overflow> {
        let bytes = (u128::from(self.0) * u128::from(time.0)).div_ceil(HOUR);
        bytes.try_into().map(Bytes).map_err(|_| Overflow)
    }

    /// Returns how long it takes to add `growth` at this rate, or `None` if that never happens.
    pub fn time_for(self, growth: Bytes) -> Option<Span> {
        let milliseconds = (u128::from(growth.0) * HOUR).checked_div(self.0.into())?;
        milliseconds.try_into().map(Span).ok()
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} an hour", Bytes(self.0))
    }
}
