//! Shows how each request was worked out, term by term.

use model::record::{Policy, Projection, ServiceRecord, TailKind, TailRecord};
use model::sizing::{Measurement, Sizing, Term};
use units::{Bytes, Overflow, Quantity};

use super::Report;
use super::document::{Block, Table, cell};

/// Returns a line that sums up each request, and then a table of its terms. Of several results,
/// only the one that sets a service's request is shown.
pub fn blocks(report: &Report) -> Result<Vec<Block>, Overflow> {
    let mut lines = Vec::new();
    let mut details = Vec::new();
    for Measurement { record, service, .. } in report.deciding_measurements() {
        let Some(sizing) = Sizing::of(service, record.policy)? else { continue };
        let title = report.title_of(record, &service.name);
        lines.push(format!("{title}: {}", in_a_line(service, record.policy, &sizing)));
        let blocks = vec![terms(service, record.policy, &sizing)];
        details.push(Block::Detail { summary: format!("{title}: each term"), blocks });
    }
    Ok([Block::List(lines)].into_iter().chain(details).collect())
}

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
        "{} x {sum} = {}, {how} {}",
        policy.margin,
        sizing.with_margin.in_binary_units(),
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

fn terms(service: &ServiceRecord, policy: Policy, sizing: &Sizing) -> Block {
    let mut table = Table::new(&["Term", ">Size", "Source"]);
    let mut row = |term: String, size: String, source: String| table.push([term, size, source]);
    if service.observed().is_some() {
        row("peak of the running pods".into(), sizing.peak.to_string(), service.action.clone());
    } else {
        let measured = format!("measured, {}", service.evidence.basis.label());
        row("peak of the ordinary steps".into(), sizing.peak.to_string(), measured);
    }
    for term in &sizing.terms {
        let is_added = term.is_added && term.bytes.is_some();
        let name = if is_added {
            format!("+ {}", term.tail.name)
        } else {
            format!("({})", term.tail.name)
        };
        row(name, term.bytes.map_or("absent".into(), |bytes| bytes.to_string()), source(term));
    }
    row("= worst case".into(), sizing.worst_case.to_string(), String::new());
    let margin = format!("margin; that is {}", sizing.with_margin.in_binary_units());
    row(format!("x {}", policy.margin), sizing.with_margin.to_string(), margin);
    if let Some(minimum) = service.policy.minimum {
        row("at least".into(), Quantity(minimum).to_string(), "minimum".into());
    }
    let rounding = format!("rounded up to a multiple of {}", Quantity(policy.round_to));
    row("= request".into(), Quantity(sizing.request).to_string(), rounding);
    if service.request.top_up > Bytes::ZERO {
        let why = "so that the pod's request covers its worst case".into();
        row("+ for its pod".into(), Quantity(service.request.top_up).to_string(), why);
    }
    table.into_block()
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
