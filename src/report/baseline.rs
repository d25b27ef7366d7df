//! What has changed since earlier results.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use model::record::{Figure, ServiceRecord};
use model::sizing::Measurement;
use serde::Serialize;
use units::{Bytes, Growth, Quantity};

use super::document::{Block, Table, cell};
use super::{Report, capacity};

const DIRECTORIES_SHOWN: usize = 5;

#[derive(Debug, Serialize)]
pub struct BaselineChanges {
    /// The ways in which the baseline and the new results were not measured alike.
    #[serde(rename = "conditions")]
    differences: Vec<String>,
    changes: Vec<SizeChange>,
}

#[derive(Debug, Serialize)]
struct SizeChange {
    service: String,
    item: SizeKind,
    name: String,
    before_bytes: Option<Bytes>,
    after_bytes: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
enum SizeKind {
    Request,
    Peak,
    Step,
    Tail,
    Directory,
}

impl BaselineChanges {
    /// Compares the report's results with its baseline. On both sides, each service is taken from
    /// the result that sets its request.
    pub fn of(report: &Report) -> Self {
        let mut found = Self { differences: Vec::new(), changes: Vec::new() };
        let earlier = &report.baseline_measurements;
        for Measurement { record, service, .. } in report.deciding_measurements() {
            let then = earlier.iter().find(|then| then.service.name == service.name);
            let old = then.map(|then| then.service);
            let baseline = then.map_or(&report.baseline[0], |then| then.record);
            let runs = baseline.measured().zip(record.measured());
            if record.is_observed() != baseline.is_observed() {
                found.note("A measurement is compared with an observation.".into());
            } else if runs.is_some_and(|(then, now)| then.workload_hash != now.workload_hash) {
                found.note("The workload has changed, so not every change is the images'.".into());
            }
            for (name, now) in record.variables() {
                if let Some(then) = baseline.variable(name).filter(|then| *then != now) {
                    found.note(format!("The variable {name} differs: {then} then, {now} now."));
                }
            }
            if !baseline.is_complete() {
                found.note("The baseline is incomplete, so its sizes may be too low.".into());
            }
            let stores = runs.map(|(then, now)| (then.engine.store(), now.engine.store()));
            if let Some((then, now)) = stores.filter(|(then, now)| then != now) {
                found.note(format!("The image store differs: {then} then, {now} now."));
            }
            let has_basis_changed =
                old.is_some_and(|old| old.evidence.basis != service.evidence.basis);
            if has_basis_changed {
                found.note(format!(
                    "{} has changed its basis, so its sizes are SizeRw.",
                    service.name
                ));
            }
            let figure = if has_basis_changed { Figure::SizeRw } else { service.evidence.basis };
            found.compare(&service.name, old, Some(service), figure);
        }
        for Measurement { service: old, .. } in earlier {
            if report.records.iter().all(|record| record.service(&old.name).is_none()) {
                found.compare(&old.name, Some(old), None, old.evidence.basis);
            }
        }
        found
    }

    fn note(&mut self, difference: String) {
        if !self.differences.contains(&difference) {
            self.differences.push(difference);
        }
    }

    fn compare(
        &mut self,
        service: &str,
        old: Option<&ServiceRecord>,
        new: Option<&ServiceRecord>,
        figure: Figure,
    ) {
        let before = old.map(|old| sizes(old, figure)).unwrap_or_default();
        let after = new.map(|new| sizes(new, figure)).unwrap_or_default();
        let keys = after.keys().chain(before.keys().filter(|key| !after.contains_key(*key)));
        let (mut directories, rest): (Vec<_>, Vec<_>) = keys
            .map(|key| SizeChange {
                service: service.to_owned(),
                item: key.0,
                name: key.1.clone(),
                before_bytes: before.get(key).copied(),
                after_bytes: after.get(key).copied(),
            })
            .partition(|change| change.item == SizeKind::Directory);
        let growth = |change: &SizeChange| {
            change.after_bytes.unwrap_or_default().above(change.before_bytes.unwrap_or_default())
        };
        directories.retain(|change| growth(change) > Bytes::ZERO);
        directories.sort_by_key(|change| Reverse(growth(change)));
        self.changes
            .extend(rest.into_iter().chain(directories.into_iter().take(DIRECTORIES_SHOWN)));
    }
}

/// Returns every size of a service that can be compared, by kind and name.
fn sizes(service: &ServiceRecord, figure: Figure) -> IndexMap<(SizeKind, String), Bytes> {
    let mut sizes = IndexMap::new();
    let mut add = |item, name: &str, bytes: Option<Bytes>| {
        sizes.extend(bytes.map(|bytes| ((item, name.to_owned()), bytes)));
    };
    add(SizeKind::Request, "", service.request.bytes);
    add(SizeKind::Peak, "", service.evidence.usage(figure).map(|usage| usage.peak));
    for step in service.evidence.steps() {
        add(SizeKind::Step, &step.title(), step.usage.get(figure).map(|usage| usage.peak));
    }
    for tail in &service.evidence.tails {
        add(SizeKind::Tail, &tail.name, tail.bytes.get(figure).copied());
    }
    if figure == Figure::OnDisk
        && let Some(breakdown) = &service.evidence.breakdown
    {
        for directory in &breakdown.directories {
            add(SizeKind::Directory, &directory.path, Some(directory.bytes));
        }
    }
    sizes
}

pub fn blocks(report: &Report) -> Vec<Block> {
    let Some(latest) = report.baseline.iter().map(|record| record.measured_at).max() else {
        return Vec::new();
    };
    let BaselineChanges { differences, changes } = BaselineChanges::of(report);
    let labels = report
        .baseline
        .iter()
        .map(|old| old.pin().as_ref().map_or(&*old.workload, |pin| pin.short()));
    let distinct_labels: IndexSet<_> = labels.collect();
    let label = Vec::from_iter(distinct_labels).join(", ");
    let mut blocks =
        vec![Block::Heading(format!("Changes since {label} ({})", latest.strftime("%F")))];
    blocks.extend(differences.into_iter().map(Block::Paragraph));
    let mut table = Table::new(&["Service", "What", ">Before", ">After", ">Change"]);
    for change in &changes {
        table.push(change.row());
    }
    blocks.push(table.into_block());
    blocks.extend(report.new_pin.as_ref().map(capacity::new_pin).map(Block::Paragraph));
    blocks
}

impl SizeChange {
    fn row(&self) -> [String; 5] {
        let what = match self.item {
            SizeKind::Request => "request".to_owned(),
            SizeKind::Peak => "peak of the ordinary steps".to_owned(),
            SizeKind::Step => format!("step: {}", self.name),
            SizeKind::Tail => format!("tail: {}", self.name),
            SizeKind::Directory => format!("directory: {}", self.name),
        };
        let size = |bytes: Option<Bytes>| match (bytes, self.item) {
            (Some(bytes), SizeKind::Request) => Quantity(bytes).to_string(),
            (Some(bytes), _) => bytes.to_string(),
            (None, SizeKind::Directory) => "not listed".to_owned(),
            (None, _) => "none".to_owned(),
        };
        let change = self.before_bytes.zip(self.after_bytes).map(|(before, after)| {
            match (after.growth_since(before), self.item) {
                (Growth(0), _) => "same".to_owned(),
                (Growth(1..), SizeKind::Request) => format!("+{}", Quantity(after.above(before))),
                (_, SizeKind::Request) => format!("-{}", Quantity(before.above(after))),
                (growth, _) => growth.to_string(),
            }
        });
        [self.service.clone(), what, size(self.before_bytes), size(self.after_bytes), cell(change)]
    }
}
