//! The first table of a report: for each service, the request that it needs, the one that it has,
//! and whether that will do.

use std::collections::HashMap;

use deploy::plan::{Comparison, Judgement, OtherPod, Verdict};
use deploy::sources::listed_out_of;
use indexmap::IndexSet;
use model::diagnostic::{Code, Diagnostic, merge_alike};
use model::sizing::Largest;
use units::{Bytes, Quantity};

use super::Report;
use super::document::{Block, Document, Table, cell};

/// A table of more rows than this has its failures first, since its end may be cut or go unread.
const LONG_TABLE: usize = 50;
const NAMES_SHOWN: usize = 5;

#[derive(Default)]
struct VerdictRow {
    service: String,
    name: String,
    worst_case: Option<Bytes>,
    current: String,
    recommended: String,
    limit: Option<Bytes>,
    verdict: Vec<String>,
    is_failing: bool,
    set_by: String,
    file: String,
}

/// Returns what `check` prints: the verdicts, any pods that have no result, and the command that
/// mends a failure.
pub fn check_document(
    judgement: &Judgement,
    lists_other_pods: bool,
    is_over_several: bool,
    mend: Option<&str>,
) -> Document {
    let Judgement { comparisons, other_pods, warnings, .. } = judgement;
    let doubts = DoubtsByService::of(warnings);
    let mut rows = Vec::new();
    for comparison in comparisons {
        let mut row = VerdictRow::of_comparison(comparison);
        row.verdict.extend(doubts.in_brief(&comparison.services));
        if is_over_several {
            (row.name, row.file) =
                (String::new(), format!("{}:{}", comparison.file, comparison.line));
        }
        rows.push(row);
    }
    if lists_other_pods {
        let file_of =
            |pod: &OtherPod| cell(is_over_several.then(|| format!("{}:{}", pod.file, pod.line)));
        rows.extend(
            other_pods
                .iter()
                .map(|pod| VerdictRow { file: file_of(pod), ..VerdictRow::of_other_pod(pod) }),
        );
    }
    let mut blocks = Vec::new();
    if !rows.is_empty() {
        blocks.push(table(rows));
    }
    if is_over_several && !lists_other_pods {
        blocks.push(Block::List(what_is_left_out(judgement)));
    }
    blocks.push(Block::Warnings(merge_alike(warnings.iter().filter(|one| one.is_doubt()))));
    if let Some(command) = mend {
        blocks.push(Block::Paragraph("To mend it:".to_owned()));
        blocks.push(Block::Verbatim(command.to_owned()));
    }
    Document(blocks)
}

/// Counts what runs but is not in the files, and what is in them but has no result.
pub fn what_is_left_out(judgement: &Judgement) -> Vec<String> {
    let unobserved = judgement.other_pods.iter().map(|pod| pod.name.clone()).collect();
    let counts = [
        count("Running, but not there", judgement.workloads_elsewhere.clone()),
        count("There, but with no result", unobserved),
    ];
    counts.into_iter().flatten().collect()
}

pub fn count(title: &str, names: Vec<String>) -> Option<String> {
    let count = names.len();
    (count > 0).then(|| {
        format!("{title}: {count} ({}).", listed_out_of(count, names.into_iter().take(NAMES_SHOWN)))
    })
}

pub fn block(report: &Report) -> Block {
    let doubts = DoubtsByService::of(&report.warnings);
    let mut rows = Vec::new();
    for largest in &report.requests {
        let need = largest.set_by();
        let comparisons = report.review.judgement.comparisons.iter();
        let places = comparisons.filter(|comparison| comparison.services.contains(&need.service));
        let mut own_rows: Vec<_> = places.map(VerdictRow::of_comparison).collect();
        if own_rows.is_empty() {
            own_rows.push(VerdictRow::of_request(largest, report));
        }
        for mut row in own_rows {
            row.service = need.service.clone();
            if largest.request().is_some() {
                row.verdict.extend(doubts.in_brief(std::slice::from_ref(&need.service)));
            }
            if report.records.len() > 1 {
                row.set_by = report.records[need.result_index].label_among(report.records);
            }
            rows.push(row);
        }
    }
    table(rows)
}

