//! What was seen of running pods, with a row for each workload.

use model::record::{ObservationRecord, Record};
use units::Quantity;

use super::Report;
use super::document::{Block, Table, cell};
use super::sparkline::sparkline;
use super::verdicts::request_cell;

pub fn blocks(report: &Report) -> Vec<Block> {
    let mut table = Table::new(&[
        "Workload",
        ">Pods",
        "?Seen for",
        ">Median",
        ">p99",
        ">Peak",
        ">Had",
        ">Needs",
    ]);
    let mut sparklines = Vec::new();
    for record in report.records {
        for pod in &record.pods {
            let Some(observed) = &pod.observed else { continue };
            let title = report.title_of(record, &pod.name);
            let peak = cell(pod.on_disk.map(|usage| usage.peak));
            if pod.series.len() > 1 {
                let caption = format!("up to {peak} in {}", observed.duration());
                sparklines.push([title.clone(), sparkline(&pod.series), caption]);
            }
            table.push([
                title,
                observed.pods.to_string(),
                observed.duration().to_string(),
                observed.median_bytes.to_string(),
                observed.p99_bytes.to_string(),
                peak,
                cell(observed.requested_bytes.map(Quantity)),
                request_cell(pod.request_bytes),
            ]);
        }
    }
    if table.rows.is_empty() {
        return Vec::new();
    }
    let note = "The median and the 99th percentile are of each running pod's own peak. Requests \
        rest on the highest.";
    let mut blocks = vec![table.into_block(), Block::Paragraph(note.to_owned())];
    if !sparklines.is_empty() {
        blocks.push(Block::Sparklines(sparklines));
    }
    blocks
}

pub fn provenance(record: &Record, observation: &ObservationRecord) -> String {
    format!(
        "Observed until {} from {}, grouped by {}, with layersize {}.",
        record.measured_at.strftime("%F %R UTC"),
        observation.source,
        observation.grouped_by,
        record.layersize_version,
    )
}
