//! A length of time, as people type it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Whole milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Span(pub u64);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not a time from 1ms to 7 days: write it as 90s, 10m or 1h 30m")]
pub struct ParseSpanError(String);

/// How long a pod lives. Nothing waits for it, so it may be longer than other times.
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
        let seconds = self.0 / 1000;
        match self.0 {
            ..1000 => write!(f, "{} ms", self.0),
            1000..60_000 if self.0 % 1000 < 100 => write!(f, "{seconds} s"),
            1000..60_000 => write!(f, "{seconds}.{} s", self.0 % 1000 / 100),
            172_800_000.. => write!(f, "{} days", seconds / 86_400),
            7_200_000.. if seconds % 3600 < 60 => write!(f, "{} h", seconds / 3600),
            7_200_000.. => write!(f, "{} h {} min", seconds / 3600, seconds % 3600 / 60),
            _ if seconds.is_multiple_of(60) => write!(f, "{} min", seconds / 60),
            _ => write!(f, "{} min {} s", seconds / 60, seconds % 60),
        }
    }
}
