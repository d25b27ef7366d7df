//! What chooses among the builds of an image: the pin, and the platform.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The commit that a workload's images were built for: its hash or the start of that, held as 7 to
/// 40 lower-case hex digits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Pin(String);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not a pin: give 7 to 40 hex digits of a commit hash")]
pub struct ParsePinError(String);

impl Pin {
    pub const LENGTHS: std::ops::RangeInclusive<usize> = 7..=40;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the first `length` digits of the commit hash, or all of them if there are fewer.
    fn cut(&self, length: usize) -> &str {
        &self.0[..length.min(self.0.len())]
    }

    /// Returns the abbreviation that tables and file names use.
    pub fn short(&self) -> &str {
        self.cut(12)
    }

    /// Returns whether the two hashes may name the same commit: one is a prefix of the other.
    pub fn matches(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0) || other.0.starts_with(&self.0)
    }
}

impl FromStr for Pin {
    type Err = ParsePinError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim();
        if Self::LENGTHS.contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_hexdigit()) {
            Ok(Self(digits.to_ascii_lowercase()))
        } else {
            Err(ParsePinError(text.to_owned()))
        }
    }
}

impl TryFrom<String> for Pin {
    type Error = ParsePinError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Platform {
    pub os: String,
    pub architecture: String,
}

#[derive(Debug, thiserror::Error)]
#[error("expected OS/ARCHITECTURE, such as linux/amd64")]
pub struct ParsePlatformError;

impl Platform {
    /// Makes a platform, translating the kernel's or Rust's name for an architecture (`x86_64`)
    /// into the one that images use (`amd64`).
    pub fn new(os: &str, architecture: &str) -> Self {
        let architecture = match architecture {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "armv7l" | "armv6l" => "arm",
            "i686" | "x86" => "386",
            other => other,
        };
        Self { os: os.to_owned(), architecture: architecture.to_owned() }
    }
}

impl FromStr for Platform {
    type Err = ParsePlatformError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [os, architecture] | [os @ "linux", architecture @ "arm64", "v8"] => {
                Ok(Self::new(os, architecture))
            }
            _ => Err(ParsePlatformError),
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)
    }
}
