//! The foot of a report: where the bytes went, each step, and what exactly was measured.

use std::path::Path;

use model::record::{Breakdown, Figure, ProbeKind, Record, Run, ServiceRecord};
use model::sizing::Measurement;
use units::Bytes;

use super::document::{Block, Table, cell};
use super::{Report, observed};

pub fn blocks(report: &Report) -> Vec<Block> {
    let mut blocks = Vec::new();
    for Measurement { record, service, .. } in Measurement::all(report.records) {
        if record.is_observed() {
            continue;
        }
        let title = report.title_of(record, &service.name);
        if let Some(breakdown) = &service.evidence.breakdown {
            blocks.push(Block::Detail {
                summary: format!("{title}: where the bytes went"),
                blocks: where_bytes_went("At or near the peak", breakdown),
            });
        }
        let mut inner = vec![facts(service)];
        if !service.evidence.steps().is_empty() {
            inner.push(steps(service));
        }
        for tail in &service.evidence.tails {
            let lead = format!("At or near the peak of \"{}\"", tail.name);
            inner.extend(tail.breakdown.iter().flat_map(|found| where_bytes_went(&lead, found)));
        }
        let summary = format!("{title}: image, steps and sampling");
        blocks.push(Block::Detail { summary, blocks: inner });
    }
    let sources = report.records.iter().flat_map(|record| {
        [Block::Paragraph(provenance(report, record))].into_iter().chain(inputs(record))
    });
    blocks.extend(Block::detail("Where the figures come from", sources.collect()));
    blocks
}

/// Lists what all the services of a measurement were run with.
fn inputs(record: &Record) -> Option<Block> {
    let run = record.measured()?;
    let mut lines = Vec::from_iter(record.pin().iter().map(|pin| format!("Pin: {pin}")));
    for (name, value) in record.variables() {
        lines.push(format!("Variable {name}: {value}"));
    }
    lines.push(format!("Workload hash: {}", run.workload_hash));
    Some(Block::List(lines))
}

fn where_bytes_went(lead: &str, breakdown: &Breakdown) -> Vec<Block> {
    let mut parts = match breakdown.copied_up {
        Some(copied) => vec![
            format!("{} of new files", breakdown.layer.above(copied)),
            format!("{copied} of copy-up from the image"),
        ],
        None => vec![format!("{} in the layer", breakdown.layer)],
    };
    let files = (breakdown.files.unwrap_or_default(), "of mounted files");
    for (bytes, what) in
        [(breakdown.empty_dirs, "in emptyDirs"), (breakdown.logs, "of logs"), files]
    {
        if bytes > Bytes::ZERO {
            parts.push(format!("{bytes} {what}"));
        }
    }
    let summary = format!("{lead}: {}; {} inodes.", parts.join(", "), breakdown.inodes);

    let mut directories: Vec<_> = breakdown.directories.iter().collect();
    directories.sort_by_key(|directory| Path::new(&directory.path));
    let mut table = Table::new(&["Directory", ">Size", "Holds"]);
    for directory in directories {
        let holds = directory.copied_up.map(|copied| {
            let new = directory.bytes.above(copied);
            if copied.0 <= new.0 / 100 {
                "new files".to_owned()
            } else if new.0 <= copied.0 / 100 {
                "copy-up".to_owned()
            } else {
                format!("{copied} copy-up, {new} new")
            }
        });
        table.push([directory.path.clone(), directory.bytes.to_string(), cell(holds)]);
    }
    let mut blocks = vec![Block::Paragraph(summary)];
    if !table.rows.is_empty() {
        blocks.push(table.into_block());
    }
    blocks
}

fn steps(service: &ServiceRecord) -> Block {
    let mut table = Table::new(&["Step", ">Time", ">Peak", ">Growth", ">SizeRw peak"]);
    for step in service.evidence.steps() {
        let on_disk = step.usage.on_disk;
        table.push([
            step.title(),
            step.duration_ms.to_string(),
            cell(on_disk.map(|usage| usage.peak)),
            cell(step.usage.get(service.evidence.basis).map(|usage| usage.growth)),
            cell(step.usage.size_rw.map(|usage| usage.peak)),
        ]);
    }
    table.into_block()
}

fn facts(service: &ServiceRecord) -> Block {
    let mut table = Table::new(&["Fact", "Value"]);
    let mut row = |fact: &str, value: String| table.push([fact.to_owned(), value]);
    row("Image", service.evidence.image.clone());
    let Some(measured) = service.measured() else {
        return table.into_block();
    };
    row("Image id", measured.image_id.clone());
    let layers = measured.image_layers.digests.len();
    if measured.image_bytes > Bytes::ZERO {
        row(
            "Image size",
            format!("{}, {}; layers: {layers}", measured.image_bytes, measured.platform),
        );
    }
    if let Some(node) = &measured.node {
        row(
            "Node",
            format!(
                "{}, {}; runtime class: {}",
                node.name, node.container_runtime, measured.runtime
            ),
        );
    }
    if let Some(figure) = measured.kubelet {
        row("Layer at the end", format!("{} by the kubelet, {} by us", figure.layer, figure.ours));
    }
    for dir in service.evidence.empty_dirs.iter().flatten() {
        row(&format!("Peak of {}", dir.path), dir.peak.to_string());
    }
    if let Some(probe) = measured.probe {
        let how = match probe {
            ProbeKind::Direct => "directly",
            ProbeKind::Helper => "by a helper container",
            ProbeKind::Du => "by du in a helper container",
            ProbeKind::Inside => "from inside the container",
        };
        row("Layer read", how.to_owned());
    }
    for figure in [Figure::OnDisk, Figure::SizeRw] {
        if let Some(sampling) = measured.sampling.get(figure) {
            let taken = sampling.readings;
            let lost = sampling.lost;
            let gap = sampling.longest_gap_ms;
            let fact = format!("Readings, {}", figure.label());
            row(&fact, format!("{taken} taken, {lost} lost, at most {gap} apart"));
            if let Some(why) = &sampling.fell_back_to_walking {
                row("Fell back to walking", why.clone());
            }
        }
    }
    table.into_block()
}

pub fn provenance(report: &Report, record: &Record) -> String {
    let samplings =
        record.services.iter().filter_map(|service| Some(&service.measured()?.sampling));
    let samplings = samplings.flat_map(|both| [&both.on_disk, &both.size_rw]).flatten();
    let lost = samplings.map(|sampling| sampling.lost).fold(0, u64::saturating_add);
    let label = if report.records.len() > 1 {
        record.label_among(report.records) + ": "
    } else {
        String::new()
    };
    let engine = match &record.run {
        Run::Observed(observation) => return label + &observed::provenance(record, observation),
        Run::Measured(run) => &run.engine,
    };
    let losses = if lost > 0 { format!(" Readings lost: {lost}.") } else { String::new() };
    format!(
        "{label}Measured on {}, with {} {} on {} and layersize {}.{losses}",
        record.measured_at.strftime("%F %R UTC"),
        engine.name(),
        engine.version,
        engine.store(),
        record.layersize_version,
    )
}
