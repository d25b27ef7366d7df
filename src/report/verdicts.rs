//! The first table of a report: for each service, the request that it needs, the one that it has,
//! and whether that will do.

use indexmap::IndexSet;

use super::Report;
use super::document::{Block, Document, Table, cell};
use super::model::measurement_of;
use crate::gate::{Comparison, OtherPod, Verdict};
use crate::sizing::{Doubt, Largest, Warning};
use crate::units::{Bytes, Quantity};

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
    comparisons: &[Comparison],
    other_pods: &[OtherPod],
    mend: Option<&str>,
) -> Document {
    let mut blocks = Vec::new();
    if !comparisons.is_empty() {
        blocks.push(table(comparisons.iter().map(VerdictRow::of_comparison)));
    }
    if !other_pods.is_empty() {
        let mut table = Table::new(&["Pod with no result", ">Request", "Verdict"]);
        for OtherPod { name, request_bytes, .. } in other_pods {
            let verdict = if request_bytes.is_some() { "has a request" } else { "MISSING" };
            table.push([name.clone(), request_cell(*request_bytes), verdict.to_owned()]);
        }
        blocks.push(Block::Verdicts(table));
    }
    if let Some(command) = mend {
        blocks.push(Block::Paragraph("To mend it:".to_owned()));
        blocks.push(Block::Verbatim(command.to_owned()));
    }
    Document(blocks)
}

pub fn block(report: &Report) -> Block {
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
            row.verdict.extend(doubts_in_brief(largest));
            if report.records.len() > 1 {
                row.set_by = report.records[need.result_index].label_among(report.records);
            }
            rows.push(row);
        }
    }
    table(rows)
}

pub fn verdict_cell(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Missing => "MISSING",
        Verdict::TooLow => "TOO LOW",
        Verdict::Enough => "ok",
        Verdict::FarAbove => "ok, far above need",
        Verdict::LimitMissing => "LIMIT MISSING",
        Verdict::LimitTooLow => "LIMIT TOO LOW",
        Verdict::SizeLimitMissing => "sizeLimit MISSING",
        Verdict::SizeLimitTooLow => "sizeLimit TOO LOW",
        Verdict::Rejected => "REJECTED",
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
            limit: measurement_of(largest.set_by(), report.records).service.limit_bytes,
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
            verdict: vec![verdict_cell(comparison.verdict).to_owned()],
            set_by: String::new(),
        }
    }
}

/// Names in a few words the reasons why a recommended request may be too low. Returns `None` if
/// there is no such reason, or no request.
fn doubts_in_brief(largest: &Largest) -> Option<String> {
    let doubts: IndexSet<Doubt> = largest.doubts().filter_map(Warning::doubt).collect();
    if doubts.is_empty() || largest.request().is_none() {
        None
    } else if doubts.contains(&Doubt::SizedOnSizeRw) {
        Some("SizeRw: may be far too low".to_owned())
    } else {
        let names: Vec<_> = doubts.iter().map(ToString::to_string).collect();
        Some(format!("in doubt: {}", names.join(", ")))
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
