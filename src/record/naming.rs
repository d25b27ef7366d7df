//! What a result is called: in a table, and on disk.

use std::path::{Path, PathBuf};

use super::Record;

impl Record {
    /// The pin and the variables that tell this result from the rest of `all`.
    pub fn label_among(&self, all: &[Self]) -> String {
        let mut parts = Vec::new();
        if all.iter().any(|other| other.workload != self.workload) {
            parts.push(self.workload.clone());
        }
        parts.extend(self.pin.as_ref().map(|pin| pin.short().to_owned()));
        for (name, value) in &self.variables {
            if all.iter().any(|other| other.variables.get(name) != Some(value)) {
                parts.push(format!("{name}={value}"));
            }
        }
        if parts.is_empty() { self.workload.clone() } else { parts.join(" ") }
    }
}

/// `NAME.json` becomes `NAME.incomplete.json`.
pub fn incomplete_path(path: &Path) -> PathBuf {
    if path.extension().is_some_and(|extension| extension == "json") {
        path.with_extension("incomplete.json")
    } else {
        path.with_added_extension("incomplete.json")
    }
}
