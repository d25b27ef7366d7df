//! A whole number of bytes, in the grammar that people type and in Kubernetes' stricter one.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::decimal::{Decimal, scale};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Bytes(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the sizes are too large: the arithmetic overflows 16 EiB")]
pub struct Overflow;

impl Bytes {
    pub const ZERO: Self = Self(0);
    pub const KIB: Self = Self(1 << 10);
    pub const MIB: Self = Self(1 << 20);
    pub const GIB: Self = Self(1 << 30);

    pub const fn mib(count: u32) -> Self {
        Self((count as u64) << 20)
    }

    pub fn plus(self, other: Self) -> Result<Self, Overflow> {
        self.0.checked_add(other.0).map(Self).ok_or(Overflow)
    }

    pub fn times(self, count: u64) -> Result<Self, Overflow> {
        self.0.checked_mul(count).map(Self).ok_or(Overflow)
    }

    /// Returns how much larger this size is than `other`, or zero if it is not larger.
    pub fn above(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn round_up_to(self, step: Self) -> Result<Self, Overflow> {
        self.0.checked_next_multiple_of(step.0).map(Self).ok_or(Overflow)
    }

    pub fn total(sizes: impl IntoIterator<Item = Self>) -> Result<Self, Overflow> {
        sizes.into_iter().try_fold(Self::ZERO, Self::plus)
    }

    /// Adds up sizes, stopping at the largest `u64`. That suits readings of a running container,
    /// since the cap on its size ends the run long before then.
    pub fn saturating_total(sizes: impl IntoIterator<Item = Self>) -> Self {
        Self::total(sizes).unwrap_or(Self(u64::MAX))
    }

    pub fn growth_since(self, earlier: Self) -> Growth {
        Growth(i128::from(self.0) - i128::from(earlier.0))
    }

    /// Formats the size in binary units, as requests are written. In decimal units, a size of 394
    /// MB would seem to have been rounded down to a request of 384Mi.
    pub fn in_binary_units(self) -> String {
        humansize::format_size(self.0, humansize::BINARY)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&humansize::format_size(self.0, humansize::DECIMAL))
    }
}

/// A signed difference of two sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Growth(pub i128);

impl fmt::Display for Growth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = match self.0 {
            ..0 => "-",
            0 => "",
            1.. => "+",
        };
        write!(f, "{sign}{}", Bytes(self.0.unsigned_abs().try_into().unwrap_or(u64::MAX)))
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseBytesError {
    #[error("`{0}` is not a size: write a number and a unit, such as 20Gi, 7GB or 1.5G")]
    Malformed(String),
    #[error("`{input}` is ambiguous: did you mean {likely}?")]
    Ambiguous { input: String, likely: String },
    #[error("`{0}` is too large: sizes end at 16 EiB")]
    TooLarge(String),
}

impl FromStr for Bytes {
    type Err = ParseBytesError;

    fn from_str(input: &str) -> Result<Self, Self::Err> {
        let text = input.trim();
        let malformed = || ParseBytesError::Malformed(input.to_owned());
        let ambiguous = |likely| ParseBytesError::Ambiguous { input: input.to_owned(), likely };
        if text.contains(',') {
            return Err(likely_without_commas(text).map_or_else(malformed, ambiguous));
        }
        let (number, rest) = Decimal::split(text).ok_or_else(malformed)?;
        let digits = &text[..text.len() - rest.len()];
        let unit = rest.trim_start();
        // Docker reads `400m` as MiB and `2g` as GiB; to Kubernetes the first is 0.4 bytes.
        if matches!(unit, "m" | "g" | "t") {
            let prefix = unit.to_uppercase();
            return Err(ambiguous(format!("{digits}{prefix}i or {digits}{prefix}B")));
        }
        let unit_bytes = unit_bytes(unit).ok_or_else(malformed)?;
        let bytes =
            number.times(unit_bytes).ok_or_else(|| ParseBytesError::TooLarge(input.to_owned()))?;
        // A small or fractional number with no unit was probably not meant as bytes.
        let is_unlikely_as_bytes = (1..1000).contains(&bytes) || !number.is_whole();
        if unit.is_empty() && is_unlikely_as_bytes {
            return Err(ambiguous(format!("{digits}Gi, {digits}Mi or {digits}B")));
        }
        Ok(Self(bytes))
    }
}

fn unit_bytes(unit: &str) -> Option<u64> {
    let unit = unit.to_ascii_uppercase();
    match unit.strip_suffix('B').unwrap_or(&unit).as_bytes() {
        [] => Some(1),
        [prefix] => scale(char::from(*prefix), 1000),
        [prefix, b'I'] => scale(char::from(*prefix), 1024),
        _ => None,
    }
}

