//! Renders a file into manifests both unedited and edited.

use std::collections::{HashMap, VecDeque};

use model::identity::ContainerRef;
use serde_json::Value;

use super::GateError;
use super::matching::IndexedPods;
use crate::sources::{
    ChartValues, Target, TargetError, ValuePath, Write, Yaml, as_manifests, manifests,
};

/// The user's way to turn a file into manifests, such as `helm template`. Each error is a message
/// that can be shown to the user unchanged.
pub trait Renderer {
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
}

pub struct Rendering<'a> {
    pub renderer: &'a dyn Renderer,
    pub target: &'a Target,
    /// The manifests that the unedited file renders to.
    pub manifests: Yaml,
    pub pods: IndexedPods,
}

/// The manifests that an edited file renders to, reordered so that each object has the same path as
/// in the unedited file's manifests.
pub struct EditedRendering {
    /// The documents of the unedited rendering, with each object replaced by what it has become.
    pub documents: Value,
    pub added: Vec<ContainerRef>,
    pub removed: Vec<ValuePath>,
}

impl<'a> Rendering<'a> {
    pub fn new(renderer: &'a dyn Renderer, target: &'a Target) -> Result<Self, GateError> {
        let manifests = render(renderer, target, &[])?;
        manifests::require_separators(&manifests).map_err(bad_rendering)?;
        let pods = manifests::pods(&manifests).map_err(bad_rendering)?;
        if pods.is_empty() {
            return Err(GateError::NothingRendered);
        }
        Ok(Self { renderer, target, manifests, pods: IndexedPods::new(pods) })
    }

    /// Renders the values file with `writes` made, and puts each new object in the place of its old
    /// self, so that the two renderings can be compared.
    pub fn with(&self, writes: &[Write]) -> Result<EditedRendering, GateError> {
        let edited = render(self.renderer, self.target, writes)?;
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

fn render(renderer: &dyn Renderer, target: &Target, writes: &[Write]) -> Result<Yaml, GateError> {
    let when = if writes.is_empty() { "" } else { " on the edited copy" };
    let text = renderer.render(&target.edited(writes)?);
    let failed = |cause| GateError::RenderFailed { command: renderer.command(), when, cause };
    parse_as_manifests(text.map_err(failed)?).map_err(bad_rendering)
}

/// Parses what a command printed. A Compose file or agent-env values become the pods that the chart
/// makes of them.
fn parse_as_manifests(text: String) -> Result<Yaml, TargetError> {
    let printed = Yaml::parse(text)?;
    if !manifests::objects(&printed).is_empty() {
        return Ok(printed);
    }
    let pods = as_manifests(&Target::of_yaml(printed, None, None)?);
    Ok(Yaml::parse(pods.unwrap_or_default())?)
}

fn bad_rendering(cause: TargetError) -> GateError {
    GateError::BadRendering(Box::new(cause))
}
