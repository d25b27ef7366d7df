//! Each request's arithmetic, term by term.

use super::Report;
use super::document::{Block, Table, cell};
use crate::record::{Policy, ServiceRecord, TailKind};
use crate::sizing::{Sizing, Source, Term};
use crate::units::{Bytes, Overflow, Quantity};

/// Over several results, only for the ones that set a request.
pub fn blocks(report: &Report) -> Result<Vec<Block>, Overflow> {
    let mut blocks = Vec::new();
    for Source { record, service } in report.requests.iter().map(|largest| largest.set_by) {
        let Some(sizing) = Sizing::of(service, record.policy)? else { continue };
        blocks.push(Block::Detail {
            summary: format!(
                "{}: {} x {} gives {}",
                report.title_of(record, &service.name),
                record.policy.margin,
                sizing.tail,
                Quantity(sizing.request)
            ),
            blocks: vec![terms(service, record.policy, &sizing)],
            always: true,
        });
    }
    Ok(blocks)
}

fn terms(service: &ServiceRecord, policy: Policy, sizing: &Sizing) -> Block {
    let mut table = Table::new(&["Term", ">Size", "Source"]);
    let mut row = |term: String, size: String, source: String| table.push([term, size, source]);
    let measured = format!("measured, {}", service.basis.label());
    row("peak of the ordinary steps".into(), sizing.peak.to_string(), measured);
    for term in &sizing.terms {
        let is_added = term.tail.counted && term.bytes.is_some();
        let name = if is_added {
            format!("+ {}", term.tail.name)
        } else {
            format!("({})", term.tail.name)
        };
        row(name, term.bytes.map_or("absent".into(), |bytes| bytes.to_string()), source(term));
    }
    row("= tail".into(), sizing.tail.to_string(), String::new());
    // In the request's own units too, or 394 MB would seem to round down to 384Mi.
    let in_binary = humansize::format_size(sizing.with_margin.0, humansize::BINARY);
    row(
        format!("x {}", policy.margin),
        sizing.with_margin.to_string(),
        format!("margin; that is {in_binary}"),
    );
    if let Some(minimum) = service.policy.minimum {
        row("at least".into(), Quantity(minimum).to_string(), "minimum".into());
    }
    let rounding = format!("rounded up to a multiple of {}", Quantity(policy.round_to));
    row("= request".into(), Quantity(sizing.request).to_string(), rounding);
    table.into_block()
}

fn source(term: &Term) -> String {
    let tail = term.tail;
    if tail.absent {
        return "optional, and not in this image".to_owned();
    }
    let mut text = match tail.kind {
        TailKind::Measured => "measured".to_owned(),
        TailKind::CopyUp => format!("sized from the image: {}", cell(tail.path.as_ref())),
        TailKind::Declared => "declared".to_owned(),
    };
    if term.overlap > Bytes::ZERO {
        text += &format!(", less {} that another tail counts", term.overlap);
    }
    if let Some(request) = term.request_if_counted {
        text += &format!("; not counted, would make {}", Quantity(request));
    }
    text + &cell(tail.reason.as_ref().map(|reason| format!(". {reason}")))
}
