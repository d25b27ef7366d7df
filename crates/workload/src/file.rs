//! A parsed workload file, whose variables are yet to be given values.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use model::files::{FileError, Text};
use serde::Deserialize;
use units::{Bytes, Pin};

use super::mistake::{Mistake, render_toml_error, suggest};
use super::validate::Validator;
use super::vars::{Assignment, Bindings, PIN, TagError, VariableError, resolve_from_tags};
use super::{FORMAT, Workload, raw};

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
    /// The file's name and text, which are needed to show a mistake. A workload built from flags
    /// has neither.
    source: Option<(String, String)>,
    pub(super) directory: PathBuf,
    used_variables: BTreeSet<String>,
}

impl WorkloadFile {
    pub fn load(path: &Path) -> Result<Self, WorkloadError> {
        let origin = path.display().to_string();
        let text = Text::read(path, MAX_FILE_SIZE).map(|text| text.content);
        let is_named_yaml =
            path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
        let holds_manifests = match &text {
            Ok(text) => looks_like_manifests(text),
            // Manifests may be too large to read as a workload, and then only the name can tell.
            Err(_) => is_named_yaml && path.is_file(),
        };
        if holds_manifests {
            return Err(WorkloadError::Manifests(origin));
        }
        Self::parse(&origin, &text?, path.parent().unwrap_or(path))
    }

    pub fn parse(origin: &str, text: &str, directory: &Path) -> Result<Self, WorkloadError> {
        #[derive(Deserialize)]
        struct WorkloadHeader {
            format: u32,
        }
        // Scripts and staged text must not depend on how the file was checked out.
        let text = text.replace("\r\n", "\n");
        let mistake = |error| WorkloadError::Mistake(render_toml_error(origin, &text, &error));
        // The format is checked first, since a newer one may have keys that we would call unknown.
        if let Ok(WorkloadHeader { format: found }) = toml::from_str(&text)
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
        validator.workload().map_err(|mistake| file.error_for(&mistake))?;
        file.used_variables = validator.used_variables;
        Ok(file)
    }

    fn error_for(&self, mistake: &Mistake) -> WorkloadError {
        WorkloadError::Mistake(match &self.source {
            Some((origin, text)) => mistake.render(origin, text),
            None => mistake.cause.clone(),
        })
    }

    pub fn name(&self) -> &str {
        &self.raw.name
    }

    fn service_names(&self) -> impl Iterator<Item = &str> {
        self.raw.services.keys().map(String::as_str)
    }

    /// Returns the named services and the other services of their pods, in the file's order. If
    /// `names` is empty, or all pods run together, it returns every service.
    pub fn select(&self, names: &[String]) -> Result<Vec<&str>, WorkloadError> {
        if let Some(name) = names.iter().find(|name| !self.raw.services.contains_key(*name)) {
            let hint = suggest(name, self.service_names());
            return Err(WorkloadError::UnknownService { name: name.clone(), hint });
        }
        let pod_of = |name: &str| self.raw.services[name].pod.clone().unwrap_or(name.to_owned());
        let is_selected = |service: &&str| {
            names.is_empty()
                || self.raw.together
                || names.iter().any(|named| pod_of(named) == pod_of(service))
        };
        Ok(self.service_names().filter(is_selected).collect())
    }

    pub fn bind(&self, pin: Option<Pin>, set: &[Assignment]) -> Result<Bindings, VariableError> {
        if pin.is_some() && !self.used_variables.contains(PIN) {
            return Err(VariableError::PinUnused);
        }
        Bindings::gather(&self.raw, &self.directory, pin, set)
    }

    /// Fails if a variable has no value and cannot get one from the tag of a local image.
    pub fn require_values(&self, bindings: &Bindings) -> Result<(), VariableError> {
        for name in &self.used_variables {
            match self.raw.vars.get(name).map(raw::Var::table) {
                None if bindings.pin.is_none() => return Err(VariableError::PinNeeded),
                Some(var) if var.wildcard.is_none() && !bindings.values.contains_key(name) => {
                    let file = self.raw.vars_file.clone();
                    return Err(VariableError::Unset { name: name.clone(), env: var.env, file });
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns, for each variable that [`Self::resolve`] still has to find, the flag that would set
    /// it.
    pub fn open_variables(&self, bindings: &Bindings) -> Vec<String> {
        let open =
            self.used_variables.iter().filter(|name| bindings.value(&self.raw, name).is_none());
        let flag = |name: &String| match name.as_str() {
            PIN => format!("--pin with {} digits or more", self.raw.pin_length.unwrap_or(0)),
            _ => format!("--set {name}=VALUE"),
        };
        open.map(flag).collect()
    }

    /// Finds the values that `bindings` lacks, by matching the images of `services` against the
    /// `tags` of local images.
    pub fn resolve(
        &self,
        bindings: &Bindings,
        services: &[&str],
        tags: &[String],
    ) -> Result<Bindings, TagError> {
        let images: Vec<&str> =
            services.iter().map(|name| self.raw.services[*name].image.as_str()).collect();
        resolve_from_tags(&self.raw, bindings, &images, tags)
    }

    /// Builds the workload with every service. A variable that has no value stays as its
    /// placeholder.
    pub fn preview(&self, bindings: &Bindings) -> Result<Workload, WorkloadError> {
        let mut validator = Validator::new(&self.raw, bindings, &self.directory);
        validator.workload().map_err(|mistake| self.error_for(&mistake))
    }

    /// Builds the workload with only `services`. Every variable that they use must have a value.
    pub fn build(&self, bindings: &Bindings, services: &[&str]) -> Result<Workload, WorkloadError> {
        let mut validator = Validator::new(&self.raw, bindings, &self.directory);
        validator.to_be_run = services;
        let mut workload = validator.workload().map_err(|mistake| self.error_for(&mistake))?;
        let omitted =
            workload.services.extract_if(.., |service| !services.contains(&service.name.as_str()));
        workload.omitted_services = omitted.map(|service| service.name).collect();
        Ok(workload)
    }
}

fn looks_like_manifests(text: &str) -> bool {
    let has_api_version =
        |line: &str| line.trim_start_matches([' ', '{', '"']).starts_with("apiVersion");
    toml::from_str::<toml::Table>(text).is_err() && text.lines().any(has_api_version)
}
