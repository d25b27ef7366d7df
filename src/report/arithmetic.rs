//! Shows how each request was worked out.

use model::record::{Policy, Projection, ServiceRecord, TailKind, TailRecord};
use model::sizing::{Measurement, Sizing, Term};
use units::{Bytes, Overflow, Quantity};

use super::Report;
use super::document::{Block, Table, cell};

/// Returns a line that sums up each request, and then a table of the tails. Of several results,
/// only the one that sets a service's request is shown.
pub fn blocks(report: &Report) -> Result<Vec<Block>, Overflow> {
    let mut sums = Vec::new();
    let mut tails = Table::new(&["Service", "Tail", ">Size", "Source"]);
    for Measurement { record, service, .. } in report.deciding_measurements() {
        let Some(sizing) = Sizing::of(service, record.policy)? else { continue };
        sums.push(format!("{}: {}", service.name, in_a_line(service, record.policy, &sizing)));
        for term in &sizing.terms {
            let size = term.bytes.map_or("absent".into(), |bytes| bytes.to_string());
            tails.push([service.name.clone(), term.tail.name.clone(), size, source(term)]);
        }
    }
    let mut blocks = Vec::new();
    if !sums.is_empty() {
        blocks.push(Block::List(sums));
    }
    if !tails.rows.is_empty() {
        blocks.push(tails.into_block());
    }
    Ok(blocks)
}

/// Writes a request's sum. The request is also given in the sum's own units, since 14.60 GB would
/// otherwise seem to be rounded down to 14Gi.
pub fn in_a_line(service: &ServiceRecord, policy: Policy, sizing: &Sizing) -> String {
    let is_projected = |term: &&Term| term.is_added && term.tail.kind == TailKind::Projected;
    let projected = sizing.terms.iter().filter(is_projected).filter_map(|term| term.bytes);
    let projected = match Bytes::saturating_total(projected) {
        Bytes::ZERO => String::new(),
        sum => format!(", {sum} of it projected"),
    };
    let sum = match sizing.worst_case.above(sizing.peak) {
        Bytes::ZERO if service.observed().is_some() => format!("{} observed peak", sizing.peak),
        Bytes::ZERO => format!("{} peak", sizing.peak),
        tails => format!("({} peak + {tails} of tails{projected})", sizing.peak),
    };
    let is_at_minimum =
        service.policy.minimum.is_some_and(|least| least > sizing.with_margin.max(policy.round_to));
    let how = if is_at_minimum { "raised to the minimum," } else { "rounded up to" };
    let today = Bytes::saturating_total([sizing.request, service.request.top_up]);
    let mut line = format!(
        "{} x {sum} = {}, {how} {} ({})",
        policy.margin,
        sizing.with_margin,
        sizing.request,
        Quantity(sizing.request)
    );
    if today > sizing.request {
        line += &format!("; raised to {} to cover its pod", Quantity(today));
    }
    if let Some(stored) = service.request.bytes
        && stored > today
    {
        line += &format!("; the result holds {}", Quantity(stored));
    }
    line
}

/// Says how the size of `tail`, a piece of rare extra work, was found: by measuring, from the
/// image, as declared, or by projection.
pub fn origin_of(tail: &TailRecord) -> String {
    match tail.kind {
        TailKind::Measured => "measured".to_owned(),
        TailKind::CopyUp => format!("sized from the image: {}", cell(tail.path.as_ref())),
        TailKind::Declared => "declared".to_owned(),
        TailKind::Projected => {
            let how = |found: &Projection| {
                format!("the growth of \"{}\", over {}", found.step, found.over_ms)
            };
            format!("projected: {}", cell(tail.projection.as_ref().map(how)))
        }
    }
}

fn source(term: &Term) -> String {
    let tail = term.tail;
    if tail.absent {
        return "optional, and not in this image".to_owned();
    }
    let mut text = origin_of(tail);
    if term.overlap > Bytes::ZERO {
        text += &format!(", less {} that another tail counts", term.overlap);
    }
    if term.is_added && !tail.counted {
        text += "; added, since it ran before a counted tail and may have done its work";
    }
    if let Some(request) = term.request_if_counted {
        text += &format!("; not counted, would make {}", Quantity(request));
    }
    text + &cell(tail.reason.as_ref().map(|reason| format!(". {reason}")))
}
