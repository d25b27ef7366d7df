//! Finds a variable whose default now names another image than the one that was measured.

use std::fmt;

use model::record::Record;
use serde_json::json;

use super::template::uses_variable;
use super::validate::Validator;
use super::{Bindings, WorkloadFile, digest};

/// A variable in a service's image whose default has changed since the service was measured.
#[derive(Clone, Debug, PartialEq)]
pub struct NewDefault {
    pub variable: String,
    pub measured: String,
    pub default: String,
    pub service: String,
    /// Whether the default is known to have changed. An older result does not say whether its value
    /// was the default at the time, or came from `--set`.
    pub is_certain: bool,
}

impl WorkloadFile {
    pub fn new_defaults(&self, record: &Record) -> Vec<NewDefault> {
        let mut found = Vec::new();
        for (variable, var) in &self.raw.vars {
            let was_given = record.given_variables.iter().any(|given| given.contains(variable));
            let Some(default) = var.table().default else { continue };
            let Some(measured) = record.variables.get(variable) else { continue };
            let Some(service) = self.service_that_uses(variable, record) else { continue };
            if default != *measured && !was_given {
                found.push(NewDefault {
                    variable: variable.clone(),
                    measured: measured.clone(),
                    default,
                    service,
                    is_certain: true,
                });
            }
        }
        if record.given_variables.is_some() || found.is_empty() {
            return found;
        }
        // An older result does not list what `--set` gave, so the workload's hash must tell. If the
        // file is unchanged, every value that differs from its default came from `--set`.
        if self.had_hash(record, &[]) {
            return Vec::new();
        }
        let all_changed = self.had_hash(record, &found);
        for change in &mut found {
            change.is_certain = all_changed || self.had_hash(record, std::slice::from_ref(change));
        }
        found
    }

    /// Returns the name of the first measured service whose image depends on `variable`.
    fn service_that_uses(&self, variable: &str, record: &Record) -> Option<String> {
        let found = self.raw.services.iter().find(|(name, service)| {
            record.service(name).is_some() && uses_variable(&service.image, variable)
        });
        found.map(|(name, _)| name.clone())
    }

    /// Returns whether this file has the hash in `record`, once the defaults in `changed` are put
    /// back to their measured values.
    fn had_hash(&self, record: &Record, changed: &[NewDefault]) -> bool {
        let mut old_workload = json!(self.raw);
        for NewDefault { variable, measured, .. } in changed {
            let var = &mut old_workload["vars"][variable];
            if var.is_object() {
                var["default"] = json!(measured);
            } else {
                *var = json!(measured);
            }
        }
        let bindings = Bindings::of(record);
        let mut validator = Validator::new(&self.raw, &bindings, &self.directory);
        validator.workload().is_ok()
            && digest::of_workload(&old_workload, &validator.local_files) == record.workload_hash
    }
}

impl fmt::Display for NewDefault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { variable, measured, default, service, is_certain } = self;
        let proviso = if *is_certain { "" } else { ", unless --set chose that value" };
        write!(
            f,
            "{service} was measured with {variable}={measured}, and the default is now {default}, \
             which names another image{proviso}"
        )
    }
}
