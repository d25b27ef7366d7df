//! A parsed workload file, ready to be given values.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::mistake::{Mistake, render_toml_error, suggest};
use super::tags::{self, TagError};
use super::validate::Validator;
use super::vars::{Assignment, Bindings, PIN, VariableError};
use super::{FORMAT, Workload, raw};
use crate::files::{FileError, Text};
use crate::units::{Bytes, Pin};

pub const MAX_FILE_SIZE: Bytes = Bytes::mib(1);

#[derive(Debug, thiserror::Error)]
pub enum WorkloadError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}")]
    Mistake(String),
    #[error(
        "{origin} has format {found}, and this layersize reads up to {FORMAT}: upgrade layersize"
    )]
    Newer { origin: String, found: u32 },
    #[error(
        "{0} holds Kubernetes manifests, not a workload: make one with `layersize init --from {0}`"
    )]
    Manifests(String),
    #[error("--service {name}: the workload has no such service; {hint}")]
    UnknownService { name: String, hint: String },
}

pub struct WorkloadFile {
    pub(super) raw: raw::Workload,
    /// The file's name and text, for showing mistakes. A workload built from flags has none.
    source: Option<(String, String)>,
    pub(super) directory: PathBuf,
    used_variables: BTreeSet<String>,
}

impl WorkloadFile {
    pub fn load(path: &Path) -> Result<Self, WorkloadError> {
        let (origin, text) = (path.display().to_string(), Text::read_unicode(path, MAX_FILE_SIZE));
        let is_named_yaml =
            path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
        let has_objects = text.as_ref().is_ok_and(|text| {
            toml::from_str::<toml::Table>(text).is_err()
                && text
                    .lines()
                    .any(|line| line.trim_start_matches([' ', '{', '"']).starts_with("apiVersion"))
        });
        if has_objects || (is_named_yaml && text.is_err() && path.is_file()) {
            return Err(WorkloadError::Manifests(origin));
        }
        Self::parse(&origin, &text?, path.parent().unwrap_or(path))
    }

    pub fn parse(origin: &str, text: &str, directory: &Path) -> Result<Self, WorkloadError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        // Scripts and staged text must not depend on how the file was checked out.
        let text = text.replace("\r\n", "\n");
        let mistake = |error| WorkloadError::Mistake(render_toml_error(origin, &text, &error));
        // A newer format may have keys that we would call unknown, so it is told first.
        if let Ok(Header { format: found }) = toml::from_str(&text)
            && found > FORMAT
        {
            return Err(WorkloadError::Newer { origin: origin.to_owned(), found });
        }
        let raw = toml::from_str(&text).map_err(mistake)?;
        Self::checked(raw, Some((origin.to_owned(), text)), directory)
    }

    pub fn from_raw(raw: raw::Workload) -> Result<Self, WorkloadError> {
        Self::checked(raw, None, Path::new(""))
    }

    fn checked(
        raw: raw::Workload,
        source: Option<(String, String)>,
        directory: &Path,
    ) -> Result<Self, WorkloadError> {
        let mut file =
            Self { raw, source, directory: directory.to_owned(), used_variables: BTreeSet::new() };
        let no_values = Bindings::default();
        let mut validator = Validator::new(&file.raw, &no_values, directory);
        validator.workload().map_err(|mistake| file.shown(&mistake))?;
        file.used_variables = validator.used_variables;
        Ok(file)
    }

    fn shown(&self, mistake: &Mistake) -> WorkloadError {
        WorkloadError::Mistake(match &self.source {
            Some((origin, text)) => mistake.render(origin, text),
            None => mistake.cause.clone(),
        })
    }

    pub fn service_names(&self) -> impl Iterator<Item = &str> {
        self.raw.services.keys().map(String::as_str)
    }

    /// The services that `names` picks, with the rest of their pods, in the file's order; all of them if it is empty.
    pub fn select(&self, names: &[String]) -> Result<Vec<&str>, WorkloadError> {
        if let Some(name) = names.iter().find(|name| !self.raw.services.contains_key(*name)) {
            let hint = suggest(name, self.service_names());
            return Err(WorkloadError::UnknownService { name: name.clone(), hint });
        }
        let pod_of = |name: &str| self.raw.services[name].pod.clone().unwrap_or(name.to_owned());
        let picked =
            |name: &&str| names.is_empty() || names.iter().any(|n| pod_of(n) == pod_of(name));
        Ok(self.service_names().filter(picked).collect())
    }

    pub fn bind(&self, pin: Option<Pin>, set: &[Assignment]) -> Result<Bindings, VariableError> {
        if pin.is_some() && !self.used_variables.contains(PIN) {
            return Err(VariableError::PinUnused);
        }
        Bindings::gather(&self.raw, pin, set)
    }

    /// Fails on a variable that has no value and that no tag could give one.
    pub fn require_values(&self, bindings: &Bindings) -> Result<(), VariableError> {
        for name in &self.used_variables {
            match self.raw.vars.get(name).map(raw::Var::table) {
                None if bindings.pin.is_none() => return Err(VariableError::PinNeeded),
                Some(var) if var.wildcard.is_none() && !bindings.values.contains_key(name) => {
                    return Err(VariableError::Unset { name: name.clone(), env: var.env });
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The flag for each variable that is left for [`Self::resolve`] to find.
    pub fn open_variables(&self, bindings: &Bindings) -> Vec<String> {
        let open =
            self.used_variables.iter().filter(|name| bindings.value(&self.raw, name).is_none());
        let flag = |name: &String| match name.as_str() {
            PIN => format!("--pin with {} digits or more", self.raw.pin_length.unwrap_or(0)),
            _ => format!("--set {name}=VALUE"),
        };
        open.map(flag).collect()
    }

    pub fn resolve(
        &self,
        bindings: &Bindings,
        services: &[&str],
        tags: &[String],
    ) -> Result<Bindings, TagError> {
        let images: Vec<&str> = services.iter().map(|s| &*self.raw.services[*s].image).collect();
        tags::resolve(&self.raw, bindings, &images, tags)
    }

    /// Every service, with a variable that has no value left as its placeholder.
    pub fn preview(&self, bindings: &Bindings) -> Result<Workload, WorkloadError> {
        let mut validator = Validator::new(&self.raw, bindings, &self.directory);
        validator.workload().map_err(|mistake| self.shown(&mistake))
    }

    /// The workload that `services` run, whose every variable must have a value.
    pub fn build(&self, bindings: &Bindings, services: &[&str]) -> Result<Workload, WorkloadError> {
        let mut validator = Validator::new(&self.raw, bindings, &self.directory);
        validator.to_be_run = services;
        let mut workload = validator.workload().map_err(|mistake| self.shown(&mistake))?;
        let omitted = workload.services.extract_if(.., |s| !services.contains(&s.name.as_str()));
        workload.omitted_services = omitted.map(|service| service.name).collect();
        Ok(workload)
    }
}
