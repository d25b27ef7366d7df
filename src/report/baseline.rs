//! What has changed since earlier results.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::Report;
use super::document::{Block, Table, cell};
use crate::record::{Figure, ServiceRecord};
use crate::sizing::Measurement;
use crate::units::{Bytes, Growth, Quantity};

const DIRECTORIES_SHOWN: usize = 5;

#[derive(Debug, Serialize)]
pub struct Changes {
    /// The ways in which the two sides were not measured alike.
    #[serde(rename = "caveats")]
    differences: Vec<String>,
    changes: Vec<Change>,
}

#[derive(Debug, Serialize)]
struct Change {
    service: String,
    item: Item,
    name: String,
    before_bytes: Option<Bytes>,
    after_bytes: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
enum Item {
    Request,
    Peak,
    Step,
    Tail,
    Directory,
}

impl Changes {
    /// On both sides, each service is taken from the result that sets its request.
    pub fn of(report: &Report) -> Self {
        let mut found = Self { differences: Vec::new(), changes: Vec::new() };
        let earlier = &report.baseline_measurements;
        for Measurement { record, service } in report.deciding_measurements() {
            let then = earlier.iter().find(|then| then.service.name == service.name);
            let old = then.map(|then| then.service);
            let baseline = then.map_or(&report.baseline[0], |then| then.record);
            if record.workload_hash != baseline.workload_hash {
                found.note("The workload has changed, so not every change is the images'.".into());
            }
            for (name, now) in &record.variables {
                if let Some(then) = baseline.variables.get(name).filter(|then| *then != now) {
                    found.note(format!("The variable {name} differs: {then} then, {now} now."));
                }
            }
            if !baseline.complete {
                found.note("The baseline is incomplete, so its sizes may be too low.".into());
            }
            let (then, now) = (baseline.engine.store(), record.engine.store());
            if then != now {
                found.note(format!("The image store differs: {then} then, {now} now."));
            }
            let mixed = old.is_some_and(|old| old.basis != service.basis);
            if mixed {
                found.note(format!(
                    "{} has changed its basis, so its sizes are SizeRw.",
                    service.name
                ));
            }
            let figure = if mixed { Figure::SizeRw } else { service.basis };
            found.compare(&service.name, old, Some(service), figure);
        }
        for Measurement { service: old, .. } in earlier {
            if report.records.iter().all(|record| record.service(&old.name).is_none()) {
                found.compare(&old.name, Some(old), None, old.basis);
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
        let [before, after] = [old, new].map(|s| s.map(|s| sizes(s, figure)).unwrap_or_default());
        let keys = after.keys().chain(before.keys().filter(|key| !after.contains_key(*key)));
        let (mut directories, rest): (Vec<_>, Vec<_>) = keys
            .map(|key| Change {
                service: service.to_owned(),
                item: key.0,
                name: key.1.clone(),
                before_bytes: before.get(key).copied(),
                after_bytes: after.get(key).copied(),
            })
            .partition(|change| change.item == Item::Directory);
        let growth = |c: &Change| {
            c.after_bytes.unwrap_or_default().above(c.before_bytes.unwrap_or_default())
        };
        directories.retain(|change| growth(change) > Bytes::ZERO);
        directories.sort_by_key(|change| Reverse(growth(change)));
        self.changes
            .extend(rest.into_iter().chain(directories.into_iter().take(DIRECTORIES_SHOWN)));
    }
}

/// Every size of a service that can be compared, by kind and name.
fn sizes(service: &ServiceRecord, figure: Figure) -> IndexMap<(Item, String), Bytes> {
    let mut sizes = IndexMap::new();
    let mut add = |item, name: &str, bytes: Option<Bytes>| {
        sizes.extend(bytes.map(|bytes| ((item, name.to_owned()), bytes)));
    };
    add(Item::Request, "", service.request_bytes);
    add(Item::Peak, "", service.usage(figure).map(|usage| usage.peak));
    for step in &service.steps {
        add(Item::Step, &step.title(), step.usage.get(figure).map(|usage| usage.peak));
    }
    for tail in &service.tails {
        add(Item::Tail, &tail.name, tail.bytes.get(figure).copied());
    }
    let breakdown = service.breakdown.iter().filter(|_| figure == Figure::OnDisk);
    for directory in breakdown.flat_map(|breakdown| &breakdown.directories) {
        add(Item::Directory, &directory.path, Some(directory.bytes));
    }
    sizes
}

pub fn blocks(report: &Report) -> Vec<Block> {
    let Some(latest) = report.baseline.iter().map(|record| record.measured_at).max() else {
        return Vec::new();
    };
    let Changes { differences, changes } = Changes::of(report);
    let labels = report
        .baseline
        .iter()
        .map(|old| old.pin.as_ref().map_or(&*old.workload, |pin| pin.short()));
    let label = Vec::from_iter(IndexSet::<_>::from_iter(labels)).join(", ");
    let mut blocks =
        vec![Block::Heading(format!("Changes since {label} ({})", latest.strftime("%F")))];
    blocks.extend(differences.into_iter().map(Block::Paragraph));
    let mut table = Table::new(&["Service", "What", ">Before", ">After", ">Change"]);
    changes.iter().for_each(|change| table.push(change.row()));
    blocks.push(table.into_block());
    blocks
}

impl Change {
    fn row(&self) -> [String; 5] {
        let what = match self.item {
            Item::Request => "request".to_owned(),
            Item::Peak => "peak of the ordinary steps".to_owned(),
            Item::Step => format!("step: {}", self.name),
            Item::Tail => format!("tail: {}", self.name),
            Item::Directory => format!("directory: {}", self.name),
        };
        let size = |bytes: Option<Bytes>| match (bytes, self.item) {
            (Some(bytes), Item::Request) => Quantity(bytes).to_string(),
            (Some(bytes), _) => bytes.to_string(),
            (None, Item::Directory) => "not listed".to_owned(),
            (None, _) => "none".to_owned(),
        };
        let change = self.before_bytes.zip(self.after_bytes).map(|(before, after)| {
            match (after.growth_since(before), self.item) {
                (Growth(0), _) => "same".to_owned(),
                (Growth(1..), Item::Request) => format!("+{}", Quantity(after.above(before))),
                (_, Item::Request) => format!("-{}", Quantity(before.above(after))),
                (growth, _) => growth.to_string(),
            }
        });
        [self.service.clone(), what, size(self.before_bytes), size(self.after_bytes), cell(change)]
    }
}