pub fn verdict_cell(verdict: Verdict) -> String {
    match verdict {
        Verdict::Enough => "ok".to_owned(),
        Verdict::Found(Code::FarAbove) => "ok, far above need".to_owned(),
        Verdict::Found(failure) => {
            failure.to_string().to_uppercase().replace("SIZE_LIMIT", "sizeLimit").replace('_', " ")
        }
    }
}

/// Spells a request as a Kubernetes quantity, or as "none".
pub fn request_cell(request: Option<Bytes>) -> String {
    request.map_or_else(|| "none".to_owned(), |bytes| Quantity(bytes).to_string())
}

impl VerdictRow {
    fn of_request(largest: &Largest, report: &Report) -> Self {
        let mut verdict = Vec::new();
        if largest.request().is_none() {
            verdict.push("INCOMPLETE".to_owned());
        }
        Self {
            worst_case: largest.worst_case(),
            recommended: request_cell(largest.request()),
            is_failing: largest.request().is_none(),
            limit: largest.set_by().measurement(report.records).service.request.limit,
            verdict,
            ..Self::default()
        }
    }

    fn of_comparison(comparison: &Comparison) -> Self {
        Self {
            service: comparison.service.clone(),
            name: comparison.name.clone(),
            worst_case: Some(comparison.worst_case_bytes),
            current: comparison.current.as_ref().map_or("none".into(), ToString::to_string),
            recommended: Quantity(comparison.recommended_bytes).to_string(),
            limit: comparison.recommended_limit_bytes,
            verdict: vec![verdict_cell(comparison.verdict)],
            is_failing: !comparison.verdict.passes(),
            ..Self::default()
        }
    }

    fn of_other_pod(pod: &OtherPod) -> Self {
        let is_failing = pod.request_bytes.is_none();
        let verdict = if is_failing { "MISSING" } else { "has a request" };
        Self {
            service: pod.name.clone(),
            current: request_cell(pod.request_bytes),
            verdict: vec![verdict.to_owned(), "no result".to_owned()],
            is_failing,
            ..Self::default()
        }
    }
}

pub struct DoubtsByService<'a>(HashMap<&'a str, Vec<&'a Diagnostic>>);

impl<'a> DoubtsByService<'a> {
    pub fn of(diagnostics: &'a [Diagnostic]) -> Self {
        let mut by_service = HashMap::<_, Vec<_>>::new();
        for doubt in diagnostics.iter().filter(|one| one.is_doubt()) {
            for service in doubt.services() {
                by_service.entry(service).or_default().push(doubt);
            }
        }
        Self(by_service)
    }

    pub fn open_codes(&self, services: &[String]) -> IndexSet<Code> {
        let doubts = services.iter().filter_map(|name| self.0.get(name.as_str())).flatten();
        doubts.filter(|doubt| doubt.fails_the_check()).map(|doubt| doubt.code).collect()
    }

    /// Names the open doubts about `services`, and then the accepted ones.
    fn in_brief(&self, services: &[String]) -> Vec<String> {
        let mut phrases = Vec::new();
        for (label, is_open) in [("in doubt", true), ("accepted", false)] {
            let doubts = services.iter().filter_map(|name| self.0.get(name.as_str())).flatten();
            let chosen = doubts.filter(|doubt| doubt.fails_the_check() == is_open);
            let codes: IndexSet<_> = chosen.map(|doubt| doubt.code.to_string()).collect();
            if !codes.is_empty() {
                phrases.push(format!("{label}: {}", Vec::from_iter(codes).join(", ")));
            }
        }
        phrases
    }
}

fn table(mut rows: Vec<VerdictRow>) -> Block {
    if rows.len() > LONG_TABLE {
        rows.sort_by_key(|row| !row.is_failing);
    }
    let mut table = Table::new(&[
        "Service",
        ">Worst case",
        ">Request",
        ">Recommended",
        ">Recommended limit",
        "Verdict",
        "Result",
        "File",
        "?In the file",
    ]);
    for row in rows {
        table.push([
            row.service,
            cell(row.worst_case),
            row.current,
            row.recommended,
            cell(row.limit.map(Quantity)),
            row.verdict.join("; "),
            row.set_by,
            row.file,
            row.name,
        ]);
    }
    Block::Verdicts(table.without_empty_columns())
}
