//! How a request that a file holds compares with the recommended one.

use serde::Serialize;

use crate::units::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Missing,
    TooLow,
    Enough,
    /// More than twice the need, and by more than a rounding step's worth.
    FarAbove,
}

impl Verdict {
    pub fn of(current: Option<Bytes>, recommended: Bytes) -> Self {
        match current {
            None => Self::Missing,
            Some(current) if current < recommended => Self::TooLow,
            Some(current) if current.above(recommended) > recommended.max(Bytes::GIB) => {
                Self::FarAbove
            }
            Some(_) => Self::Enough,
        }
    }

    pub fn passes(self) -> bool {
        matches!(self, Self::Enough | Self::FarAbove)
    }
}
