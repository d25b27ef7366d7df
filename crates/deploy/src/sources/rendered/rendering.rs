//! Renders a file both unedited and edited, and traces by markers which containers each slot reaches.
//!
//! All the markers are rendered together, so more slots do not cost more runs of the command.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexSet;
use model::identity::ContainerRef;
use model::pod::EPHEMERAL_STORAGE;
use serde_json::Value;
use units::{Bytes, Quantity};

use super::candidates::ChartValues;
use crate::sources::error::SourceError;
use crate::sources::kind::ParsedFile;
use crate::sources::manifests;
use crate::sources::matching::{ContainerId, IndexedPods};
use crate::sources::pod::text_of_scalar;
use crate::sources::slot::{Slot, Write};
use crate::sources::source::Source;
use crate::sources::yaml::{ValuePath, Yaml};

/// The user's way to turn a file into manifests, such as `helm template`. Each error is a message
/// that can be shown to the user unchanged.
pub trait Renderer: Send + Sync {
    /// Returns the manifests that the file would give if it held `text`.
    fn render(&self, text: &str) -> Result<String, String>;
    /// Returns the default values of the charts that are rendered, and the paths of the resources
    /// that their templates read.
    fn chart_values(&self) -> Result<ChartValues, String>;
    /// Returns the command as a user would type it.
    fn command(&self) -> String;
    /// Says whether a flag asked for this rendering. Otherwise a chart or a kustomization was found
    /// near the file, and its failure is only a doubt.
    fn is_chosen_by_the_user(&self) -> bool;
    /// Returns the namespace that the manifests are installed in, if that is known.
    fn namespace(&self) -> Option<&str> {
        None
    }
}

pub struct Rendering {
    pub renderer: Box<dyn Renderer>,
    pub file: Arc<dyn Source>,
    /// The manifests that the unedited file renders to.
    pub manifests: Yaml,
    pub pods: IndexedPods,
    /// The containers that each batch of slots reached. A search often ends on the very batch that it
    /// tried first.
    traced: Mutex<HashMap<Vec<Slot>, Vec<Vec<ContainerId>>>>,
}

/// The manifests that an edited file renders to, reordered so that each object has the same path as
/// in the unedited file's manifests.
pub struct EditedRendering {
    /// The documents of the unedited rendering, with each object replaced by what it has become.
    pub documents: Value,
    pub added: Vec<ContainerRef>,
    pub removed: Vec<ValuePath>,
}

impl Rendering {
    pub fn new(renderer: Box<dyn Renderer>, file: Arc<dyn Source>) -> Result<Self, SourceError> {
        let manifests = render(&*renderer, &*file, &[])?;
        manifests::require_separators(&manifests).map_err(bad_rendering)?;
        let pods = manifests::pods(&manifests).map_err(bad_rendering)?;
        if pods.is_empty() {
            return Err(SourceError::NothingRendered);
        }
        Ok(Self {
            renderer,
            file,
            manifests,
            pods: IndexedPods::new(pods),
            traced: Mutex::default(),
        })
    }

    /// Renders the values file with `writes` made, and puts each new object in the place of its old
    /// self, so that the two renderings can be compared.
    pub fn with(&self, writes: &[Write]) -> Result<EditedRendering, SourceError> {
        let edited = render(&*self.renderer, &*self.file, writes)?;
        let mut documents = self.manifests.documents.clone();
        let mut old_paths = manifests::objects(&self.manifests);
        let mut new_paths = manifests::objects(&edited);
        // An object's name may be random, or hold a hash. The objects that cannot be paired by name
        // are therefore paired by kind in a second pass.
        let by_name: fn(&Value) -> ContainerRef = ContainerRef::of_object;
        let by_kind = |fields: &Value| ContainerRef {
            name: String::new(),
            ..ContainerRef::of_object(fields)
        };
        for identify in [by_name, by_kind] {
            let mut unpaired = HashMap::<_, VecDeque<_>>::new();
            for (position, path) in new_paths.into_iter().enumerate() {
                unpaired
                    .entry(identify(edited.get(&path)))
                    .or_default()
                    .push_back((position, path));
            }
            old_paths.retain(|old| {
                let twins = unpaired.get_mut(&identify(self.manifests.get(old)));
                let Some((_, new)) = twins.and_then(VecDeque::pop_front) else { return true };
                old.set(&mut documents, edited.get(&new).clone());
                false
            });
            let mut left_over: Vec<_> = unpaired.into_values().flatten().collect();
            left_over.sort_by_key(|(position, _)| *position);
            new_paths = left_over.into_iter().map(|(_, path)| path).collect();
        }
        let added =
            new_paths.iter().map(|path| ContainerRef::of_object(edited.get(path))).collect();
        Ok(EditedRendering { documents, added, removed: old_paths })
    }
}