/// Suggests what a size with commas may mean. A comma is a decimal point in some countries and a
/// thousands separator in others, so there may be two suggestions.
fn likely_without_commas(text: &str) -> Option<String> {
    let groups_thousands = text
        .split(',')
        .skip(1)
        .all(|group| group.bytes().take_while(u8::is_ascii_digit).count() == 3);
    let mut meanings = vec![text.replace(',', ".")];
    if groups_thousands {
        meanings.push(text.replace(',', ""));
    }
    meanings.retain(|meaning| meaning.parse::<Bytes>().is_ok());
    if meanings.is_empty() { None } else { Some(meanings.join(" or ")) }
}

/// A size that is read and written as Kubernetes does. A fraction of a byte rounds up, as there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(pub Bytes);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "`{0}` is not a Kubernetes quantity below 16Ei: write a number and one of Ki, Mi, Gi, Ti, k, M, \
     G or T, with no space and no B"
)]
pub struct ParseQuantityError(String);

impl FromStr for Quantity {
    type Err = ParseQuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = || {
            let (number, suffix) = Decimal::split(text.strip_prefix('+').unwrap_or(text))?;
            match suffix.as_bytes() {
                [] => number.times(1),
                b"n" => number.shifted(-9).times(1),
                b"u" => number.shifted(-6).times(1),
                b"m" => number.shifted(-3).times(1),
                b"k" => number.times(1000),
                b"K" => None,
                [prefix] => number.times(scale(char::from(*prefix), 1000)?),
                [prefix, b'i'] => number.times(scale(char::from(*prefix), 1024)?),
                _ => None,
            }
        };
        bytes().map(|bytes| Self(Bytes(bytes))).ok_or_else(|| ParseQuantityError(text.to_owned()))
    }
}

impl fmt::Display for Quantity {
    /// Writes the exact size, in the largest of the usual units of a request that divides it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(u64, &str); 6] = [
            (1 << 30, "Gi"),
            (1_000_000_000, "G"),
            (1 << 20, "Mi"),
            (1_000_000, "M"),
            (1 << 10, "Ki"),
            (1000, "k"),
        ];
        let Self(Bytes(bytes)) = *self;
        match UNITS.iter().find(|(unit, _)| bytes > 0 && bytes.is_multiple_of(*unit)) {
            Some((unit, suffix)) => write!(f, "{}{suffix}", bytes / unit),
            None => write!(f, "{bytes}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes_as_people_type_them() {
        for (text, bytes) in [
            ("20Gi", 20 << 30),
            ("20 GiB", 20 << 30),
            (" 20\u{a0}gib ", 20 << 30),
            ("7GB", 7_000_000_000),
            ("1.5G", 1_500_000_000),
            ("100 mb", 100_000_000),
            ("129e6", 129_000_000),
            ("1.1Ki", 1127),
            ("1E", 1_000_000_000_000_000_000),
            ("8B", 8),
            ("0", 0),
        ] {
            assert_eq!(text.parse(), Ok(Bytes(bytes)), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest_with_the_likely_meaning() {
        for (text, message) in [
            ("400m", "did you mean 400Mi or 400MB?"),
            ("1,5G", "did you mean 1.5G?"),
            ("1,500MB", "did you mean 1.500MB or 1500MB?"),
            ("20", "did you mean 20Gi, 20Mi or 20B?"),
            ("16Ei", "too large"),
            ("1e400", "too large"),
            ("-1Gi", "not a size"),
            ("1.2.3G", "not a size"),
            ("Gi", "not a size"),
            ("", "not a size"),
        ] {
            let error = text.parse::<Bytes>().unwrap_err().to_string();
            assert!(error.contains(message), "{text}: {error}");
        }
    }

    #[test]
    fn follows_the_kubernetes_grammar() {
        for (text, bytes) in
            [("20480Mi", 20 << 30), ("129e6", 129_000_000), ("400m", 1), ("+.5Ki", 512)]
        {
            assert_eq!(text.parse(), Ok(Quantity(Bytes(bytes))), "{text}");
        }
        for text in ["8GiB", "8GB", "8K", "8 Gi", "8gi", "-1Gi", "1e3Gi", ""] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn any_quantity_round_trips() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let unit = random.choice([1, 1000, 1 << 10, 1 << 20, 1_000_000_000, 1 << 30]).unwrap();
            let quantity = Quantity(Bytes((random.u64(..) >> random.u32(..64)) / unit * unit));
            assert_eq!(quantity.to_string().parse(), Ok(quantity));
        }
    }
}
