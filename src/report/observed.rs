//! What was seen of running pods or containers: how many, the spread of their peaks, and the largest.

use std::cmp::Reverse;

use model::record::{LargePod, ObservationRecord, ObservedPods, PodRecord, Record};

use super::Report;
use super::document::{Block, Table, cell};
use super::sparkline::{bars, sparkline};
use super::verdicts::request_cell;

const HIGHEST_SHOWN: usize = 5;
/// A cluster has too many workloads to show the spread of each. JSON has them all.
const SPREADS_SHOWN: usize = 10;

struct Workload<'a> {
    title: String,
    pod: &'a PodRecord,
    seen: &'a ObservedPods,
    is_on_an_engine: bool,
}

fn workloads<'a>(report: &'a Report) -> impl Iterator<Item = Workload<'a>> {
    report.records.iter().flat_map(move |record| {
        record.pods.iter().filter_map(move |pod| {
            let is_on_an_engine = record.observation()?.engine.is_some();
            Some(Workload {
                title: report.title_of(record, &pod.name),
                pod,
                seen: pod.observed.as_ref()?,
                is_on_an_engine,
            })
        })
    })
}

/// Shows how far the pods of one workload differ, since one in fifty may set the request. An engine
/// may be shared, so there it also shows all that was taken.
pub fn spread(report: &Report) -> Vec<Block> {
    let mut workloads: Vec<_> =
        workloads(report).filter(|one| one.is_on_an_engine || one.seen.pods > 1).collect();
    workloads.sort_by_key(|one| Reverse(one.pod.worst_case_bytes));
    let (unit, count) = if workloads.iter().all(|one| one.is_on_an_engine) {
        ("Container", ">Containers")
    } else {
        ("Pod", ">Pods")
    };
    let mut spreads = Table::new(&[
        "Workload",
        count,
        "Peaks, low to high",
        ">Median peak",
        ">p99 peak",
        "Named volumes, not charged",
    ]);
    for (index, Workload { title, seen, is_on_an_engine, .. }) in workloads.iter().enumerate() {
        // The percentiles of one pod would only repeat its peak.
        let of_several = |text: String| cell((seen.pods > 1).then_some(text));
        if *is_on_an_engine || index < SPREADS_SHOWN {
            let [median, p99] =
                [seen.median_bytes, seen.p99_bytes].map(|size| of_several(size.to_string()));
            spreads.push([
                title.clone(),
                seen.pods.to_string(),
                of_several(bars(&seen.spread_bytes)),
                median,
                p99,
                seen.named_volumes.join(", "),
            ]);
        }
    }

    let mut highest: Vec<_> = workloads
        .iter()
        .flat_map(|one| one.seen.largest.iter().map(move |large| (one, large)))
        .collect();
    highest.sort_by_key(|(_, large)| Reverse(large.peak_bytes));
    let mut largest =
        Table::new(&[unit, ">Peak", "Largest directory", "Image", "?Compose project", "?Labels"]);
    for (workload, large) in highest.into_iter().take(HIGHEST_SHOWN) {
        let has_its_own_image =
            workload.seen.largest.iter().any(|other| other.image != large.image);
        let labels = large.labels.iter().filter(|(name, value)| {
            workload.seen.largest.iter().any(|other| other.labels.get(*name) != Some(value))
        });
        // Compose begins a container's name with its project's, unless the file names the container.
        let project = large.project.as_ref().filter(|project| !large.name.starts_with(*project));
        largest.push([
            large.name.clone(),
            large.peak_bytes.to_string(),
            cell(large.directories.first().map(|directory| &directory.path)),
            cell(large.image.as_ref().filter(|_| has_its_own_image)),
            cell(project),
            Vec::from_iter(labels.map(|(name, value)| format!("{name}={value}"))).join(", "),
        ]);
    }
    [spreads, largest]
        .into_iter()
        .filter(|table| !table.rows.is_empty())
        .map(Table::into_block)
        .collect()
}

pub fn details(report: &Report) -> Vec<Block> {
    let mut table = Table::new(&["Workload", ">Seen for", ">Request"]);
    let mut directories = Table::new(&["Container", ">SizeRw", "Directory at its peak", ">Size"]);
    let mut sparklines = Vec::new();
    for Workload { title, pod, seen, is_on_an_engine } in workloads(report) {
        if pod.series.len() > 1 {
            sparklines.push([title.clone(), sparkline(&pod.series), String::new()]);
        }
        table.push([
            title,
            seen.duration().to_string(),
            cell((!is_on_an_engine).then(|| request_cell(seen.requested_bytes))),
        ]);
        for LargePod { name, size_rw_bytes, directories: own, .. } in &seen.largest {
            for (index, directory) in own.iter().enumerate() {
                let is_first = index == 0;
                directories.push([
                    cell(is_first.then_some(name)),
                    cell(size_rw_bytes.filter(|_| is_first)),
                    directory.path.clone(),
                    directory.bytes.to_string(),
                ]);
            }
        }
    }
    if table.rows.is_empty() {
        return Vec::new();
    }
    let directories = (!directories.rows.is_empty()).then(|| directories.into_block());
    [table.into_block(), Block::Sparklines(sparklines)].into_iter().chain(directories).collect()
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
