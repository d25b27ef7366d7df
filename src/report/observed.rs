//! What was seen of running pods, with a row for each workload.

use model::record::{ObservationRecord, Record};

use super::Report;
use super::document::{Block, Table, cell};
use super::sparkline::sparkline;
use super::verdicts::request_cell;

pub fn blocks(report: &Report) -> Vec<Block> {
    let mut table =
        Table::new(&["Workload", ">Pods", ">Seen for", ">Median peak", ">p99 peak", ">Request"]);
    let mut sparklines = Vec::new();
    for record in report.records {
        for pod in &record.pods {
            let Some(observed) = &pod.observed else { continue };
            let title = report.title_of(record, &pod.name);
            if pod.series.len() > 1 {
                sparklines.push([title.clone(), sparkline(&pod.series), String::new()]);
            }
            // The percentiles of one pod would only repeat its peak.
            let has_several_pods = observed.pods > 1;
            table.push([
                title,
                observed.pods.to_string(),
                observed.duration().to_string(),
                cell(has_several_pods.then_some(observed.median_bytes)),
                cell(has_several_pods.then_some(observed.p99_bytes)),
                request_cell(observed.requested_bytes),
            ]);
        }
    }
    if table.rows.is_empty() {
        return Vec::new();
    }
    vec![table.into_block(), Block::Sparklines(sparklines)]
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
