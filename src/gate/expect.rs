//! `--expect`: every leg of a matrix must have a result.

use std::str::FromStr;

use indexmap::{IndexMap, IndexSet};

use crate::record::Record;
use crate::units::Pin;

const PIN: &str = "pin";

/// `NAME=A,B`: the pin or a variable, and the values that it must have been measured at.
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
        let is_valid =
            |v: &String| if name == PIN { v.parse::<Pin>().is_ok() } else { !v.is_empty() };
        if name.is_empty() || !values.iter().all(is_valid) {
            return Err(ParseExpectationError);
        }
        Ok(Self { name: name.to_owned(), values })
    }
}

fn has(record: &Record, name: &str, value: &str) -> bool {
    if name == PIN {
        record.pin.as_ref().zip(value.parse().ok()).is_some_and(|(pin, want)| pin.matches(&want))
    } else {
        record.variables.get(name).is_some_and(|found| found == value)
    }
}

/// Each combination of the expected values that lacks a result for any service, as `pin=A kind=B`.
/// There can be billions, so they are made one at a time.
pub fn missing_combinations<'a>(
    records: &'a [Record],
    expected: &'a [Expectation],
) -> impl Iterator<Item = String> + 'a {
    let mut axes = IndexMap::<&str, IndexSet<&str>>::new();
    for Expectation { name, values } in expected {
        axes.entry(name).or_default().extend(values.iter().map(String::as_str));
    }
    let leg_numbered = move |mut number: usize| {
        let mut leg = Vec::new();
        for (name, values) in axes.iter().rev() {
            leg.insert(0, (*name, values[number % values.len()]));
            number /= values.len();
        }
        (number == 0 && !leg.is_empty()).then_some(leg)
    };
    (0..).map_while(leg_numbered).filter_map(|leg| shortfall(records, &leg))
}

fn shortfall(records: &[Record], leg: &[(&str, &str)]) -> Option<String> {
    let of_leg: Vec<_> =
        records.iter().filter(|r| leg.iter().all(|(name, value)| has(r, name, value))).collect();
    let name =
        leg.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ");
    if of_leg.is_empty() {
        return Some(name);
    }
    let mut omitted = of_leg.iter().flat_map(|record| &record.omitted_services);
    let service =
        omitted.find(|service| of_leg.iter().all(|record| record.service(service).is_none()))?;
    Some(format!("{name} (the service {service})"))
}
