//! What each container wrote in its ordinary steps, and any failure.

use super::Report;
use super::document::{Block, Table, cell};
use super::pods;
use super::sparkline::sparkline;
use super::verdicts::request_cell;
use crate::record::{Failure, Usage};
use crate::sizing::Source;

pub fn blocks(report: &Report) -> Vec<Block> {
    let mut blocks = vec![containers(report)];
    if Source::all(report.records).any(|source| !source.service.tails.is_empty()) {
        let note = "That table leaves out the tails: what a bad day adds.";
        blocks.push(Block::Paragraph(note.to_owned()));
    }
    blocks.extend(pods::blocks(report));
    let sparklines: Vec<_> = Source::all(report.records).filter_map(|s| trend(report, s)).collect();
    if !sparklines.is_empty() {
        blocks.push(Block::Sparklines(sparklines));
    }
    for Source { record, service } in Source::all(report.records).filter(|_| report.states_failures)
    {
        if let Some(failure) = &service.failure {
            blocks.extend(failed(&report.title_of(record, &service.name), failure));
        }
    }
    blocks
}

fn containers(report: &Report) -> Block {
    let mut table = Table::new(&[
        "Result",
        "Container",
        "Action",
        ">Ephemeral storage (final / peak)",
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

fn failed(title: &str, failure: &Failure) -> Vec<Block> {
    let mut blocks = vec![Block::Paragraph(format!("No recommendation for {title}: {failure}"))];
    blocks.extend((!failure.output.is_empty()).then(|| Block::Verbatim(failure.output.clone())));
    blocks
}