fn render(
    renderer: &dyn Renderer,
    file: &dyn Source,
    writes: &[Write],
) -> Result<Yaml, SourceError> {
    let when = if writes.is_empty() { "" } else { " on the edited copy" };
    let text = renderer.render(&file.edited(writes)?);
    let failed = |cause| SourceError::RenderFailed { command: renderer.command(), when, cause };
    let mut rendered = ParsedFile::manifests_in(text.map_err(failed)?).map_err(bad_rendering)?;
    manifests::show_unset_resources(&mut rendered);
    if let Some(namespace) = renderer.namespace() {
        manifests::default_to_namespace(&mut rendered, namespace);
    }
    Ok(rendered)
}

fn bad_rendering(cause: SourceError) -> SourceError {
    SourceError::BadRendering(Box::new(cause))
}

/// The first of the unique request sizes that are written to see which containers they reach. It
/// counts in the unit of the value that it is written to, such as MiB.
const FIRST_MARKER: u64 = 7919;

/// The most runs of the render command that may fail while narrowing down which values a chart's
/// schema forbids.
const MAX_FAILED_RENDERINGS: usize = 40;

/// For each spot in a file, the rendered containers that got the unique trial request written
/// there, or the reason why that could not be tried.
pub type Traces = HashMap<Slot, Result<Vec<ContainerId>, SourceError>>;

impl Rendering {
    /// Finds the containers that take their request from each of `slots`, by writing a unique
    /// request to all the slots at once and rendering. A container that could take its request from
    /// several slots counts only for the one that the chart prefers.
    pub fn trace(&self, slots: impl IntoIterator<Item = Slot>) -> Traces {
        let slots = Vec::from_iter(IndexSet::<Slot>::from_iter(slots));
        let mut traces = Traces::new();
        let mut failed_renderings = 0;
        let mut batches = vec![&slots[..]];
        while let Some(batch) = batches.pop().filter(|batch| !batch.is_empty()) {
            let cause = match self.trace_together(batch) {
                Ok(reached) => {
                    traces.extend(batch.iter().cloned().zip(reached.into_iter().map(Ok)));
                    continue;
                }
                Err(cause) => cause,
            };
            failed_renderings += usize::from(matches!(
                cause,
                SourceError::RenderFailed { .. } | SourceError::BadRendering(_)
            ));
            if batch.len() > 1 && failed_renderings < MAX_FAILED_RENDERINGS {
                let (first, second) = batch.split_at(batch.len() / 2);
                batches.extend([second, first]);
            } else {
                traces.extend(batch.iter().map(|slot| (slot.clone(), Err(cause.clone()))));
            }
        }
        traces
    }

    /// Returns the containers that take their request from each of `slots`, in a single run of the
    /// render command.
    fn trace_together(&self, slots: &[Slot]) -> Result<Vec<Vec<ContainerId>>, SourceError> {
        let mut traced = self.traced.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(reached) = traced.get(slots) {
            return Ok(reached.clone());
        }
        let containers = || ContainerId::all(&self.pods);
        let requests = containers().filter_map(|id| id.get(&self.pods).request.as_ref());
        let mut taken: HashSet<Bytes> = requests.map(|request| request.bytes).collect();
        let mut positions_by_marker = HashMap::new();
        let mut writes = Vec::new();
        let mut count = FIRST_MARKER;
        for (position, slot) in slots.iter().enumerate() {
            while !taken.insert(slot.unit().times(count)?) {
                count += 1;
            }
            let marker = slot.unit().times(count)?;
            positions_by_marker.insert(marker, position);
            writes.push(slot.request(marker));
        }

        let marked = self.with(&writes)?.documents;
        let marker_of = |id: ContainerId| {
            let resources = &id.get(&self.pods).resources;
            // A trial request may switch another container on, and so shift this container's
            // position in its list.
            let name = resources.parent().key("name");
            if name.get(&marked) != self.manifests.get(&name) {
                return None;
            }
            let request = &resources.get(&marked)["requests"][EPHEMERAL_STORAGE];
            text_of_scalar(request).parse::<Quantity>().ok()
        };
        let mut reached = vec![Vec::new(); slots.len()];
        for id in containers() {
            if let Some(Quantity(marker)) = marker_of(id)
                && let Some(position) = positions_by_marker.get(&marker)
            {
                reached[*position].push(id);
            }
        }
        traced.insert(slots.to_vec(), reached.clone());
        Ok(reached)
    }
}
