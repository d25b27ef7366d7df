//! A size in Kubernetes' own grammar, which is stricter than the one people type.

use std::fmt;
use std::str::FromStr;

use super::Bytes;
use super::decimal::{Decimal, scale};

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
