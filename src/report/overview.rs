//! The head of a report: what each container wrote, the requests, and any failure.

use super::Report;
use super::document::{Block, Table, cell};
use super::sparkline::sparkline;
use crate::record::{Failure, Figure, Usage};
use crate::sizing::Source;
use crate::units::{Bytes, Quantity};

pub fn blocks(report: &Report) -> Vec<Block> {
    let mut blocks = vec![Block::Title(title(report)), containers(report)];
    let sparklines: Vec<_> = Source::all(report.records).filter_map(|s| trend(report, s)).collect();
    if !sparklines.is_empty() {
        blocks.push(Block::Sparklines(sparklines));
    }
    blocks.push(requests(report));
    if !report.comparisons.is_empty() {
        blocks.push(super::Comparison::table(&report.comparisons).into_block());
    }
    for Source { record, service } in Source::all(report.records) {
        if let Some(failure) = &service.failure {
            blocks.extend(failed(&report.title_of(record, &service.name), failure));
        }
    }
    blocks
}

/// A request as a quantity, or why there is none.
pub fn request_cell(request: Option<Bytes>) -> String {
    request.map_or_else(|| "none: incomplete".to_owned(), |bytes| Quantity(bytes).to_string())
}

fn title(report: &Report) -> String {
    match report.records {
        [record] => {
            let pin = record.pin.as_ref().map(|pin| format!(" at {}", pin.short()));
            format!("Ephemeral storage: {}{}", record.workload, cell(pin))
        }
        all => format!("Ephemeral storage: {} results", all.len()),
    }
}

fn containers(report: &Report) -> Block {
    let mut table = Table::new(&[
        "Result",
        "Container",
        "Action",
        ">Writable layer (final / peak)",
        ">SizeRw (final / peak)",
        ">Request",
    ]);
    let pair = |usage: Option<Usage>| match usage {
        Some(usage) => format!("{} / {}", usage.r#final, usage.peak),
        None => "not measured".to_owned(),
    };
    let several = report.records.len() > 1;
    for Source { record, service } in Source::all(report.records) {
        table.push([
            cell(several.then(|| record.label_among(report.records))),
            service.name.clone(),
            service.action.clone(),
            pair(service.on_disk),
            pair(service.size_rw),
            cell(several.then(|| request_cell(service.request_bytes))),
        ]);
    }
    table.into_block()
}

fn trend(report: &Report, Source { record, service }: Source) -> Option<[String; 3]> {
    let series = &service.sampling.get(service.basis)?.series;
    let (end, highest) = (series.last()?.0, series.iter().map(|point| point.1).max()?);
    let caption = format!("up to {highest} in {end}");
    Some([report.title_of(record, &service.name), sparkline(series), caption])
}

fn requests(report: &Report) -> Block {
    let mut table = Table::new(&["Service", ">Request", "Set by", "Basis"]);
    for largest in &report.requests {
        let Source { record, service } = largest.set_by;
        let is_rough = largest.sources.iter().any(|s| s.service.basis == Figure::SizeRw);
        table.push([
            service.name.clone(),
            request_cell(largest.request),
            cell((report.records.len() > 1).then(|| record.label_among(report.records))),
            cell(is_rough.then_some("SizeRw: may be far too low")),
        ]);
    }
    table.into_block()
}

fn failed(title: &str, failure: &Failure) -> Vec<Block> {
    let mut blocks = vec![Block::Paragraph(format!("No recommendation for {title}: {failure}"))];
    blocks.extend((!failure.output.is_empty()).then(|| Block::Verbatim(failure.output.clone())));
    blocks
}
