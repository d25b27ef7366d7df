//! Finds the container, among some pods, that a destination means.

use std::collections::HashMap;
use std::ops::Deref;

use model::identity::ContainerRef;
use model::image_name::{is_same_image, last_name_of};
use model::sizing::Need;

use super::destination::Destination;
use super::error::SourceError;
use super::names::{listed, listed_out_of};
use super::pod::{DeclaredContainer, DeclaredPod};

pub fn runs_image_of(need: &Need, container: &DeclaredContainer) -> bool {
    container.image.as_ref().is_some_and(|image| is_same_image(image, &need.image, &need.image_id))
}

/// The position of one container in a list of pods: which pod, and which of its containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContainerId {
    pub pod: usize,
    pub index: usize,
}

impl ContainerId {
    pub fn all(pods: &[DeclaredPod]) -> impl Iterator<Item = Self> {
        let of_pod =
            |pod: usize| (0..pods[pod].containers.len()).map(move |index| Self { pod, index });
        (0..pods.len()).flat_map(of_pod)
    }

    pub fn get(self, pods: &[DeclaredPod]) -> &DeclaredContainer {
        &pods[self.pod].containers[self.index]
    }

    pub fn title(self, pods: &[DeclaredPod]) -> String {
        pods[self.pod].title_of(self.index)
    }

    fn full_title(self, pods: &[DeclaredPod]) -> String {
        match &pods[self.pod].namespace {
            Some(namespace) => format!("{namespace}/{}", self.title(pods)),
            None => self.title(pods),
        }
    }

    pub fn titles(ids: &[Self], pods: &[DeclaredPod]) -> String {
        listed_out_of(ids.len(), ids.iter().map(|id| id.title(pods)))
    }
}

/// The pods of some manifests, indexed so that a container is found by its name, its object or its
/// image without a scan.
#[derive(Default)]
pub struct IndexedPods {
    pods: Vec<DeclaredPod>,
    all: Vec<ContainerId>,
    by_name: HashMap<String, Vec<ContainerId>>,
    by_object_name: HashMap<String, Vec<ContainerId>>,
    by_repository: HashMap<String, Vec<ContainerId>>,
}

impl Deref for IndexedPods {
    type Target = [DeclaredPod];

    fn deref(&self) -> &[DeclaredPod] {
        &self.pods
    }
}

impl IndexedPods {
    pub fn new(pods: Vec<DeclaredPod>) -> Self {
        let mut index = Self::default();
        for id in ContainerId::all(&pods) {
            let container = id.get(&pods);
            index.all.push(id);
            index.by_name.entry(container.name.clone()).or_default().push(id);
            if let Some(object) = &pods[id.pod].object {
                index.by_object_name.entry(object.name.clone()).or_default().push(id);
            }
            if let Some(image) = &container.image {
                index.by_repository.entry(last_name_of(image).to_owned()).or_default().push(id);
            }
        }
        Self { pods, ..index }
    }

    pub fn titles(&self) -> String {
        listed_out_of(self.all.len(), self.all.iter().map(|id| id.full_title(self)))
    }

    /// Returns the containers whose names fit `destination`, and so may be the one that was
    /// measured.
    pub fn named(&self, destination: Destination) -> Vec<ContainerId> {
        let mut found = self.named_in_any_namespace(destination);
        found.retain(|id| destination.may_be_in(&self[id.pod]));
        if found.is_empty() {
            found = self.carriers_of_a_pods_rest(destination);
        }
        if found.is_empty() {
            found = self.in_the_custom_owner(destination);
        }
        let states_the_namespace = |id: &ContainerId| {
            let namespace = destination.observed_namespace();
            namespace.is_some() && self[id.pod].namespace.as_ref() == namespace
        };
        if found.iter().any(states_the_namespace) {
            found.retain(states_the_namespace);
        }
        found
    }

    /// An observed pod's principal container may have been renamed, or its size may be the whole
    /// pod's. Any main container can carry its request, so each pod's first is taken.
    fn carriers_of_a_pods_rest(&self, destination: Destination) -> Vec<ContainerId> {
        let need = destination.need;
        let is_principal = need.observed.as_ref().is_some_and(|seen| seen.is_principal);
        let object = destination.object().filter(|_| need.is_unnamed && is_principal);
        let mut mains = object.map(|object| self.main_containers_of(&object)).unwrap_or_default();
        mains.retain(|id| destination.may_be_in(&self[id.pod]));
        mains.sort_by_key(|id| (id.pod, !runs_image_of(need, id.get(self))));
        mains.dedup_by_key(|id| id.pod);
        mains
    }

    /// An operator makes the observed workload of a custom resource, which holds its containers or
    /// the settings of its main one.
    fn in_the_custom_owner(&self, destination: Destination) -> Vec<ContainerId> {
        let need = destination.need;
        let Some(seen) = need.observed_itself().filter(|_| need.is_unnamed) else {
            return Vec::new();
        };
        let Some(owner) = seen.origin.custom_resource() else { return Vec::new() };
        let mut found: Vec<_> = self.in_object(&owner).collect();
        let is_namesake = |id: &ContainerId| Some(&id.get(self).name) == seen.container.as_ref();
        if found.iter().any(is_namesake) {
            found.retain(is_namesake);
        } else {
            found.retain(|id| {
                let container = id.get(self);
                let image = container.image.as_deref().map(last_name_of);
                seen.is_principal
                    && container.is_nameless
                    && image.is_none_or(|image| image == last_name_of(&need.image))
            });
        }
        found
    }

