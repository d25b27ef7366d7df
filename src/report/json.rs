//! A report as JSON. For one result, this is the result file.

use indexmap::IndexMap;
use serde::Serialize;

use super::Report;
use super::baseline::Changes;
use crate::gate::{Comparison, Finding};
use crate::record::{FORMAT, PodRecord, Record, ServiceRecord, to_json};
use crate::sizing::Capacity;
use crate::units::Bytes;

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    measured: Measured<'a>,
    requests: Vec<Request<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    capacity: Option<&'a Capacity>,
    warnings: Vec<Warning<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<Changes>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    against: &'a [Comparison],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    findings: &'a [Finding],
}

/// Both shapes have `format`, `complete` and `services`, so a script need not count its inputs.
#[derive(Serialize)]
#[serde(untagged)]
enum Measured<'a> {
    One(&'a Record),
    Several {
        format: u32,
        complete: bool,
        services: Vec<&'a ServiceRecord>,
        pods: Vec<&'a PodRecord>,
        results: &'a [Record],
    },
}

#[derive(Serialize)]
struct Request<'a> {
    service: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_bytes: Option<Bytes>,
    set_by: String,
}

#[derive(Serialize)]
struct Warning<'a> {
    kind: &'static str,
    subject: Option<&'a str>,
    message: String,
}

impl Report<'_> {
    pub fn to_json(&self) -> String {
        let measured = match self.records {
            [record] => Measured::One(record),
            results => Measured::Several {
                format: FORMAT,
                complete: results.iter().all(|record| record.complete),
                services: self.requests.iter().map(|largest| largest.set_by.service).collect(),
                pods: largest_pods(results),
                results,
            },
        };
        let requests = self.requests.iter().map(|largest| Request {
            service: &largest.set_by.service.name,
            request_bytes: largest.request,
            set_by: largest.set_by.record.label_among(self.records),
        });
        let warnings = self.notices.iter().map(|notice| Warning {
            kind: notice.warning.kind(),
            subject: notice.subject.as_deref(),
            message: notice.warning.to_string(),
        });
        to_json(&Json {
            measured,
            requests: requests.collect(),
            capacity: self.capacity.as_ref(),
            warnings: warnings.collect(),
            baseline: (!self.baseline.is_empty()).then(|| Changes::of(self)),
            against: &self.judgement.comparisons,
            findings: &self.judgement.findings,
        })
    }
}

/// For each name, the one with the largest request, or one that has none.
fn largest_pods(records: &[Record]) -> Vec<&PodRecord> {
    let rank = |pod: &&PodRecord| (pod.request_bytes.is_none(), pod.request_bytes);
    let mut largest = IndexMap::new();
    for pod in records.iter().flat_map(|record| &record.pods) {
        let known = largest.entry(&pod.name).or_insert(pod);
        *known = std::cmp::max_by_key(pod, *known, rank);
    }
    largest.into_values().collect()
}
