//! Exact decimal factors: the safety margin on a request, and a kubelet's eviction threshold.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::decimal::Decimal;
use super::{Bytes, Overflow};

const MILLION: u32 = 1_000_000;

/// Parses `text` as a decimal and multiplies it by `10^power`. Returns `None` unless the product is
/// a whole number that fits in a `u32`.
fn parse_scaled(text: &str, power: i32) -> Option<u32> {
    let (number, rest) = Decimal::split(text.trim())?;
    let shifted = number.shifted(power);
    if !rest.is_empty() || !shifted.is_whole() {
        return None;
    }
    shifted.times(1)?.try_into().ok()
}

/// Multiplies `size` by a fraction, and rounds the result up.
fn scale_up(size: Bytes, numerator: u32, denominator: u32) -> Result<Bytes, Overflow> {
    let scaled = (u128::from(size.0) * u128::from(numerator)).div_ceil(denominator.into());
    scaled.try_into().map(Bytes).map_err(|_| Overflow)
}

/// A factor from 1 to 1000, held in millionths so that 1.1 is exactly 1.1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Margin(u32);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not a margin: write a number from 1 to 1000 with at most 6 decimals")]
pub struct ParseMarginError(String);

impl Margin {
    pub const DOUBLE: Self = Self(2 * MILLION);

    pub fn apply(self, size: Bytes) -> Result<Bytes, Overflow> {
        scale_up(size, self.0, MILLION)
    }
}

impl FromStr for Margin {
    type Err = ParseMarginError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_scaled(text, 6)
            .filter(|millionths| (MILLION..=1000 * MILLION).contains(millionths))
            .map(Self)
            .ok_or_else(|| ParseMarginError(text.to_owned()))
    }
}

impl TryFrom<f64> for Margin {
    type Error = ParseMarginError;

    /// Converts by way of text. A float prints as the shortest decimal that reads back the same,
    /// which is the one that the user typed.
    fn try_from(number: f64) -> Result<Self, Self::Error> {
        number.to_string().parse()
    }
}

impl From<Margin> for f64 {
    fn from(margin: Margin) -> Self {
        f64::from(margin.0) / f64::from(MILLION)
    }
}

impl fmt::Display for Margin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f64::from(*self).fmt(f)
    }
}

/// A share of a disk below 100%, held in millionths.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Percent(u32);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not a percentage below 100: write it as 10% or 12.5%")]
pub struct ParsePercentError(String);

impl Percent {
    pub const TEN: Self = Self(MILLION / 10);
    pub const FIFTEEN: Self = Self(MILLION * 15 / 100);

    /// Returns what is left of `size` once this share is taken away.
    pub fn rest_of(self, size: Bytes) -> Result<Bytes, Overflow> {
        Ok(size.above(scale_up(size, self.0, MILLION)?))
    }

    /// Returns the size of which `rest` is left once this share is taken away.
    pub fn whole_that_leaves(self, rest: Bytes) -> Result<Bytes, Overflow> {
        scale_up(rest, MILLION, MILLION - self.0)
    }
}

impl TryFrom<String> for Percent {
    type Error = ParsePercentError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let millionths = text.trim().strip_suffix('%').and_then(|number| parse_scaled(number, 4));
        millionths.filter(|share| *share < MILLION).map(Self).ok_or(ParsePercentError(text))
    }
}

impl From<Percent> for String {
    fn from(percent: Percent) -> Self {
        percent.to_string()
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", f64::from(self.0) / 10_000.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_margin_applies_exactly() {
        // In floats, 1.1 x 50Gi is a hair over 55Gi, and would round up to 56Gi.
        assert_eq!(Margin::try_from(1.1).unwrap().apply(Bytes(50 << 30)), Ok(Bytes(55 << 30)));
        assert_eq!(Margin::DOUBLE.apply(Bytes(u64::MAX)), Err(Overflow));
        for refused in [0.99, -2.0, 1.000_000_1, f64::NAN, f64::INFINITY] {
            assert!(Margin::try_from(refused).is_err(), "{refused}");
        }
    }

    #[test]
    fn a_percentage_needs_its_sign() {
        let parse = |text: &str| Percent::try_from(text.to_owned());
        assert_eq!(parse("12.5 %").unwrap().rest_of(Bytes(1000)), Ok(Bytes(875)));
        assert!(parse("10").is_err() && parse("100%").is_err());
    }
}
