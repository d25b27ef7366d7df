//! An operating system and an architecture, as images name them.

use std::fmt;
use std::str::FromStr;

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
