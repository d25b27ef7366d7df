//! Verifies an edit by its effect: the rendered manifests must change as planned, and in no other
//! way.

use std::collections::HashSet;

use model::diagnostic::Diagnostic;
use serde_json::Value;
use units::Quantity;

use super::GateError;
use super::copies::WrittenValues;
use super::entry::RequestEntry;
use super::rendering::{EditedRendering, Rendering};
use super::side_effects::{SideEffects, is_checksum, is_same_size};
use crate::sources::{Amount, EPHEMERAL_STORAGE, Slot, TargetPod, ValuePath, Write, Yaml};

/// How many times an edit is extended to restore resources that it made a container lose. Two
/// rounds are needed for a container that fell back on another's edited `resources`: the first
/// gives it a request of its own, which ends the fallback, and the second restores the rest.
const ROUNDS_OF_REPAIR: usize = 2;

pub struct Proof<'a> {
    pub rendering: &'a Rendering<'a>,
    pub entries: &'a [RequestEntry],
    /// The rendered pods, with the sizes that the edit is meant to give them.
    pub planned: &'a [TargetPod],
    /// Whether `--create` allows adding a map that a key names and the file lacks.
    pub may_create: bool,
    /// The rendered Kubernetes objects that `--allow-change` lets change in other ways than
    /// planned.
    pub may_change: &'a [String],
}

impl Proof<'_> {
    /// Renders the file with `writes` made, and refuses unless its pods become the planned ones and
    /// nothing else changes. It adds the writes that keep what a container had from the chart, and
    /// returns a warning for each change that the user has allowed.
    pub fn run(&self, writes: &mut Vec<Write>) -> Result<Vec<Diagnostic>, GateError> {
        let mut random_paths = self.find_random_paths()?;
        let expected = with_sizes(&self.rendering.manifests, self.planned);
        let after = self.render_and_repair(writes, &expected)?;
        let mut effects = SideEffects::new(&self.rendering.manifests, self.planned, self.entries);
        let measured = self.entries.iter().map(|entry| entry.container.get(&self.rendering.pods));
        let written = WrittenValues::of(writes, measured);
        let mut changed = ValuePath::differences(&expected, &after.documents);
        changed.retain(|path| {
            let old = path.get(&expected);
            let new = path.get(&after.documents);
            let is_a_copy = !effects.is_in_any_resources(path) && written.explain(path, old, new);
            !is_checksum(path, new) && !is_same_size(old, new, path) && !is_a_copy
        });
        let is_random = |path: &ValuePath, random_paths: &HashSet<ValuePath>| {
            path.and_above().any(|above| random_paths.contains(&above))
        };
        if !changed.iter().all(|path| is_random(path, &random_paths)) {
            // A timestamp in the chart may have been equal in the first two renderings, so look
            // again for values that change by themselves.
            random_paths.extend(self.find_random_paths()?);
        }
        for path in changed.iter().filter(|path| !is_random(path, &random_paths)) {
            effects.add_change(path, path.get(&expected), path.get(&after.documents));
        }
        after.removed.iter().for_each(|path| effects.add_removal(path));
        after.added.into_iter().for_each(|object| effects.add_object(object));
        effects.require_allowed(self.may_change)
    }

    /// Finds the values that differ between two renderings of the unedited file. A chart may make
    /// up passwords, certificates and timestamps on every run, and those are no effect of the edit.
    fn find_random_paths(&self) -> Result<HashSet<ValuePath>, GateError> {
        let again = self.rendering.with(&[])?;
        let before = &self.rendering.manifests.documents;
        Ok(ValuePath::differences(before, &again.documents).into_iter().collect())
    }

    fn render_and_repair(
        &self,
        writes: &mut Vec<Write>,
        expected: &Value,
    ) -> Result<EditedRendering, GateError> {
        let mut after = self.rendering.with(writes)?;
        for _ in 0..ROUNDS_OF_REPAIR {
            let mut written: HashSet<_> = writes.iter().filter_map(Write::path).cloned().collect();
            let lost = |entry| self.lost_resources(entry, expected, &after.documents);
            let mut repairs: Vec<_> = self.entries.iter().flat_map(lost).collect();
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
    fn lost_resources(&self, entry: &RequestEntry, expected: &Value, after: &Value) -> Vec<Write> {
        let Ok(place) = &entry.place else { return Vec::new() };
        let Slot::Resources { path, spelling } = &place.slot else { return Vec::new() };
        if place.absence.is_some() && !self.may_create {
            return Vec::new();
        }
        let resources = &entry.container.get(self.planned).resources;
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

fn with_sizes(manifests: &Yaml, pods: &[TargetPod]) -> Value {
    let mut documents = manifests.documents.clone();
    let mut set = |path: ValuePath, size: &Option<Amount>| {
        let is_changed = Amount::read(manifests, &path).as_ref() != Ok(size);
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
