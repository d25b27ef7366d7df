//! The first table of a report: for each service, the request that it needs, the one that it has,
//! and whether that will do.

use std::collections::HashMap;

use deploy::plan::{Comparison, Judgement, OtherPod, Verdict};
use indexmap::IndexSet;
use model::diagnostic::{Code, Diagnostic, merge_alike};
use model::sizing::Largest;
use units::{Bytes, Quantity};

use super::Report;
use super::document::{Block, Document, Table, cell};

#[derive(Default)]
struct VerdictRow {
    service: String,
    name: String,
    worst_case: Option<Bytes>,
    current: String,
    recommended: Option<Bytes>,
    limit: Option<Bytes>,
    verdict: Vec<String>,
    set_by: String,
}

/// Returns what `check` prints: the verdicts, any pods that have no result, and the command that
/// mends a failure.
pub fn check_document(
    judgement: &Judgement,
    lists_other_pods: bool,
    mend: Option<&str>,
) -> Document {
    let Judgement { comparisons, other_pods, warnings, .. } = judgement;
    let doubts = DoubtsByService::of(warnings);
    let mut blocks = Vec::new();
    if !comparisons.is_empty() {
        blocks.push(table(comparisons.iter().map(|comparison| {
            let mut row = VerdictRow::of_comparison(comparison);
            row.verdict.extend(doubts.in_brief(&comparison.services));
            row
        })));
    }
    if lists_other_pods && !other_pods.is_empty() {
        let mut table = Table::new(&["Pod with no result", ">Request", "Verdict"]);
        for OtherPod { name, request_bytes, .. } in other_pods {
            let verdict = if request_bytes.is_some() { "has a request" } else { "MISSING" };
            table.push([name.clone(), request_cell(*request_bytes), verdict.to_owned()]);
        }
        blocks.push(Block::Verdicts(table));
    }
    blocks.push(Block::Warnings(merge_alike(warnings.iter().filter(|one| one.is_doubt()))));
    if let Some(command) = mend {
        blocks.push(Block::Paragraph("To mend it:".to_owned()));
        blocks.push(Block::Verbatim(command.to_owned()));
    }
    Document(blocks)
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
            recommended: largest.request(),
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
            recommended: Some(comparison.recommended_bytes),
            limit: comparison.recommended_limit_bytes,
            verdict: vec![verdict_cell(comparison.verdict)],
            set_by: String::new(),
        }
    }
}

struct DoubtsByService<'a>(HashMap<&'a str, Vec<&'a Diagnostic>>);

impl<'a> DoubtsByService<'a> {
    fn of(diagnostics: &'a [Diagnostic]) -> Self {
        let mut by_service = HashMap::<_, Vec<_>>::new();
        for doubt in diagnostics.iter().filter(|one| one.is_doubt()) {
            for service in doubt.services() {
                by_service.entry(service).or_default().push(doubt);
            }
        }
        Self(by_service)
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

fn table(rows: impl IntoIterator<Item = VerdictRow>) -> Block {
    let mut table = Table::new(&[
        "Service",
        ">Worst case",
        ">Current",
        ">Recommended",
        ">Limit",
        "Verdict",
        "Set by",
        "?In the file",
    ]);
    for row in rows {
        table.push([
            row.service,
            cell(row.worst_case),
            row.current,
            request_cell(row.recommended),
            cell(row.limit.map(Quantity)),
            row.verdict.join("; "),
            row.set_by,
            row.name,
        ]);
    }
    Block::Verdicts(table.without_empty_columns())
}
