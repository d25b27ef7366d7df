//! A size in a pod's spec, as it was written.

use std::fmt;

use serde::Serialize;
use units::{Bytes, Quantity};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Amount {
    pub bytes: Bytes,
    /// The amount as the file spells it, kept only if it ends in `m`. That suffix means thousandths
    /// of a byte, where `Mi` was surely meant.
    #[serde(skip)]
    in_thousandths: Option<String>,
}

impl From<Bytes> for Amount {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, in_thousandths: None }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.in_thousandths {
            Some(text) => f.write_str(text),
            None => Quantity(self.bytes).fmt(f),
        }
    }
}

impl Amount {
    pub fn spelled(text: String, bytes: Bytes) -> Self {
        Self { bytes, in_thousandths: text.ends_with('m').then_some(text) }
    }

    /// Returns the amount for use in a message, with a hint if `m` was written for `Mi`.
    pub fn explained(&self) -> String {
        match self.in_thousandths.as_ref().and_then(|text| text.strip_suffix('m')) {
            Some(number) => {
                format!("`{number}m`, in thousandths of a byte (did you mean {number}Mi?)")
            }
            None => self.to_string(),
        }
    }
}
