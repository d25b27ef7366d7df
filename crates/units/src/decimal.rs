//! Converts decimal text to integers exactly, without going through a float.

/// A non-negative decimal number, whose value is `digits x 10^exponent`.
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    digits: u128,
    exponent: i32,
}

impl Decimal {
    /// Splits a leading number (`1.5`, `.5`, `129e6`) from the rest of `text`.
    pub fn split(text: &str) -> Option<(Self, &str)> {
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, rest) = text.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = format!("{whole}{fraction}").parse().ok()?;
        let exponent = -i32::try_from(fraction.len()).ok()?;
        // A lone `E` is the exa suffix; only one followed by an integer is an exponent.
        match rest.strip_prefix(['e', 'E']).and_then(|power| power.parse::<i16>().ok()) {
            Some(power) => Some((Self { digits, exponent }.shifted(power.into()), "")),
            None => Some((Self { digits, exponent }, rest)),
        }
    }

    /// Returns this number times `10^power`.
    pub fn shifted(self, power: i32) -> Self {
        Self { exponent: self.exponent.saturating_add(power), ..self }
    }

    /// Returns this number times `unit`, rounded up, or `None` if that does not fit in a `u64`.
    pub fn times(self, unit: u64) -> Option<u64> {
        let product = self.digits.checked_mul(unit.into())?;
        let scale = 10u128.checked_pow(self.exponent.unsigned_abs());
        let value = if self.exponent >= 0 {
            product.checked_mul(scale?)?
        } else {
            match scale {
                Some(scale) => product.div_ceil(scale),
                // The divisor is larger than any product, so all but zero round up to 1.
                None => product.min(1),
            }
        };
        value.try_into().ok()
    }

    pub fn is_whole(self) -> bool {
        self.exponent >= 0
            || 10u128
                .checked_pow(self.exponent.unsigned_abs())
                .is_some_and(|scale| self.digits.is_multiple_of(scale))
    }
}

/// Returns the value of an SI or IEC prefix. For example, `scale('G', 1024)` is one Gi.
pub fn scale(prefix: char, base: u64) -> Option<u64> {
    let (power, _) = (1..).zip("KMGTPE".chars()).find(|(_, known)| *known == prefix)?;
    Some(base.pow(power))
}
