//! Reads and writes a result file as JSON.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{FORMAT, LogRotation, Record};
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

/// What a result is about.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// The result is a measurement of the workload with this name.
    Workload(String),
    RunningPods,
}

impl Subject {
    /// Reads the subject of the result at `path`, even of a damaged one or one of a newer format.
    /// Returns `None` if the file is no result.
    pub fn of_result_at(path: &Path) -> Option<Self> {
        let text = Text::read_unicode(path, MAX_FILE_SIZE).ok()?;
        let json: serde_json::Value = serde_json::from_str(&text).ok()?;
        if !json["format"].is_u64() || !json["layersize_version"].is_string() {
            None
        } else if json["observation"].is_null() {
            Some(Self::Workload(json["workload"].as_str()?.to_owned()))
        } else {
            Some(Self::RunningPods)
        }
    }
}

impl Record {
    pub fn load(path: &Path) -> Result<Self, RecordError> {
        #[derive(Deserialize)]
        struct ResultHeader {
            format: u32,
        }
        let text = Text::read_unicode(path, MAX_FILE_SIZE)?;
        let malformed = |cause| RecordError::Malformed { path: path.to_owned(), cause };
        let ResultHeader { format: found } = serde_json::from_str(&text).map_err(malformed)?;
        if found > FORMAT {
            return Err(RecordError::Newer { path: path.to_owned(), found });
        }
        let record: Self = serde_json::from_str(&text).map_err(malformed)?;
        match record.flaw() {
            Some(flaw) => Err(RecordError::Damaged { path: path.to_owned(), flaw }),
            None => Ok(record),
        }
    }

    /// Describes the first thing wrong with this result that deserializing it cannot catch.
    fn flaw(&self) -> Option<&'static str> {
        let mut policies = self.services.iter().map(|service| &service.policy);
        let has_zero_divisor = self.policy.round_to == Bytes::ZERO
            || policies.any(|policy| {
                policy.constant_unit == Bytes::ZERO || policy.memory == Some(Bytes::ZERO)
            });
        let logs = self.services.iter().flat_map(|service| &service.logs);
        let mut rotations = logs.flat_map(|logs| logs.of_kubelet.iter().chain([&logs.rotation]));
        if self.format == 0 {
            Some("there is no format 0")
        } else if self.services.is_empty() {
            Some("it has no services")
        } else if has_zero_divisor {
            Some("a rounding step, a unit or a memory limit is 0")
        } else if !rotations.all(LogRotation::is_within_limits) {
            Some("a log rotation is out of range")
        } else {
            None
        }
    }
}

/// Formats `value` as indented JSON, with each `[time, size]` point of a series on one line.
pub fn to_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("every map key is a string");
    // JSON escapes the line breaks in a string, so this pattern cannot match inside one.
    let point = regex_lite::Regex::new(r"\[\n +(\d+),\n +(\d+)\n +\]").expect("a valid pattern");
    point.replace_all(&json, "[$1, $2]").into_owned() + "\n"
}
