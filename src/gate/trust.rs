//! Which results may be acted on.

use super::GateError;
use super::expect::{Expectation, missing_combinations};
use super::placement::Placement;
use crate::record::Record;
use crate::sizing::{Doubt, Severity, Warning};
use crate::workload::NewDefault;

const MAX_MISSING_SHOWN: usize = 20;

/// The doubts that the user has overridden.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    pub accepted: Vec<Doubt>,
}

impl Trust {
    /// Refuses results with a doubt so grave that passing a check would mean nothing, unless the
    /// user accepted it. A strict check refuses every doubt that was not accepted.
    pub fn require_fit_to_check(
        &self,
        placement: &Placement,
        is_strict: bool,
    ) -> Result<(), GateError> {
        let is_refused = |warning: &&Warning| match warning.kind.severity() {
            Severity::NoDoubt => false,
            Severity::RefusedIfStrict(_) => is_strict,
            Severity::AlwaysRefused(_) => true,
        };
        let doubts = placement.entries.iter().flat_map(|entry| &entry.doubts);
        self.require_accepted(doubts.filter(is_refused), "check against it")
    }

    pub(super) fn require_accepted<'a>(
        &self,
        warnings: impl IntoIterator<Item = &'a Warning>,
        action: &'static str,
    ) -> Result<(), GateError> {
        for warning in warnings {
            if let Some(doubt) = warning.doubt().filter(|doubt| !self.accepted.contains(doubt)) {
                let warning = Box::new(warning.clone());
                return Err(GateError::Doubted { warning, doubt, action });
            }
        }
        Ok(())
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

pub fn require_expected(records: &[Record], expected: &[Expectation]) -> Result<(), GateError> {
    let mut missing: Vec<_> =
        missing_combinations(records, expected).take(MAX_MISSING_SHOWN + 1).collect();
    if let Some(one_too_many) = missing.get_mut(MAX_MISSING_SHOWN) {
        *one_too_many = "and more".to_owned();
    }
    if missing.is_empty() { Ok(()) } else { Err(GateError::Unexpected(missing.join("\n  "))) }
}

/// Refuses if some service of the workload is in none of the results.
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
