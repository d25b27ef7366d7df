//! Verifies an edit by its effect: the rendering must change as planned, and in no other way.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use model::diagnostic::Diagnostic;
use model::pod::{Amount, EPHEMERAL_STORAGE};
use serde_json::Value;
use units::{Bytes, Quantity};

use super::rendering::{EditedRendering, Rendering};
use super::side_effects::{SideEffects, is_checksum, is_same_size};
use crate::sources::error::SourceError;
use crate::sources::matching::ContainerId;
use crate::sources::pod::{DeclaredContainer, DeclaredPod, amount_at, text_of_scalar};
use crate::sources::slot::{Slot, Write};
use crate::sources::source::{Place, PlannedEdit};
use crate::sources::yaml::{ValuePath, Yaml};

/// How many times an edit is extended to restore resources that it made a container lose. Two
/// rounds are needed for a container that fell back on another's edited `resources`: the first
/// gives it a request of its own, which ends the fallback, and the second restores the rest.
const ROUNDS_OF_REPAIR: usize = 2;

/// A value that changes by itself may be equal in two renderings, as a timestamp is within a second.
const LOOKS_FOR_RANDOM_VALUES: usize = 2;

pub struct Proof<'a> {
    pub rendering: &'a Rendering,
    pub edit: &'a PlannedEdit<'a>,
}

impl Proof<'_> {
    /// Renders the file with `writes` made, and refuses unless its pods become the planned ones and
    /// nothing else changes. It adds the writes that keep what a container had from the chart, and
    /// returns a warning for each change that the user has allowed.
    pub fn run(&self, writes: &mut Vec<Write>) -> Result<Vec<Diagnostic>, SourceError> {
        let expected = with_sizes(&self.rendering.manifests, self.edit.pods);
        let after = self.render_and_repair(writes, &expected)?;
        let mut effects = SideEffects::new(&self.rendering.manifests, self.edit);
        let measured =
            self.edit.sized.iter().map(|(container, _)| container.get(&self.rendering.pods));
        let written = WrittenValues::of(writes, measured);
        let mut changed = ValuePath::differences(&expected, &after.documents);
        changed.retain(|path| {
            let old = path.get(&expected);
            let new = path.get(&after.documents);
            let is_a_copy = !effects.may_size_a_container(path) && written.explain(path, old, new);
            !is_checksum(path, new) && !is_same_size(old, new, path) && !is_a_copy
        });
        for _ in 0..LOOKS_FOR_RANDOM_VALUES {
            if !changed.is_empty() {
                let random_paths = self.find_random_paths()?;
                changed.retain(|path| !path.and_above().any(|above| random_paths.contains(&above)));
            }
        }
        for path in &changed {
            effects.add_change(path, path.get(&expected), path.get(&after.documents));
        }
        after.removed.iter().for_each(|path| effects.add_removal(path));
        after.added.into_iter().for_each(|object| effects.add_object(object));
        effects.require_allowed(self.edit.may_change)
    }

    /// Finds the values that differ between two renderings of the unedited file. A chart may make
    /// up passwords, certificates and timestamps on every run, and those are no effect of the edit.
    fn find_random_paths(&self) -> Result<HashSet<ValuePath>, SourceError> {
        let again = self.rendering.with(&[])?;
        let before = &self.rendering.manifests.documents;
        Ok(ValuePath::differences(before, &again.documents).into_iter().collect())
    }

    fn render_and_repair(
        &self,
        writes: &mut Vec<Write>,
        expected: &Value,
    ) -> Result<EditedRendering, SourceError> {
        let mut after = self.rendering.with(writes)?;
        for _ in 0..ROUNDS_OF_REPAIR {
            let mut written: HashSet<_> = writes.iter().filter_map(Write::path).cloned().collect();
            let lost = |sized: &(ContainerId, Option<&Place>)| {
                self.lost_resources(*sized, expected, &after.documents)
            };
            let mut repairs: Vec<_> = self.edit.sized.iter().flat_map(lost).collect();
            repairs.retain(|write| write.path().is_some_and(|path| written.insert(path.clone())));
            if repairs.is_empty() {
                break;
            }
            writes.extend(repairs);
            after = self.rendering.with(writes)?;
        }
        Ok(after)
    }

    /// Returns the writes that put back the resources which the container lost in the edit. Filling
    /// `resources` switches off a chart's preset or fallback.
    fn lost_resources(
        &self,
        (container, place): (ContainerId, Option<&Place>),
        expected: &Value,
        after: &Value,
    ) -> Vec<Write> {
        let Some(place) = place else { return Vec::new() };
        let Slot::Resources { path, spelling } = &place.slot else { return Vec::new() };
        if place.absence.is_some() && !self.edit.may_create {
            return Vec::new();
        }
        let resources = &container.get(self.edit.pods).resources;
        let mut writes = Vec::new();
        for section in ["requests", "limits"] {
            let rendered = resources.key(section);
            for (name, size) in rendered.get(expected).as_object().into_iter().flatten() {
                let amount = rendered.key(name);
                if !size.is_null() && !is_same_size(size, amount.get(after), &amount) {
                    let name = if name == EPHEMERAL_STORAGE { spelling } else { name.as_str() };
                    let path = path.key(section).key(name);
                    writes.push(Write::Yaml { path, value: size.clone() });
                }
            }
        }
        let claims = resources.key("claims");
        if claims.get(expected).is_array() && claims.get(after).is_null() {
            let value = claims.get(expected).clone();
            writes.push(Write::Yaml { path: path.key("claims"), value });
        }
        writes
    }
}

