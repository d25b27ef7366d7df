//! A result file as JSON, in and out.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{FORMAT, Record};
use crate::files::{FileError, Text};
use crate::units::Bytes;

const MAX_FILE_SIZE: Bytes = Bytes::mib(32);

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{path} is not a layersize result: {cause}")]
    Malformed { path: PathBuf, cause: serde_json::Error },
    #[error(
        "{path} has format {found}, and this layersize reads up to {FORMAT}: upgrade layersize"
    )]
    Newer { path: PathBuf, found: u32 },
    #[error("{path} is damaged: {flaw}")]
    Damaged { path: PathBuf, flaw: &'static str },
}

impl Record {
    pub fn load(path: &Path) -> Result<Self, RecordError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let text = Text::read_unicode(path, MAX_FILE_SIZE)?;
        let malformed = |cause| RecordError::Malformed { path: path.to_owned(), cause };
        let Header { format: found } = serde_json::from_str(&text).map_err(malformed)?;
        if found > FORMAT {
            return Err(RecordError::Newer { path: path.to_owned(), found });
        }
        let record: Self = serde_json::from_str(&text).map_err(malformed)?;
        match record.flaw() {
            Some(flaw) => Err(RecordError::Damaged { path: path.to_owned(), flaw }),
            None => Ok(record),
        }
    }

    /// Whether the file is a result at all, be it damaged or of a newer format.
    pub fn is_at(path: &Path) -> bool {
        let text = Text::read_unicode(path, MAX_FILE_SIZE).unwrap_or_default();
        let json: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        json["format"].is_u64() && json["layersize_version"].is_string()
    }

    /// What the types alone cannot rule out.
    fn flaw(&self) -> Option<&'static str> {
        let policies = self.services.iter().map(|service| &service.policy);
        let mut divisors = policies.flat_map(|policy| [Some(policy.constant_unit), policy.memory]);
        if self.format == 0 {
            Some("there is no format 0")
        } else if self.services.is_empty() {
            Some("it has no services")
        } else if self.policy.round_to == Bytes::ZERO || divisors.any(|d| d == Some(Bytes::ZERO)) {
            Some("a rounding step, a unit or a memory limit is 0")
        } else {
            None
        }
    }
}

/// Indented JSON, with each point of a series on one line.
pub fn to_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("every map key is a string");
    // A string holds no line break, so this cannot match inside one.
    let point = regex_lite::Regex::new(r"\[\n +(\d+),\n +(\d+)\n +\]").expect("a valid pattern");
    point.replace_all(&json, "[$1, $2]").into_owned() + "\n"
}
