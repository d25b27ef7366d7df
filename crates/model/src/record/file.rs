//! Reads and writes result files.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use units::Bytes;

use super::upgrade::{Vintage, upgrade};
use super::{FORMAT, LogRotation, Record};
use crate::files::{FileError, Text};

/// This holds an observation of the largest cluster that Kubernetes supports, even if each of its
/// 150,000 pods is a workload of its own.
const MAX_FILE_SIZE: Bytes = Bytes::mib(2048);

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
        #[derive(Deserialize)]
        #[expect(dead_code, reason = "only a result has all of these keys")]
        struct Header {
            format: u64,
            layersize_version: String,
            workload: String,
            observation: Option<serde::de::IgnoredAny>,
        }
        let text = Text::read(path, MAX_FILE_SIZE).ok()?.content;
        let Header { workload, observation, .. } = serde_json::from_str(&text).ok()?;
        Some(if observation.is_some() { Self::RunningPods } else { Self::Workload(workload) })
    }
}

impl Record {
    pub fn load(path: &Path) -> Result<Self, RecordError> {
        let text = Text::read(path, MAX_FILE_SIZE)?.content;
        let malformed = |cause| RecordError::Malformed { path: path.to_owned(), cause };
        let vintage: Vintage = serde_json::from_str(&text).map_err(malformed)?;
        if vintage.format > FORMAT {
            return Err(RecordError::Newer { path: path.to_owned(), found: vintage.format });
        }
        let record = upgrade(serde_json::from_str(&text).map_err(malformed)?, &vintage);
        match record.flaw(vintage.format) {
            Some(flaw) => Err(RecordError::Damaged { path: path.to_owned(), flaw }),
            None => Ok(record),
        }
    }

    /// Describes the first thing wrong with this result that deserializing it cannot catch.
    fn flaw(&self, format: u32) -> Option<&'static str> {
        let mut policies = self.services.iter().map(|service| &service.policy);
        let has_zero_divisor = self.policy.round_to == Bytes::ZERO
            || policies.any(|policy| {
                policy.constant_unit == Bytes::ZERO || policy.memory == Some(Bytes::ZERO)
            });
        let logs = self.services.iter().filter_map(|service| service.measured()?.logs.as_ref());
        let mut rotations = logs.flat_map(|logs| logs.of_kubelet.iter().chain([&logs.rotation]));
        if format == 0 {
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
    let is_number = |line: &str| {
        let digits = line.trim_start().trim_end_matches(',');
        !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    // JSON escapes the line breaks in a string, so no line here begins inside one.
    let lines: Vec<_> = json.lines().collect();
    let mut rest = &lines[..];
    let mut compact = String::with_capacity(json.len());
    while let Some(line) = rest.split_off_first() {
        compact += line;
        if let [time, size, end, after @ ..] = rest
            && line.ends_with('[')
            && is_number(time)
            && is_number(size)
            && !size.ends_with(',')
        {
            compact.extend([time.trim_start(), " ", size.trim_start(), end.trim_start()]);
            rest = after;
        }
        compact.push('\n');
    }
    compact
}

/// Puts `records` in an order that depends only on their contents, so that the order of the files
/// on a command line changes nothing that people read. Returns the position that each had before.
pub fn sort_for_reading(records: &mut Vec<Record>) -> Vec<usize> {
    let mut numbered: Vec<_> = records.drain(..).enumerate().collect();
    numbered.sort_by_cached_key(|(_, record)| {
        let measured = (
            record.workload.clone(),
            record
                .measured()
                .map(|run| (run.pin.clone(), run.variables.clone()))
                .unwrap_or_default(),
        );
        let services = Vec::from_iter(record.services.iter().map(|service| service.name.clone()));
        (measured, services, record.measured_at, serde_json::to_string(record).ok())
    });
    let (positions, sorted) = numbered.into_iter().unzip();
    *records = sorted;
    positions
}

/// Returns where an unfinished run's result is saved: `NAME.json` becomes `NAME.incomplete.json`.
pub fn incomplete_path(path: &Path) -> PathBuf {
    if path.extension().is_some_and(|extension| extension == "json") {
        path.with_extension("incomplete.json")
    } else {
        path.with_added_extension("incomplete.json")
    }
}
