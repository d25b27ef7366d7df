//! The folded sections of a pull request's description, which a reviewer need not read.

use model::diagnostic::{Diagnostic, merge_alike};
use model::sizing::Measurement;

use crate::report::document::{Block, Table};
use crate::report::{Report, baseline, capacity, detail};

const DIRECTORIES_SHOWN: usize = 3;

const NOT_CURED: [&str; 3] = [
    "A request puts a pod last in line for eviction. It does not take it out of the line: if the \
     disk stays full, the pod still goes.",
    "The scheduler does not count images, so a node can accept requests that it has no room for.",
    "Work that writes more than the steps and tails above can still pass the request. Measure \
     again when the image or the work changes.",
];

/// Returns the folded sections at the end of the description. `warnings` are those that its open
/// part leaves out.
pub fn blocks(report: &Report, warnings: Vec<&Diagnostic>) -> Vec<Block> {
    let fold = |summary: &str, blocks| Block::Detail { summary: summary.to_owned(), blocks };
    let mut folds = Vec::new();
    if !warnings.is_empty() {
        let lines = merge_alike(warnings).iter().map(ToString::to_string).collect();
        folds.push(fold("Other warnings", vec![Block::List(lines)]));
    }
    if !report.baseline.is_empty() {
        folds.push(fold("Changes since the baseline", baseline::blocks(report)));
    }
    let mut on_the_node = Vec::from_iter(report.capacity.iter().flat_map(capacity::node_and_pods));
    on_the_node.push(Block::List(NOT_CURED.map(String::from).into()));
    folds.push(fold("What a request does not cure", on_the_node));

    let provenance = report.records.iter().map(|record| detail::provenance(report, record));
    let mut measured = vec![Block::List(provenance.collect())];
    measured.extend(largest_directories(report));
    measured.push(Block::Paragraph("For each step: report --format markdown".to_owned()));
    folds.push(fold("What was measured, and where the bytes went", measured));
    folds
}

fn largest_directories(report: &Report) -> Option<Block> {
    let mut table = Table::new(&["Service", "Directory", ">Size at the peak"]);
    for Measurement { service, .. } in report.deciding_measurements() {
        let directories =
            service.evidence.breakdown.iter().flat_map(|breakdown| &breakdown.directories);
        for directory in directories.take(DIRECTORIES_SHOWN) {
            table.push([service.name.clone(), directory.path.clone(), directory.bytes.to_string()]);
        }
    }
    if table.rows.is_empty() { None } else { Some(table.into_block()) }
}
