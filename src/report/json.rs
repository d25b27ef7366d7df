//! A report as JSON. For one result, this is the result file.

use indexmap::IndexMap;
use serde::Serialize;

use super::Report;
use super::baseline::BaselineChanges;
use crate::gate::{Comparison, Finding};
use crate::record::{FORMAT, PodRecord, Record, ServiceRecord, to_json};
use crate::sizing::{Capacity, Warning};
use crate::units::Bytes;

#[derive(Serialize)]
struct ReportJson<'a> {
    #[serde(flatten)]
    measured: ResultsJson<'a>,
    requests: Vec<RequestJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    capacity: Option<&'a Capacity>,
    warnings: Vec<WarningJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<BaselineChanges>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    against: &'a [Comparison],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    findings: &'a [Finding],
}

/// The results in the JSON report: one result as it is stored, or a summary of several. Both shapes
/// have `format`, `complete` and `services`, so a script need not count its inputs.
#[derive(Serialize)]
#[serde(untagged)]
enum ResultsJson<'a> {
    One(&'a Record),
    Several {
        format: u32,
        complete: bool,
        services: Vec<&'a ServiceRecord>,
        pods: Vec<&'a PodRecord>,
        results: Vec<&'a Record>,
    },
}

#[derive(Serialize)]
struct RequestJson<'a> {
    service: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_bytes: Option<Bytes>,
    set_by: String,
}

#[derive(Serialize)]
pub struct WarningJson<'a> {
    kind: &'static str,
    subject: Option<&'a str>,
    message: String,
}

impl<'a> From<&'a Warning> for WarningJson<'a> {
    fn from(Warning { subject, kind }: &'a Warning) -> Self {
        Self { kind: kind.name(), subject: subject.as_deref(), message: kind.to_string() }
    }
}

impl Report<'_> {
    fn results_as_given(&self) -> Vec<&Record> {
        let mut results: Vec<_> = self.given_positions.iter().zip(self.records).collect();
        results.sort_by_key(|(position, _)| **position);
        results.into_iter().map(|(_, record)| record).collect()
    }

    pub fn to_json(&self) -> String {
        let measured = match self.records {
            [record] => ResultsJson::One(record),
            results => ResultsJson::Several {
                format: FORMAT,
                complete: results.iter().all(|record| record.complete),
                services: self.deciding_measurements().map(|found| found.service).collect(),
                pods: largest_pods(results),
                results: self.results_as_given(),
            },
        };
        let requests = self.requests.iter().map(|largest| RequestJson {
            service: &largest.set_by().service,
            request_bytes: largest.request(),
            set_by: self.records[largest.set_by().result_index].label_among(self.records),
        });
        to_json(&ReportJson {
            measured,
            requests: requests.collect(),
            capacity: self.capacity.as_ref(),
            warnings: self.warnings.iter().map(WarningJson::from).collect(),
            baseline: if self.baseline.is_empty() { None } else { Some(BaselineChanges::of(self)) },
            against: &self.review.judgement.comparisons,
            findings: &self.review.judgement.findings,
        })
    }
}

/// Returns one pod for each pod name in `records`: the one with the largest request. A pod with no
/// request wins, since it may have been the largest.
fn largest_pods(records: &[Record]) -> Vec<&PodRecord> {
    let rank = |pod: &&PodRecord| (pod.request_bytes.is_none(), pod.request_bytes);
    let mut largest = IndexMap::new();
    for pod in records.iter().flat_map(|record| &record.pods) {
        let known = largest.entry(&pod.name).or_insert(pod);
        *known = std::cmp::max_by_key(pod, *known, rank);
    }
    largest.into_values().collect()
}