fn with_sizes(manifests: &Yaml, pods: &[DeclaredPod]) -> Value {
    let mut documents = manifests.documents.clone();
    let mut set = |path: ValuePath, size: &Option<Amount>| {
        let is_changed = amount_at(manifests, &path).as_ref() != Ok(size);
        if is_changed && let Some(size) = size {
            path.set(&mut documents, Quantity(size.bytes).to_string().into());
        }
    };
    for pod in pods {
        for container in &pod.containers {
            set(container.resources.key("requests").key(EPHEMERAL_STORAGE), &container.request);
            set(container.resources.key("limits").key(EPHEMERAL_STORAGE), &container.limit);
        }
        for dir in &pod.empty_dirs {
            set(dir.path.clone(), &dir.size_limit);
        }
    }
    documents
}

/// The amounts that an edit writes, and the sizes that it replaces. They explain a change in an object
/// that only holds a copy of the values, such as a Secret.
struct WrittenValues {
    written: HashSet<NamedAmount>,
    replaced: HashSet<Bytes>,
}

/// An amount under its last two keys, as in `requests.cpu: 1`. A copy of the values keeps those
/// keys, and another setting that a chart derives from the amount does not.
#[derive(PartialEq, Eq, Hash)]
struct NamedAmount([String; 3]);

impl NamedAmount {
    fn at(path: &ValuePath, value: &Value) -> Self {
        let key_of = |path: &ValuePath| path.last_key().unwrap_or_default().to_owned();
        Self([key_of(&path.parent()), key_of(path), text_of_scalar(value)])
    }
}

impl WrittenValues {
    /// `measured` are the containers that the edit is for, as they were before it.
    fn of<'a>(writes: &[Write], measured: impl Iterator<Item = &'a DeclaredContainer>) -> Self {
        let written = writes.iter().filter_map(|write| match write {
            Write::Yaml { path, value } => Some(NamedAmount::at(path, value)),
            _ => None,
        });
        let replaced = measured.flat_map(|container| [&container.request, &container.limit]);
        Self {
            written: written.collect(),
            replaced: replaced.flatten().map(|amount: &Amount| amount.bytes).collect(),
        }
    }

    /// Says whether the value at `path` went from `old` to `new` only by gaining written values.
    fn explain(&self, path: &ValuePath, old: &Value, new: &Value) -> bool {
        if let Some(entries) = new.as_object().filter(|entries| !entries.is_empty()) {
            let explains_entry =
                |(key, value): (&String, &Value)| self.explain(&path.key(key), &Value::Null, value);
            return old.is_null() && entries.iter().all(explains_entry);
        }
        if self.written.contains(&NamedAmount::at(path, new)) {
            // Any other old value was not the one that the edit replaces, so it was no copy.
            let old_size = text_of_scalar(old).parse::<Quantity>();
            return old.is_null() || old_size.is_ok_and(|size| self.replaced.contains(&size.0));
        }
        let Some((old, new)) = embedded(old).zip(embedded(new)) else { return false };
        let changed = ValuePath::differences(&old, &new);
        !changed.is_empty()
            && changed.iter().all(|path| self.explain(path, path.get(&old), path.get(&new)))
    }
}

/// Returns the YAML or JSON that a string holds, plainly or in base64 as a Secret's data does.
fn embedded(value: &Value) -> Option<Value> {
    let decoded =
        value.as_str().and_then(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
    let text = decoded.or(value.as_str().map(String::from))?;
    let documents = Yaml::parse(text).ok()?.documents;
    let is_structured = documents[0].is_object() || documents[0].is_array();
    is_structured.then_some(documents)
}
