//! Finds a variable whose default now names another image than the one that was measured.

use std::fmt;

use serde_json::json;

use super::template::{Piece, pieces};
use super::validate::Validator;
use super::{Bindings, WorkloadFile, digest};
use crate::record::Record;

#[derive(Clone, Debug, PartialEq)]
pub struct NewDefault {
    pub variable: String,
    pub measured: String,
    pub default: String,
    pub service: String,
    /// An older result does not say whether its value was the default then, or came from `--set`.
    pub is_certain: bool,
}

impl WorkloadFile {
    pub fn new_defaults(&self, record: &Record) -> Vec<NewDefault> {
        let mut found = Vec::new();
        for (variable, var) in &self.raw.vars {
            let was_given = record.given_variables.iter().any(|given| given.contains(variable));
            let (Some(default), Some(measured), Some(service)) = (
                var.table().default,
                record.variables.get(variable),
                self.user_of(variable, record),
            ) else {
                continue;
            };
            if default != *measured && !was_given {
                let (variable, measured) = (variable.clone(), measured.clone());
                found.push(NewDefault { variable, measured, default, service, is_certain: true });
            }
        }
        if record.given_variables.is_some() || found.is_empty() {
            return found;
        }
        if self.had_hash(record, &[]) {
            return Vec::new();
        }
        let all_changed = self.had_hash(record, &found);
        for one in &mut found {
            one.is_certain = all_changed || self.had_hash(record, std::slice::from_ref(one));
        }
        found
    }

    /// The first measured service whose image depends on `variable`.
    fn user_of(&self, variable: &str, record: &Record) -> Option<String> {
        let uses = |image| pieces(image).is_ok_and(|all| all.contains(&Piece::Variable(variable)));
        let mut services = self.raw.services.iter();
        let found = services.find(|(name, raw)| record.service(name).is_some() && uses(&raw.image));
        found.map(|(name, _)| name.clone())
    }

    /// Whether this file, with those defaults put back, is the one that `record` came from.
    fn had_hash(&self, record: &Record, changed: &[NewDefault]) -> bool {
        let mut then = json!(self.raw);
        for NewDefault { variable, measured, .. } in changed {
            let var = &mut then["vars"][variable];
            *(if var.is_object() { &mut var["default"] } else { var }) = json!(measured);
        }
        let bindings = Bindings::of(record);
        let mut validator = Validator::new(&self.raw, &bindings, &self.directory);
        validator.workload().is_ok()
            && digest::of_workload(&then, &validator.local_files) == record.workload_hash
    }
}

impl fmt::Display for NewDefault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { variable, measured, default, service, is_certain } = self;
        let proviso = if *is_certain { "" } else { ", unless --set chose that value" };
        write!(
            f,
            "{service} was measured with {variable}={measured}, and the default is now {default}, \
             which names another image: measure again{proviso}"
        )
    }
}
