//! A report as JSON. For one result, this is the result file.

use deploy::plan::{Comparison, Judgement};
use indexmap::IndexMap;
use model::diagnostic::{Acceptance, Code, Diagnostic};
use model::record::{FORMAT, PodRecord, Record, ServiceRecord, to_json};
use model::sizing::{Capacity, NewPin};
use serde::Serialize;
use serde_json::json;
use units::Bytes;

use super::Report;
use super::baseline::BaselineChanges;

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
    #[serde(skip_serializing_if = "Option::is_none")]
    new_pin: Option<&'a NewPin>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    against: &'a [Comparison],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<FindingJson>,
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
struct WarningJson<'a> {
    kind: Code,
    subject: Option<&'a str>,
    message: String,
    is_doubt: bool,
    is_accepted: bool,
    /// The reason that the workload gives for accepting the doubt.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
}

impl<'a> From<&'a Diagnostic> for WarningJson<'a> {
    fn from(warning: &'a Diagnostic) -> Self {
        Self {
            kind: warning.code,
            subject: warning.subject.as_deref(),
            message: warning.text(),
            is_doubt: warning.is_doubt(),
            is_accepted: warning.acceptance.is_some(),
            reason: match &warning.acceptance {
                Some(Acceptance::Workload(reason)) => Some(reason),
                _ => None,
            },
        }
    }
}

#[derive(Serialize)]
struct FindingJson {
    kind: Code,
    failure: Option<Code>,
    file: Option<String>,
    line: Option<usize>,
    message: String,
}

impl From<&Diagnostic> for FindingJson {
    fn from(finding: &Diagnostic) -> Self {
        Self {
            kind: finding.code,
            failure: finding.fails_the_check().then_some(finding.code),
            file: finding.file.clone(),
            line: finding.line,
            message: finding.sentences(),
        }
    }
}

/// Returns what `check --format json` prints. `mend` is the command that would make it pass.
pub fn check_json(judgement: &Judgement, lists_other_pods: bool, mend: Option<&str>) -> String {
    to_json(&json!({
        "passes": judgement.passes(),
        "against": judgement.comparisons,
        "other_pods": if lists_other_pods { &judgement.other_pods[..] } else { &[] },
        "not_there": judgement.workloads_elsewhere,
        "findings": Vec::from_iter(judgement.findings.iter().map(FindingJson::from)),
        "warnings": Vec::from_iter(judgement.warnings.iter().map(WarningJson::from)),
        "mend": mend,
    }))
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
                complete: results.iter().all(|record| record.is_complete()),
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
            new_pin: self.new_pin.as_ref(),
            against: &self.review.judgement.comparisons,
            findings: self.review.judgement.findings.iter().map(FindingJson::from).collect(),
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
