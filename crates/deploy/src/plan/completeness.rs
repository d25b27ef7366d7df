//! Refuses results that no acceptance could make fit to act on.

use model::record::Record;
use model::sizing::pods_above_maximum;

use super::GateError;
use super::expect::{Expectation, missing_combinations};

const MAX_MISSING_SHOWN: usize = 20;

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
