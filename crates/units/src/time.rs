//! Lengths of time, and rates of growth.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Bytes, Overflow};

/// The number of milliseconds in an hour.
const HOUR: u128 = 3_600_000;

/// A length of time, in whole milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Span(pub u64);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not a time from 1ms to 7 days: write it as 90s, 10m or 1h 30m")]
pub struct ParseSpanError(String);

/// The time for which a pod lives, over which its growth is projected. layersize never waits that
/// long, so it may be up to a year where other times end at a week.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Life(pub Span);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not a time from 1ms to a year: write it as 12h, 7d or 1y")]
pub struct ParseLifeError(String);

impl Span {
    pub const WEEK: Self = Self::seconds(7 * 86_400);
    pub const YEAR: Self = Self::seconds(366 * 86_400);

    fn parse(text: &str, longest: Self) -> Option<Self> {
        let span = humantime::parse_duration(text.trim()).ok().map(Self::from);
        span.filter(|span| (Self(1)..=longest).contains(span))
    }

    pub const fn seconds(count: u64) -> Self {
        Self(count * 1000)
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0)
    }

    pub fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0))
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl FromStr for Span {
    type Err = ParseSpanError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The upper bound also catches `10M`, which humantime reads as months.
        Self::parse(text, Self::WEEK).ok_or_else(|| ParseSpanError(text.to_owned()))
    }
}

impl FromStr for Life {
    type Err = ParseLifeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Span::parse(text, Span::YEAR).map(Self).ok_or_else(|| ParseLifeError(text.to_owned()))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SECOND: u64 = 1000;
        const MINUTE: u64 = 60 * SECOND;
        const HOUR: u64 = 60 * MINUTE;
        const DAY: u64 = 24 * HOUR;

        let Self(milliseconds) = *self;
        if milliseconds < SECOND {
            write!(f, "{milliseconds} ms")
        } else if milliseconds < MINUTE {
            let seconds = milliseconds / SECOND;
            match milliseconds % SECOND / 100 {
                0 => write!(f, "{seconds} s"),
                tenths => write!(f, "{seconds}.{tenths} s"),
            }
        } else if milliseconds < 2 * HOUR {
            let minutes = milliseconds / MINUTE;
            match milliseconds % MINUTE / SECOND {
                0 => write!(f, "{minutes} min"),
                seconds => write!(f, "{minutes} min {seconds} s"),
            }
        } else if milliseconds < 2 * DAY {
            let hours = milliseconds / HOUR;
            match milliseconds % HOUR / MINUTE {
                0 => write!(f, "{hours} h"),
                minutes => write!(f, "{hours} h {minutes} min"),
            }
        } else {
            write!(f, "{} days", milliseconds / DAY)
        }
    }
}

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
