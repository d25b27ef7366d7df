//! Shows the size of each pod of several containers, as the kubelet adds it up, with its layers,
//! logs and emptyDirs beneath it.

use super::Report;
use super::document::{Block, Table, cell};
use super::verdicts::request_cell;

pub fn blocks(report: &Report) -> Vec<Block> {
    let mut table = Table::new(&["Pod", ">Final", ">Peak", ">Worst case", ">Recommended"]);
    for record in report.records {
        for pod in record.pods.iter().filter(|pod| pod.is_shared()) {
            // Pods that were only observed are still running, so they have no final size.
            let final_size =
                pod.on_disk.filter(|_| pod.observed.is_none()).map(|usage| usage.r#final);
            table.push([
                report.title_of(record, &pod.name),
                cell(final_size),
                cell(pod.on_disk.map(|usage| usage.peak)),
                cell(pod.worst_case_bytes),
                request_cell(pod.request_bytes),
            ]);
            for part in &pod.parts {
                let last = part.r#final.to_string();
                let peak = part.peak.to_string();
                table.push([format!("· {}", part.part), last, peak, String::new(), String::new()]);
            }
        }
    }
    if table.rows.is_empty() { Vec::new() } else { vec![table.into_block()] }
}
