//! Names results, in a table and on disk, and puts them in order.

use std::path::{Path, PathBuf};

use super::Record;

impl Record {
    /// Returns a label made of the workload's name, the commit that chose its images, and the
    /// variables, as far as they are needed to tell this result from the rest of `all`.
    pub fn label_among(&self, all: &[Self]) -> String {
        let all = all.iter().filter(|other| other.is_observed() == self.is_observed());
        if self.is_observed() {
            let time = self.measured_at.strftime(" %F %T").to_string();
            return format!("observed{}", if all.count() > 1 { &time } else { "" });
        }
        let mut parts = Vec::new();
        if all.clone().any(|other| other.workload != self.workload) {
            parts.push(self.workload.clone());
        }
        parts.extend(self.pin.as_ref().map(|pin| pin.short().to_owned()));
        for (name, value) in &self.variables {
            if all.clone().any(|other| other.variables.get(name) != Some(value)) {
                parts.push(format!("{name}={value}"));
            }
        }
        if parts.is_empty() { self.workload.clone() } else { parts.join(" ") }
    }
}

/// Puts `records` in an order that depends only on their contents, so that the order of the files
/// on a command line changes nothing that people read. Returns the position that each had before.
pub fn sort_for_reading(records: &mut Vec<Record>) -> Vec<usize> {
    let mut numbered: Vec<_> = records.drain(..).enumerate().collect();
    numbered.sort_by_cached_key(|(_, record)| {
        let measured = (record.workload.clone(), record.pin.clone(), record.variables.clone());
        let services = Vec::from_iter(record.services.iter().map(|service| service.name.clone()));
        (measured, services, record.measured_at, serde_json::to_string(record).ok())
    });
    let (positions, sorted) = numbered.into_iter().unzip();
    *records = sorted;
    positions
}

/// Returns where an unfinished run's result is saved: `NAME.json` becomes `NAME.incomplete.json`.
pub fn incomplete_path(path: &Path) -> PathBuf {
    if path.extension().is_some_and(|extension| extension == "json") {
        path.with_extension("incomplete.json")
    } else {
        path.with_added_extension("incomplete.json")
    }
}
