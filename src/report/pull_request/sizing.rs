//! What went into each request, and what did not.

use indexmap::{IndexMap, IndexSet};
use model::record::TailKind;
use model::sizing::{Measurement, Sizing, Term};
use units::{Bytes, Overflow, Quantity};

use crate::report::Report;
use crate::report::arithmetic::{in_a_line, origin_of};
use crate::report::document::{Block, cell};

/// Lists each piece of rare extra work that is added to a request, and then shows the arithmetic of
/// each request.
pub fn tails_and_rule(report: &Report) -> Result<Vec<Block>, Overflow> {
    let mut tails = Vec::new();
    let mut sums = Vec::new();
    for Measurement { record, service, .. } in report.deciding_measurements() {
        let Some(sizing) = Sizing::of(service, record.policy)? else { continue };
        for term in sizing.terms.iter().filter(|term| term.is_added) {
            let Some(bytes) = term.bytes else { continue };
            let tail = term.tail;
            let origin = match tail.kind {
                TailKind::CopyUp => "sized from the image".to_owned(),
                _ => origin_of(tail),
            };
            tails.push(format!(
                "{}, {}: {bytes}, {origin}.{}",
                service.name,
                tail.name,
                reason(term)
            ));
        }
        sums.push(format!("{}: {}", service.name, in_a_line(service, record.policy, &sizing)));
    }
    let mut blocks = Vec::new();
    if !tails.is_empty() {
        blocks.push(Block::Paragraph(
            "Rare work adds these sizes, called tails, to that peak:".to_owned(),
        ));
        blocks.push(Block::List(tails));
    }
    if !sums.is_empty() {
        let rule = "Each request is the peak plus the tails, times a margin, rounded up:";
        blocks.extend([Block::Paragraph(rule.to_owned()), Block::List(sums)]);
    }
    Ok(blocks)
}

/// Lists what takes room on a node, or could, and is in no request.
pub fn left_out(report: &Report) -> Result<Vec<String>, Overflow> {
    let mut lines = IndexSet::from([images(report)]);
    for Measurement { record, service, .. } in Measurement::all(report.records) {
        let Some(sizing) = Sizing::of(service, record.policy)? else { continue };
        for term in sizing.terms.iter().filter(|term| !term.is_added) {
            let Some(bytes) = term.bytes else { continue };
            let Some(request) = term.request_if_counted else { continue };
            lines.insert(format!(
                "{}, {}: {bytes}, which would make the request {}.{}",
                report.title_of(record, &service.name),
                term.tail.name,
                Quantity(request),
                reason(term)
            ));
        }
    }
    for Measurement { service, .. } in report.deciding_measurements() {
        let absent = service.evidence.tails.iter().filter(|tail| tail.absent);
        let names: Vec<_> = absent.map(|tail| tail.name.as_str()).collect();
        if !names.is_empty() {
            lines.insert(format!(
                "{}: its image lacks these optional tails: {}.",
                service.name,
                names.join(", ")
            ));
        }
    }
    Ok(lines.into_iter().collect())
}

fn images(report: &Report) -> String {
    let mut largest_images = IndexMap::<_, Bytes>::new();
    for Measurement { service, .. } in Measurement::all(report.records) {
        let largest = largest_images.entry(&service.name).or_default();
        *largest =
            service.measured().map_or(*largest, |measured| measured.image_bytes.max(*largest));
    }
    largest_images.retain(|_, size| *size > Bytes::ZERO);
    let sizes: Vec<_> =
        largest_images.iter().map(|(service, size)| format!("{size} for {service}")).collect();
    let sizes = if sizes.is_empty() { "their sizes are unknown".into() } else { sizes.join(", ") };
    format!("The images, which the kubelet does not charge to a pod: {sizes}.")
}

fn reason(term: &Term) -> String {
    cell(term.tail.reason.as_ref().map(|reason| format!(" {reason}")))
}
