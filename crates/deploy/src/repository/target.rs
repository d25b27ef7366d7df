//! What a Flux or an Argo CD object deploys: a directory, or a release.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::Glob;
use regex_lite::{Captures, Regex};
use serde_json::{Value, json};

use super::checkout::Checkout;
use super::objects::Objects;
use super::release::Release;
use crate::render::{Chart, KustomizeBuild};
use crate::sources::is_filled_map;

pub enum Target {
    Tree(Tree),
    Release(Release),
    /// What a deployer takes in by steps that we cannot follow. Nothing shows what an edit there would
    /// reach, so it counts as shared.
    Unfollowed(PathBuf),
}

/// A file, a kustomization or a directory of manifests, with what its deployer does to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tree {
    pub path: PathBuf,
    pub is_recursive: bool,
    /// The patterns by which Argo CD chooses among a directory's files.
    pub include: Option<Glob>,
    pub exclude: Option<Glob>,
    /// The fields of a kustomization that the deployer adds.
    pub settings: Value,
    pub components: Vec<PathBuf>,
    /// The namespace of the objects that name none.
    pub default_namespace: Option<String>,
    /// The variables that Flux fills in after the build, if it is told to.
    pub variables: Option<BTreeMap<String, String>>,
}

/// One of Flux's or Argo CD's objects that a chart prints, as an app of apps does. No file holds it,
/// so it is never edited.
#[derive(PartialEq, Eq, Hash)]
pub struct PrintedDeployer {
    pub fields: Value,
    /// The file that declares the release which printed it.
    pub file: PathBuf,
    pub root: PathBuf,
    /// Whether that release comes from, or through, a path that the user named.
    pub is_wanted: bool,
}

/// What is needed to read the objects of one file.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub checkout: &'a Checkout,
    pub objects: &'a Objects,
    pub file: &'a Path,
    /// The chart that `--chart` names, which replaces each release's own.
    pub given_chart: Option<&'a Chart>,
}

impl Tree {
    pub fn as_it_stands(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            is_recursive: true,
            include: None,
            exclude: None,
            settings: json!({}),
            components: Vec::new(),
            default_namespace: None,
            variables: None,
        }
    }

    /// Refuses a plain directory in a chart, whose files are read only as the chart's.
    pub fn deployed_from(path: &Path, checkout: &Checkout) -> Result<Self, String> {
        if checkout.is_in_a_chart(path) && !checkout.kustomizations.contains_key(path) {
            return Err(format!("{} is among a chart's own files", checkout.name_of(path)));
        }
        Ok(Self::as_it_stands(path))
    }

    /// Copies the `settings` that `spec` has. Each pair is a key of `spec`, and the kustomization's key.
    pub fn with_settings(mut self, spec: &Value, settings: &[(&str, &str)]) -> Self {
        for (from, to) in settings.iter().filter(|(from, _)| !spec[from].is_null()) {
            self.settings[to] = spec[from].clone();
        }
        let components =
            spec["components"].as_array().into_iter().flatten().filter_map(Value::as_str);
        // A component that is missing stays, so that kustomize names it.
        self.components = components
            .map(|name| self.path.join(name))
            .map(|path| path.canonicalize().unwrap_or(path))
            .collect();
        self
    }

    pub fn is_changed_by_its_deployer(&self) -> bool {
        is_filled_map(&self.settings) || !self.components.is_empty() || self.variables.is_some()
    }

    /// Returns the files and kustomizations that are built.
    pub fn resources(&self, checkout: &Checkout) -> Vec<PathBuf> {
        if checkout.kustomizations.contains_key(&self.path) || self.path.is_file() {
            return vec![self.path.clone()];
        }
        let [include, exclude] =
            [&self.include, &self.exclude].map(|glob| glob.as_ref().map(Glob::compile_matcher));
        let mut contents = checkout.contents_of(&self.path, self.is_recursive);
        contents.retain(|path| {
            let name = path.strip_prefix(&self.path).unwrap_or(path);
            include.as_ref().is_none_or(|glob| glob.is_match(name))
                && !exclude.as_ref().is_some_and(|glob| glob.is_match(name))
        });
        contents
    }

    pub fn build(&self, checkout: &Checkout) -> KustomizeBuild {
        KustomizeBuild {
            resources: self.resources(checkout),
            components: self.components.clone(),
            settings: self.settings.clone(),
        }
    }

    /// Fills in `${NAME}` and `${NAME:=DEFAULT}`. A variable that is not known, as one from an encrypted
    /// Secret, stays as it is: most are host names, and one in a size is refused there.
    pub fn filled_in(&self, text: &str) -> String {
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$?\$\{(\w+)(?::?[=-]([^}]*))?\}").expect("a valid pattern")
        });
        let Some(variables) = self.variables.as_ref().filter(|_| text.contains("${")) else {
            return text.to_owned();
        };
        let value_of = |found: &Captures| match found[0].strip_prefix("$$") {
            Some(escaped) => format!("${escaped}"),
            None => variables
                .get(&found[1])
                .map(String::as_str)
                .or(found.get(2).map(|default| default.as_str()))
                .unwrap_or(&found[0])
                .to_owned(),
        };
        let line = |line: &str| {
            if line.contains("${") {
                VARIABLE.replace_all(line, value_of).into_owned()
            } else {
                line.to_owned()
            }
        };
        text.split_inclusive('\n').map(line).collect()
    }
}
