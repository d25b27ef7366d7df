//! Decides which results are complete, current and certain enough to be acted on.

use super::GateError;
use super::expect::{Expectation, missing_combinations};
use crate::record::Record;
use crate::sizing::{Doubt, Warning, pods_above_maximum};
use crate::workload::NewDefault;

const MAX_MISSING_SHOWN: usize = 20;

/// The kinds of warning against trusting a figure that the user has waived with `--accept`.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    pub accepted: Vec<Doubt>,
}

impl Trust {
    /// Returns the first of `warnings` that casts doubt on a figure and was not waived with
    /// `--accept`.
    pub fn first_unaccepted<'a>(
        &self,
        warnings: impl IntoIterator<Item = &'a Warning>,
    ) -> Option<(&'a Warning, Doubt)> {
        let mut doubts = warnings.into_iter().filter_map(|one| Some((one, one.doubt()?)));
        doubts.find(|(_, doubt)| !self.accepted.contains(doubt))
    }

    pub(super) fn require_accepted<'a>(
        &self,
        warnings: impl IntoIterator<Item = &'a Warning>,
        action: &'static str,
    ) -> Result<(), GateError> {
        let Some((warning, doubt)) = self.first_unaccepted(warnings) else { return Ok(()) };
        Err(GateError::Doubted { warning: Box::new(warning.clone()), doubt, action })
    }
}

pub fn require_complete(record: &Record) -> Result<(), GateError> {
    let Some(service) = record.services.iter().find(|service| service.request_bytes.is_none())
    else {
        return Ok(());
    };
    let cause = service.failure.as_ref().map_or("not sized".into(), ToString::to_string);
    Err(GateError::Incomplete { service: service.name.clone(), cause })
}

/// Refuses a result in which a pod needs more than the policy's `maximum`.
pub fn require_within_maximum(record: &Record) -> Result<(), GateError> {
    match pods_above_maximum(record).next() {
        Some(warning) => Err(GateError::AboveMaximum(Box::new(warning))),
        None => Ok(()),
    }
}

pub fn require_expected(records: &[Record], expected: &[Expectation]) -> Result<(), GateError> {
    let mut missing: Vec<_> =
        missing_combinations(records, expected).take(MAX_MISSING_SHOWN + 1).collect();
    if let Some(one_too_many) = missing.get_mut(MAX_MISSING_SHOWN) {
        *one_too_many = "and more".to_owned();
    }
    if missing.is_empty() { Ok(()) } else { Err(GateError::Unexpected(missing.join("\n  "))) }
}

/// Refuses if one of the containers that the workload describes is in none of the results.
pub fn require_measured(records: &[Record]) -> Result<(), GateError> {
    let mut omitted = records.iter().flat_map(|record| &record.omitted_services);
    match omitted.find(|name| records.iter().all(|record| record.service(name).is_none())) {
        Some(name) => Err(GateError::Unmeasured(name.clone())),
        None => Ok(()),
    }
}

/// Refuses if a variable's default has changed so that the workload now names another image. A
/// result for the old image says nothing of the new one.
pub fn require_current(new_defaults: &[NewDefault]) -> Result<(), GateError> {
    match new_defaults.iter().find(|found| found.is_certain) {
        Some(found) => Err(GateError::NewDefault(Box::new(found.clone()))),
        None => Ok(()),
    }
}
