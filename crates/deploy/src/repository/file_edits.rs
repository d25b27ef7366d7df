//! Makes edits in the checkout's files, and writes the patches that are missing.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use model::files::FileChange;
use model::identity::ContainerRef;
use serde_json::{Value, json};

use super::checkout::Checkout;
use crate::sources::{Segment, SourceError, ValuePath, Yaml};

/// One step from an object to a value in it. An item is known by its name, since a patch has its own order.
#[derive(Clone, Debug)]
pub enum Step {
    Key(String),
    /// `earlier` are the names of the items before it.
    Item {
        name: Option<String>,
        earlier: Vec<Value>,
    },
}

#[derive(Clone, Debug)]
pub enum FileEdit {
    Set {
        file: PathBuf,
        path: ValuePath,
        value: Value,
    },
    /// Sets the value by a new patch, which the kustomization in `file` lists.
    Patch {
        file: PathBuf,
        api_version: Value,
        object: ContainerRef,
        route: Vec<Step>,
        value: Value,
    },
}

impl FileEdit {
    pub fn file(&self) -> &Path {
        let (Self::Set { file, .. } | Self::Patch { file, .. }) = self;
        file
    }
}

pub fn route_to(path: &ValuePath, object: &Value) -> Vec<Step> {
    let step = |(depth, segment): (usize, &Segment)| match segment {
        Segment::Key(key) => Step::Key(key.clone()),
        Segment::Index(index) => {
            let list = ValuePath(path.0[..depth].to_vec()).get(object);
            let earlier = (0..*index).map(|earlier| list[earlier]["name"].clone()).collect();
            Step::Item { name: list[index]["name"].as_str().map(String::from), earlier }
        }
    };
    path.0.iter().enumerate().map(step).collect()
}

/// Returns the path at which `document` has, or could be given, what `route` leads to. Keys can be
/// added to it, and items cannot.
pub fn follow(route: &[Step], document: &Value) -> Option<ValuePath> {
    route.iter().try_fold(ValuePath::default(), |path, step| match step {
        Step::Key(key) => Some(path.key(key)),
        Step::Item { name, earlier } => {
            let items = path.get(document).as_array()?;
            let named = |name: &String| items.iter().position(|item| item["name"] == *name);
            name.as_ref()
                .map_or((earlier.len() < items.len()).then_some(earlier.len()), named)
                .map(|index| path.index(index))
        }
    })
}

/// Returns the changes that the edits of one file come to: its own, and the new patches beside it.
pub fn changes_of(
    file: &Path,
    edits: &[&FileEdit],
    checkout: &Checkout,
) -> Result<Vec<FileChange>, SourceError> {
    let original = &checkout.files[file];
    let mut values = IndexMap::new();
    let mut patches = IndexMap::new();
    for edit in edits {
        match edit {
            FileEdit::Set { path, value, .. } => drop(values.insert(path, value)),
            FileEdit::Patch { api_version, object, route, value, .. } => {
                let patch =
                    patches.entry(object).or_insert_with(|| empty_patch(api_version, object));
                *place_in(patch, route) = value.clone();
            }
        }
    }
    let is_a_text = |(_, value): &(&ValuePath, &Value)| {
        value.as_str().is_some_and(|text| text.contains(char::is_whitespace))
    };
    let (texts, scalars): (Vec<_>, Vec<_>) = values.into_iter().partition(is_a_text);
    let mut edited = original.with(&scalars)?;
    for (path, text) in texts {
        edited = edited.with_text(path, text.as_str().unwrap_or_default())?;
    }
    let mut changes = Vec::new();
    let mut taken = HashSet::new();
    let mut listed = Vec::new();
    for (object, patch) in patches {
        let name = free_name(file, object, &mut taken);
        let text = Yaml::text_of(&patch);
        let new = if original.text.contains("\r\n") { text.replace('\n', "\r\n") } else { text };
        changes.push(FileChange { path: file.with_file_name(&name), old: None, new });
        listed.push(json!({"path": name}));
    }
    if !listed.is_empty() {
        edited = edited.with_items("patches", &listed)?;
    }
    // A new patch is written before the kustomization that names it.
    changes.push(FileChange {
        path: file.to_owned(),
        old: Some(original.text.clone()),
        new: edited.text,
    });
    Ok(changes)
}

pub fn by_file<'a, Tag>(
    edits: impl Iterator<Item = (Tag, &'a FileEdit)>,
) -> BTreeMap<&'a Path, Vec<(Tag, &'a FileEdit)>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    edits.for_each(|(tag, edit)| groups.entry(edit.file()).or_default().push((tag, edit)));
    groups
}

fn empty_patch(api_version: &Value, object: &ContainerRef) -> Value {
    let mut patch =
        json!({"apiVersion": api_version, "kind": object.kind, "metadata": {"name": object.name}});
    if let Some(namespace) = &object.namespace {
        patch["metadata"]["namespace"] = namespace.as_str().into();
    }
    patch
}

/// Returns the value that `route` leads to, and makes what is missing on the way.
fn place_in<'a>(patch: &'a mut Value, route: &[Step]) -> &'a mut Value {
    route.iter().fold(patch, |value, step| match step {
        Step::Key(key) => &mut value[key],
        // kustomize moves the items of a patch to the front, so the earlier ones are named too.
        Step::Item { name, earlier } => {
            let mut items = if let Value::Array(items) = value.take() { items } else { Vec::new() };
            let names = earlier.iter().cloned().chain([json!(name)]).skip(items.len());
            items.extend(Vec::from_iter(names.map(|name| json!({"name": name}))));
            *value = items.into();
            &mut value[earlier.len()]
        }
    })
}

fn free_name(kustomization: &Path, object: &ContainerRef, taken: &mut HashSet<String>) -> String {
    let stem = format!(
        "{}-ephemeral-storage",
        object.name.replace(|c: char| !c.is_ascii_alphanumeric(), "-").trim_matches('-')
    );
    let mut names = (1..).map(|number| {
        if number == 1 { format!("{stem}.yaml") } else { format!("{stem}-{number}.yaml") }
    });
    let is_free = |name: &String| {
        kustomization.with_file_name(name).symlink_metadata().is_err() && taken.insert(name.clone())
    };
    names.find(is_free).expect("there is no end to the names")
}
