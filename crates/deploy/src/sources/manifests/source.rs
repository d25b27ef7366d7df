//! A file of manifests, or a kustomize patch, as a source.

use model::pod::EPHEMERAL_STORAGE;

use super::objects::{are_from_a_chart, pods};
use crate::sources::destination::Destination;
use crate::sources::error::SourceError;
use crate::sources::matching::{ContainerId, IndexedPods};
use crate::sources::pod::DeclaredPod;
use crate::sources::shape::is_custom;
use crate::sources::slot::{Slot, Write};
use crate::sources::source::{Place, Reading, Source};
use crate::sources::values::Values;
use crate::sources::yaml::Yaml;
use crate::sources::yaml::key::resolve;

pub struct Manifests {
    /// A key can reach any map of a lone custom resource, and not only its containers.
    as_values: Values,
    pods: IndexedPods,
    is_from_a_chart: bool,
}

impl Manifests {
    pub fn new(yaml: Yaml) -> Result<Self, SourceError> {
        let pods = IndexedPods::new(pods(&yaml)?);
        Ok(Self {
            pods,
            is_from_a_chart: are_from_a_chart(&yaml),
            as_values: Values::new(yaml, true),
        })
    }

    fn yaml(&self) -> &Yaml {
        &self.as_values.yaml
    }

    fn find(&self, destination: Destination, reading: Reading) -> Result<Place, SourceError> {
        let at_key = self.at_values_key(destination);
        let is_lone_custom =
            self.yaml().document_count() == 1 && is_custom(&self.yaml().documents[0]);
        let path_key = destination.values_key().filter(|key| key.starts_with('.'));
        if let Some(key) = path_key.filter(|_| is_lone_custom && at_key.is_none()) {
            let place = self.as_values.place_at(key, reading);
            let is_present = place.as_ref().is_ok_and(|place| place.absence.is_none());
            if is_present
                || destination.need.is_key_given
                || self.pods.named(destination).is_empty()
            {
                return place;
            }
        }
        let id = match at_key {
            Some(id) => id,
            None if path_key.is_some() && destination.is_demanded() => {
                return Err(destination.does_nothing());
            }
            None => self.pods.only_named(destination)?,
        };
        Ok(self.place_at(id))
    }

    fn place_at(&self, id: ContainerId) -> Place {
        let path = id.get(&self.pods).resources.clone();
        let slot = Slot::Resources { path, spelling: EPHEMERAL_STORAGE };
        Place::new(id.title(&self.pods), slot, self.pods[id.pod].clone(), id.index)
    }

    /// Finds the container that a key such as `.spec.containers[0]` points at. This works only in a
    /// file of one object.
    fn at_values_key(&self, destination: Destination) -> Option<ContainerId> {
        if self.yaml().document_count() != 1 {
            return None;
        }
        let path = resolve(destination.values_key()?, &self.yaml().documents).ok()?;
        ContainerId::all(&self.pods).find(|id| {
            let resources = &id.get(&self.pods).resources;
            path == *resources || path == resources.parent()
        })
    }
}

impl Source for Manifests {
    fn edited(&self, writes: &[Write]) -> Result<String, SourceError> {
        self.as_values.edited(writes)
    }

    fn pods(&self) -> Vec<Result<DeclaredPod, SourceError>> {
        self.pods.iter().cloned().map(Ok).collect()
    }

    fn place_of(
        &self,
        destination: Destination,
        reading: Reading,
    ) -> Result<Option<Place>, SourceError> {
        Ok(Some(Place {
            takes_size_limits: !self.is_from_a_chart,
            reaches_neighbours: reading == Reading::Alone,
            ..self.find(destination, reading)?
        }))
    }

    fn place_before_renaming(&self, rendered: &DeclaredPod, index: usize) -> Option<Place> {
        let renamed = rendered.object.as_ref()?;
        let length_of_the_name = |id: &ContainerId| {
            let own = self.pods[id.pod].object.as_ref()?;
            let is_alike = own.kind == renamed.kind
                && renamed.name.contains(&own.name)
                && id.get(&self.pods).name == rendered.containers[index].name;
            is_alike.then_some(own.name.len())
        };
        let alike = ContainerId::all(&self.pods).filter(|id| length_of_the_name(id).is_some());
        Some(self.place_at(alike.max_by_key(length_of_the_name)?))
    }

    fn manifests(&self) -> Option<&Yaml> {
        Some(self.yaml())
    }

    fn why_it_needs_rendering(
        &self,
        sized: &[&DeclaredPod],
        other: &[DeclaredPod],
    ) -> Option<&'static str> {
        if sized.iter().copied().chain(other).any(|pod| pod.is_patch) {
            return Some(
                "it looks like a patch, and no kustomization in its directory or above names it",
            );
        }
        self.as_values.why_it_needs_rendering(sized, other)
    }
}
