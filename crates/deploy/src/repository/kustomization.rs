//! Reads what a kustomization is made of, and traces each object that it builds to the files that
//! shape it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use model::identity::{ContainerRef, may_be_the_same};
use serde_json::Value;

use crate::sources::{ValuePath, Yaml, manifests};

const KEYS_OF_A_MERE_LIST: [&str; 5] = ["apiVersion", "kind", "metadata", "resources", "bases"];
const KEYS_OF_RESOURCES: [&str; 3] = ["resources", "bases", "components"];
const KEYS_OF_PATCHES: [&str; 2] = ["patchesStrategicMerge", "patches"];

pub struct Kustomization {
    pub file: PathBuf,
    fields: Value,
    /// The files and directories that it takes in, components too. Remote ones are left out.
    pub resources: Vec<PathBuf>,
    /// The patches' files in the order in which they apply, each with its `target`.
    patches: Vec<(PathBuf, Value)>,
    /// The files that it names for anything else, such as a generated ConfigMap.
    pub other_files: Vec<PathBuf>,
    /// Whether it only lists its resources, and so builds just what they do.
    pub is_a_mere_list: bool,
}

/// One object in one file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Document {
    pub file: PathBuf,
    pub path: ValuePath,
}

/// What one built object is made from.
#[derive(Clone, Debug)]
pub struct Lineage {
    pub original: Document,
    pub original_name: ContainerRef,
    pub name: ContainerRef,
    /// The strategic merge patches that are for this object alone, in the order in which they apply.
    pub patches: Vec<Document>,
    /// The directories of the kustomizations that it passes through, innermost first.
    pub overlays: Vec<PathBuf>,
}

impl Kustomization {
    /// Returns `None` for a Flux Kustomization in a file of that name.
    pub fn of(file: &Path, yaml: &Yaml) -> Option<Self> {
        let fields = yaml.documents[0].clone();
        if fields["apiVersion"]
            .as_str()
            .is_some_and(|version| !version.starts_with("kustomize.config."))
        {
            return None;
        }
        let directory = file.parent()?;
        let resolve = |path: &str| directory.join(path).canonicalize().ok();
        let items =
            |keys: &'static [&str]| keys.iter().flat_map(|key| fields[key].as_array()).flatten();
        let resources: Vec<_> =
            items(&KEYS_OF_RESOURCES).filter_map(|item| resolve(item.as_str()?)).collect();
        let patches = items(&KEYS_OF_PATCHES).filter_map(|patch| {
            Some((resolve(patch.as_str().or(patch["path"].as_str())?)?, patch["target"].clone()))
        });
        let entries = || fields.as_object().into_iter().flatten();
        let mut texts = Vec::new();
        for (key, value) in entries() {
            if !KEYS_OF_RESOURCES.iter().chain(&KEYS_OF_PATCHES).any(|known| known == key) {
                collect_texts(value, &mut texts);
            }
        }
        // A generator's file may be given as `KEY=PATH`.
        let other_files = texts.into_iter().filter_map(|text| resolve(text.rsplit('=').next()?));
        Some(Self {
            file: file.to_owned(),
            is_a_mere_list: entries().all(|(key, _)| KEYS_OF_A_MERE_LIST.contains(&key.as_str()))
                && resources.len() == items(&KEYS_OF_RESOURCES).count(),
            patches: patches.collect(),
            other_files: other_files.filter(|path| path.is_file()).collect(),
            resources,
            fields,
        })
    }

    pub fn is_a_component(&self) -> bool {
        self.fields["kind"] == "Component"
    }

    /// Returns every local file and directory that it names.
    pub fn parts(&self) -> impl Iterator<Item = &PathBuf> {
        self.resources
            .iter()
            .chain(self.patches.iter().map(|(file, _)| file))
            .chain(&self.other_files)
    }

    /// Returns the name that an object has before this kustomization gives it that of `built`.
    pub fn name_before(&self, built: &str) -> String {
        let affix = |key: &str| self.fields[key].as_str().unwrap_or_default();
        let without_prefix = built.strip_prefix(affix("namePrefix")).unwrap_or(built);
        without_prefix.strip_suffix(affix("nameSuffix")).unwrap_or(without_prefix).to_owned()
    }
}

