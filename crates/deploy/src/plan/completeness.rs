//! Refuses results that no acceptance could make fit to act on, and those that `--expect` finds short.

use std::str::FromStr;

use indexmap::{IndexMap, IndexSet};
use model::record::Record;
use model::sizing::pods_above_maximum;
use units::Pin;

use super::error::PlanError;

const MAX_MISSING_SHOWN: usize = 20;

pub fn require_complete(record: &Record) -> Result<(), PlanError> {
    let Some(service) = record.services.iter().find(|service| service.request.bytes.is_none())
    else {
        return Ok(());
    };
    let cause = service.evidence.failure().map_or("not sized".into(), ToString::to_string);
    Err(PlanError::Incomplete { service: service.name.clone(), cause })
}

/// Refuses a result in which a pod needs more than the policy's `maximum`.
pub fn require_within_maximum(record: &Record) -> Result<(), PlanError> {
    match pods_above_maximum(record).next() {
        Some(warning) => Err(PlanError::AboveMaximum(Box::new(warning))),
        None => Ok(()),
    }
}

pub fn require_expected(records: &[Record], expected: &[Expectation]) -> Result<(), PlanError> {
    let mut missing: Vec<_> =
        missing_combinations(records, expected).take(MAX_MISSING_SHOWN + 1).collect();
    if let Some(one_too_many) = missing.get_mut(MAX_MISSING_SHOWN) {
        *one_too_many = "and more".to_owned();
    }
    if missing.is_empty() { Ok(()) } else { Err(PlanError::Unexpected(missing.join("\n  "))) }
}

const PIN: &str = "pin";

/// One `--expect NAME=A,B` flag. It names a workload variable or `pin` (the commit that selects the
/// images), and lists the values of it that must each have a result.
#[derive(Clone, Debug)]
pub struct Expectation {
    name: String,
    values: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("expected NAME=VALUE[,VALUE...] with no empty value, and 7 to 40 hex digits for a pin")]
pub struct ParseExpectationError;

impl FromStr for Expectation {
    type Err = ParseExpectationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, list) = text.split_once('=').ok_or(ParseExpectationError)?;
        let values: Vec<String> = list.split(',').map(|value| value.trim().to_owned()).collect();
        let is_valid = |value: &String| {
            if name == PIN { value.parse::<Pin>().is_ok() } else { !value.is_empty() }
        };
        if name.is_empty() || !values.iter().all(is_valid) {
            return Err(ParseExpectationError);
        }
        Ok(Self { name: name.to_owned(), values })
    }
}

fn was_measured_at(record: &Record, name: &str, value: &str) -> bool {
    if name == PIN {
        let Ok(wanted) = value.parse::<Pin>() else { return false };
        record.pin().is_some_and(|pin| pin.matches(&wanted))
    } else {
        record.variable(name).is_some_and(|found| found == value)
    }
}

/// Describes, as `pin=A kind=B`, each combination of the expected values that lacks a result for
/// any service. There can be billions, so they are made one at a time.
fn missing_combinations<'a>(
    records: &'a [Record],
    expected: &'a [Expectation],
) -> impl Iterator<Item = String> + 'a {
    let mut values_by_name = IndexMap::<&str, IndexSet<&str>>::new();
    for Expectation { name, values } in expected {
        values_by_name.entry(name).or_default().extend(values.iter().map(String::as_str));
    }
    // A combination's number is read as digits, of which each picks one value of one name.
    let nth_combination = move |mut number: usize| {
        let mut combination = Vec::new();
        for (name, values) in values_by_name.iter().rev() {
            combination.insert(0, (*name, values[number % values.len()]));
            number /= values.len();
        }
        let is_past_the_last = number > 0 || combination.is_empty();
        if is_past_the_last { None } else { Some(combination) }
    };
    (0..)
        .map_while(nth_combination)
        .filter_map(|combination| describe_if_missing(records, &combination))
}

fn describe_if_missing(records: &[Record], combination: &[(&str, &str)]) -> Option<String> {
    let is_match = |record: &&Record| {
        combination.iter().all(|(name, value)| was_measured_at(record, name, value))
    };
    let matching: Vec<_> = records.iter().filter(is_match).collect();
    let assignments: Vec<_> =
        combination.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let name = assignments.join(" ");
    if matching.is_empty() {
        return Some(name);
    }
    let mut omitted = matching.iter().flat_map(|record| &record.omitted_services);
    let service =
        omitted.find(|service| matching.iter().all(|record| record.service(service).is_none()))?;
    Some(format!("{name} (the service {service})"))
}
