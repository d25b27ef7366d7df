//! The table that leads: for each service, what it needs, what it has, and whether that will do.

use super::Report;
use super::document::{Block, Document, Table, cell};
use crate::gate::{Comparison, Verdict};
use crate::sizing::{Doubt, Largest, doubts_about};
use crate::units::{Bytes, Overflow, Quantity};

#[derive(Default)]
struct Row {
    service: String,
    name: String,
    worst_case: Option<Bytes>,
    current: String,
    recommended: Option<Bytes>,
    limit: Option<Bytes>,
    verdict: Vec<String>,
    set_by: String,
}

/// What `check` prints: the table, and the command that mends a failure.
pub fn check_document(comparisons: &[Comparison], mend: Option<&str>) -> Document {
    let mut blocks = vec![table(comparisons.iter().map(Row::of_comparison))];
    if let Some(command) = mend {
        blocks.push(Block::Paragraph("To mend it:".to_owned()));
        blocks.push(Block::Verbatim(command.to_owned()));
    }
    Document(blocks)
}

pub fn block(report: &Report) -> Result<Block, Overflow> {
    let mut rows = Vec::new();
    for largest in &report.requests {
        let service = &largest.set_by.service.name;
        let places = report.judgement.comparisons.iter().filter(|c| c.services.contains(service));
        let mut own: Vec<_> = places.map(Row::of_comparison).collect();
        if own.is_empty() {
            own.push(Row::of_request(largest));
        }
        let (caveat, several) = (caveat(largest)?, report.records.len() > 1);
        rows.extend(own.into_iter().map(|mut row| {
            row.verdict.extend(caveat.clone());
            let set_by = cell(several.then(|| largest.set_by.record.label_among(report.records)));
            Row { service: service.clone(), set_by, ..row }
        }));
    }
    Ok(table(rows))
}

/// A request as a quantity, or that there is none.
pub fn request_cell(request: Option<Bytes>) -> String {
    request.map_or_else(|| "none".to_owned(), |bytes| Quantity(bytes).to_string())
}

impl Row {
    fn of_request(largest: &Largest) -> Self {
        Self {
            worst_case: largest.worst_case(),
            recommended: largest.request,
            limit: largest.set_by.service.limit_bytes,
            verdict: Vec::from_iter(largest.request.is_none().then(|| "INCOMPLETE".to_owned())),
            ..Self::default()
        }
    }

    fn of_comparison(comparison: &Comparison) -> Self {
        let verdict = match comparison.verdict {
            Verdict::Missing => "MISSING",
            Verdict::TooLow => "TOO LOW",
            Verdict::Enough => "ok",
            Verdict::FarAbove => "ok, far above need",
            Verdict::LimitMissing => "LIMIT MISSING",
            Verdict::LimitTooLow => "LIMIT TOO LOW",
            Verdict::SizeLimitMissing => "sizeLimit MISSING",
            Verdict::SizeLimitTooLow => "sizeLimit TOO LOW",
            Verdict::Rejected => "REJECTED",
        };
        Self {
            service: comparison.service.clone(),
            name: comparison.name.clone(),
            worst_case: Some(comparison.worst_case_bytes),
            current: comparison.current.as_ref().map_or("none".into(), ToString::to_string),
            recommended: Some(comparison.recommended_bytes),
            limit: comparison.recommended_limit_bytes,
            verdict: vec![verdict.to_owned()],
            set_by: String::new(),
        }
    }
}

/// The doubts about a request, in a few words.
fn caveat(largest: &Largest) -> Result<Option<String>, Overflow> {
    let mut doubts = indexmap::IndexSet::new();
    for source in largest.sources.iter().filter(|_| largest.request.is_some()) {
        doubts.extend(doubts_about(*source)?.iter().filter_map(|notice| notice.warning.doubt()));
    }
    let kinds: Vec<_> = doubts.iter().map(ToString::to_string).collect();
    Ok(if doubts.contains(&Doubt::SIZED_ON_SIZE_RW) {
        Some("SizeRw: may be far too low".to_owned())
    } else {
        (!kinds.is_empty()).then(|| format!("in doubt: {}", kinds.join(", ")))
    })
}

fn table(rows: impl IntoIterator<Item = Row>) -> Block {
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
