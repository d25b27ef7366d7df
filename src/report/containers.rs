//! Shows what each container wrote during its ordinary work, and any failure.

use model::record::{Failure, Usage};
use model::sizing::Measurement;

use super::Report;
use super::document::{Block, Table, cell};
use super::sparkline::sparkline;
use super::verdicts::request_cell;

pub fn sparklines(report: &Report) -> Option<Block> {
    let rows: Vec<_> = Measurement::all(report.records)
        .filter_map(|measurement| sparkline_row(report, measurement))
        .collect();
    (!rows.is_empty()).then_some(Block::Sparklines(rows))
}

/// Says why each service that failed has no request.
pub fn failures(report: &Report) -> Vec<Block> {
    let mut blocks = Vec::new();
    for Measurement { record, service, .. } in Measurement::all(report.records) {
        if let Some(failure) = service.evidence.failure() {
            blocks.extend(failed(&report.title_of(record, &service.name), failure));
        }
    }
    blocks
}

/// How much the table of actions says of each measurement.
#[derive(Clone, Copy, PartialEq)]
pub enum Figures {
    /// The table shows the final and the peak size, both on disk and by Docker's SizeRw.
    All,
    /// The table shows only the peak that the request is worked out from.
    PeakOnly,
}

/// Returns one table of the actions of all the results. Where a service is in several results,
/// its largest request is marked.
pub fn actions(report: &Report, figures: Figures) -> Block {
    let mut table = Table::new(&[
        "Service",
        "Result",
        "Action",
        ">Peak",
        ">On disk (final / peak)",
        ">SizeRw (final / peak)",
        ">Recommended",
    ]);
    let pair = |usage: Option<Usage>| match usage {
        Some(usage) => format!("{} / {}", usage.r#final, usage.peak),
        None => "not measured".to_owned(),
    };
    let has_several_results = report.records.len() > 1;
    for largest in &report.requests {
        let mut action_above = None;
        for need in largest.all() {
            let Measurement { record, service, .. } = need.measurement(report.records);
            let is_new_action = action_above != Some(&service.action);
            action_above = Some(&service.action);
            let mut request = request_cell(need.request);
            let is_largest = std::ptr::eq(need, largest.set_by());
            if is_largest && need.request.is_some() && largest.all().len() > 1 {
                request += " (largest)";
            }
            let peak = service.evidence.usage(service.evidence.basis).map(|usage| usage.peak);
            let shows_all = figures == Figures::All && !record.is_observed();
            table.push([
                service.name.clone(),
                cell(has_several_results.then(|| record.label_among(report.records))),
                cell(is_new_action.then_some(&service.action)),
                if shows_all { String::new() } else { cell(peak) },
                if shows_all { pair(service.evidence.on_disk) } else { String::new() },
                if shows_all { pair(service.evidence.size_rw) } else { String::new() },
                cell(has_several_results.then_some(request)),
            ]);
        }
    }
    table.into_block()
}

fn sparkline_row(
    report: &Report,
    Measurement { record, service, .. }: Measurement,
) -> Option<[String; 3]> {
    let series = &service.measured()?.sampling.get(service.evidence.basis)?.series;
    let end = series.last()?.0;
    let highest = series.iter().map(|point| point.1).max()?;
    let caption = format!("up to {highest} in {end}");
    Some([report.title_of(record, &service.name), sparkline(series), caption])
}

fn failed(title: &str, failure: &Failure) -> Vec<Block> {
    let mut blocks = vec![Block::Paragraph(format!("No recommendation for {title}: {failure}"))];
    if !failure.output.is_empty() {
        blocks.push(Block::Verbatim(failure.output.clone()));
    }
    blocks
}