fn collect_texts<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
    texts.extend(value.as_str());
    let items = value.as_array().into_iter().flatten();
    items
        .chain(value.as_object().into_iter().flat_map(|map| map.values()))
        .for_each(|inner| collect_texts(inner, texts));
}

/// Gives the object the prefix, the suffix and the namespace that a kustomization's `fields` say.
pub fn rename(name: &mut ContainerRef, fields: &Value) {
    let text = |key: &str| fields[key].as_str().unwrap_or_default();
    name.name = [text("namePrefix"), &name.name, text("nameSuffix")].concat();
    name.namespace = fields["namespace"].as_str().map(String::from).or(name.namespace.take());
}

/// The lineages are what kustomize is expected to do. Only a build after the edit proves them right.
pub struct Genealogy<'a> {
    pub files: &'a BTreeMap<PathBuf, Yaml>,
    pub kustomizations: &'a BTreeMap<PathBuf, Kustomization>,
}

impl Genealogy<'_> {
    /// Returns the lineage of each object that a file holds, or that a directory's kustomization builds.
    pub fn lineages_in(&self, path: &Path) -> Vec<Lineage> {
        self.below(path, &mut Vec::new())
    }

    fn below(&self, path: &Path, enclosing: &mut Vec<PathBuf>) -> Vec<Lineage> {
        let Some(kustomization) = self.kustomizations.get(path) else {
            let lineage = |(original, name): (Document, ContainerRef)| Lineage {
                original,
                original_name: name.clone(),
                name,
                patches: Vec::new(),
                overlays: Vec::new(),
            };
            return self.documents_in(path).into_iter().map(lineage).collect();
        };
        if enclosing.iter().any(|above| above == path) {
            return Vec::new();
        }
        enclosing.push(path.to_owned());
        let mut lineages: Vec<_> =
            kustomization.resources.iter().flat_map(|part| self.below(part, enclosing)).collect();
        enclosing.pop();
        self.add_patches(kustomization, &mut lineages);
        for lineage in &mut lineages {
            rename(&mut lineage.name, &kustomization.fields);
            lineage.overlays.extend((!kustomization.is_a_component()).then(|| path.to_owned()));
        }
        lineages
    }

    fn add_patches(&self, kustomization: &Kustomization, lineages: &mut [Lineage]) {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (index, Lineage { original_name, name, .. }) in lineages.iter().enumerate() {
            for known_as in [original_name, name] {
                by_name.entry(known_as.name.clone()).or_default().push((index, known_as.clone()));
            }
        }
        for (file, target) in &kustomization.patches {
            for (patch, mut wanted) in self.documents_in(file) {
                if !target.is_null() {
                    let text = |key: &str| target[key].as_str().map(String::from);
                    wanted = ContainerRef {
                        kind: text("kind"),
                        namespace: text("namespace"),
                        ..ContainerRef::named(&text("name").unwrap_or_default())
                    };
                }
                let namesakes = by_name.get(&wanted.name).into_iter().flatten();
                let is_wanted = |name: &ContainerRef| {
                    may_be_the_same(&wanted.kind, &name.kind)
                        && may_be_the_same(&wanted.namespace, &name.namespace)
                };
                let mut matching: Vec<_> = namesakes
                    .filter(|(_, name)| is_wanted(name))
                    .map(|(index, _)| *index)
                    .collect();
                matching.dedup();
                if let [only] = matching[..] {
                    lineages[only].patches.push(patch);
                }
            }
        }
    }

    fn documents_in(&self, file: &Path) -> Vec<(Document, ContainerRef)> {
        let Some(yaml) = self.files.get(file) else { return Vec::new() };
        let named = |path: ValuePath| {
            let name = ContainerRef::of_object(yaml.get(&path));
            (Document { file: file.to_owned(), path }, name)
        };
        manifests::objects(yaml).into_iter().map(named).collect()
    }
}
