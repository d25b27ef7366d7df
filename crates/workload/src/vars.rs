//! The values of a workload's variables: from `--set`, the environment, `vars_file`, or a default.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::str::FromStr;

use model::record::Record;
use units::Pin;

use super::env_file::{self, EnvFileError};
use super::mistake::suggest;
use super::raw;

/// The name of the variable that holds the commit which the images were built for. `--pin` sets it,
/// and it is the only one that a workload need not declare.
pub const PIN: &str = "pin";

/// A `NAME=VALUE` argument on the command line.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    pub value: String,
}

#[derive(Debug, thiserror::Error)]
#[error("expected NAME=VALUE")]
pub struct ParseAssignmentError;

impl FromStr for Assignment {
    type Err = ParseAssignmentError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            None | Some(("", _)) => Err(ParseAssignmentError),
            Some((name, value)) => Ok(Self { name: name.to_owned(), value: value.to_owned() }),
        }
    }
}

/// The values of a workload's variables that are known so far. A wildcard variable may have none
/// until it is found in the tag of a local image.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bindings {
    pub pin: Option<Pin>,
    pub values: BTreeMap<String, String>,
    /// The variables that `--set`, the environment or `vars_file` gave.
    pub given: BTreeSet<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum VariableError {
    #[error("--set {name}: the workload has no such variable; {hint}")]
    Unknown { name: String, hint: String },
    #[error("give the pin with --pin, not with --set")]
    PinBySet,
    #[error("--set {0} is given twice")]
    Twice(String),
    #[error("the variable `{name}` must be one of: {}", choices.join(", "))]
    NotAChoice { name: String, choices: Vec<String> },
    #[error("the variable `{name}` has no value: pass --set {name}=VALUE{}{}",
        env.as_ref().map(|env| format!(", or set ${env}")).unwrap_or_default(),
        env.as_ref().and(file.as_ref()).map(|file| format!(" here or in {file}")).unwrap_or_default())]
    Unset { name: String, env: Option<String>, file: Option<String> },
    #[error(transparent)]
    VarsFile(#[from] EnvFileError),
    #[error("this workload uses {{{{pin}}}}: pass --pin SHA")]
    PinNeeded,
    #[error("--pin would choose nothing, since this workload never uses {{{{pin}}}}: leave it out")]
    PinUnused,
}

impl Bindings {
    /// Returns the values that the variables had when `record` was measured.
    pub fn of(record: &Record) -> Self {
        Self {
            pin: record.pin.clone(),
            values: record.variables.clone(),
            given: record.given_variables.clone().unwrap_or_default(),
        }
    }

    /// Collects each variable's value from the first that has one: `--set`, the environment, the
    /// workload's `vars_file` in `directory`, or its default.
    pub(super) fn gather(
        raw: &raw::Workload,
        directory: &Path,
        pin: Option<Pin>,
        assignments: &[Assignment],
    ) -> Result<Self, VariableError> {
        let mut values = BTreeMap::new();
        let mut given = BTreeSet::new();
        for Assignment { name, value } in assignments {
            if name == PIN {
                return Err(VariableError::PinBySet);
            }
            if !raw.vars.contains_key(name) {
                let hint = suggest(name, raw.vars.keys().map(String::as_str));
                return Err(VariableError::Unknown { name: name.clone(), hint });
            }
            if values.insert(name.clone(), value.clone()).is_some() {
                return Err(VariableError::Twice(name.clone()));
            }
        }
        let project = env_file::of_project(raw, directory)?;
        for (name, var) in &raw.vars {
            let var = var.table();
            // CI systems pass an unset secret as an empty string.
            let sources = var.env.map(|env| [std::env::var(&env).ok(), project.get(&env).cloned()]);
            let from_env = sources.into_iter().flatten().flatten().find(|value| !value.is_empty());
            let chosen = values.remove(name).or(from_env);
            if chosen.is_some() {
                given.insert(name.clone());
            }
            let Some(value) = chosen.or(var.default) else { continue };
            if let Some(choices) = var.choices.filter(|choices| !choices.contains(&value)) {
                return Err(VariableError::NotAChoice { name: name.clone(), choices });
            }
            values.insert(name.clone(), value);
        }
        Ok(Self { pin, values, given })
    }

    /// Returns the text that `{{name}}` stands for. Returns `None` if the variable has no value
    /// yet, or is the commit hash from `--pin` and has fewer digits than `pin_length`.
    pub(super) fn value(&self, raw: &raw::Workload, name: &str) -> Option<&str> {
        if name != PIN {
            return self.values.get(name).map(String::as_str);
        }
        let pin = self.pin.as_ref()?;
        let length = raw.pin_length.unwrap_or(pin.as_str().len());
        pin.as_str().get(..length)
    }
}