    fn named_in_any_namespace(&self, destination: Destination) -> Vec<ContainerId> {
        let object = destination.object();
        let object = object.as_ref();
        if let Some(key) = destination.container_key() {
            return self.named_by_key(key, object);
        }
        if destination.also_key.is_some() {
            return Vec::new();
        }
        if let Some(container) = destination.container() {
            return self.with_name(container, object);
        }
        let namesakes = self.with_name(&destination.need.service, object);
        if !namesakes.is_empty() {
            return namesakes;
        }
        // agent-env names a container after its key in the values file.
        let by_key = destination.values_key().map(|key| self.with_name(key, object));
        by_key.filter(|found| !found.is_empty()).unwrap_or_else(|| self.nameless_for(destination))
    }

    /// Returns the containers that `key` names. A key is `CONTAINER`, `Kind/name/CONTAINER`, or
    /// `Kind/name` for the object's main container.
    fn named_by_key(&self, key: &str, object: Option<&ContainerRef>) -> Vec<ContainerId> {
        let Some((object, container)) = key.rsplit_once('/') else {
            return self.with_name(key, object);
        };
        let in_object = self.with_name(container, Some(&ContainerRef::from_selector(object)));
        if in_object.is_empty() {
            self.main_containers_of(&ContainerRef::from_selector(key))
        } else {
            in_object
        }
    }

    /// Finds the unnamed containers that may be the measured one, as Knative and Argo allow. They
    /// are matched by their image, and then by the name of their template.
    fn nameless_for(&self, destination: Destination) -> Vec<ContainerId> {
        if !destination.may_be_found_by_image() {
            return Vec::new();
        }
        let mut found = self.running_image_of(destination);
        found.retain(|id| id.get(self).is_nameless);
        let is_in_namesake = |id: &ContainerId| {
            let part = self[id.pod].object.as_ref().and_then(|object| object.part.as_ref());
            part == Some(&destination.need.service)
        };
        if found.iter().any(is_in_namesake) {
            found.retain(is_in_namesake);
        }
        found
    }

    pub fn running_image_of(&self, destination: Destination) -> Vec<ContainerId> {
        let need = destination.need;
        let mut found =
            self.by_repository.get(last_name_of(&need.image)).cloned().unwrap_or_default();
        found.retain(|id| {
            destination.object().is_none_or(|object| self.is_in(&object, *id))
                && destination.may_be_in(&self[id.pod])
                && runs_image_of(need, id.get(self))
        });
        found
    }

    fn with_name(&self, name: &str, object: Option<&ContainerRef>) -> Vec<ContainerId> {
        match object {
            Some(object) => self.in_object(object).filter(|id| id.get(self).name == name).collect(),
            None => self.by_name.get(name).cloned().unwrap_or_default(),
        }
    }

    fn main_containers_of(&self, object: &ContainerRef) -> Vec<ContainerId> {
        self.in_object(object).filter(|id| id.get(self).role.is_main()).collect()
    }

    fn in_object(&self, object: &ContainerRef) -> impl Iterator<Item = ContainerId> {
        let mut found = self.by_object_name.get(&object.name).cloned().unwrap_or_default();
        found.retain(|id| self.is_in(object, *id));
        let states_the_namespace = |id: &ContainerId| {
            object.namespace.is_some() && self[id.pod].namespace == object.namespace
        };
        if found.iter().any(states_the_namespace) {
            found.retain(states_the_namespace);
        }
        found.into_iter()
    }

    fn is_in(&self, object: &ContainerRef, id: ContainerId) -> bool {
        self[id.pod].object.as_ref().is_some_and(|owner| object.selects(owner))
    }

    /// Returns the one container that `destination` means, or an error if there are none or
    /// several.
    pub fn only_named(&self, destination: Destination) -> Result<ContainerId, SourceError> {
        let given =
            destination.container_key().or(destination.also_key).or(destination.container());
        let name = given.unwrap_or(&destination.need.service).to_owned();
        match self.named(destination)[..] {
            [id] => Ok(id),
            [] if self.is_empty() => Err(SourceError::NoPods),
            [] => {
                let object =
                    destination.object().map(|object| format!(" in {}", object.full_title()));
                let namespace = destination
                    .observed_namespace()
                    .map(|name| format!(" of the namespace {name}"));
                let wanted = format!(
                    "container `{name}`{}{}",
                    object.unwrap_or_default(),
                    namespace.unwrap_or_default()
                );
                Err(SourceError::NoContainer { wanted, found: self.titles() })
            }
            ref several => {
                let found = listed(several.iter().map(|id| id.full_title(self)).collect());
                Err(SourceError::SeveralContainers { name, found })
            }
        }
    }
}
