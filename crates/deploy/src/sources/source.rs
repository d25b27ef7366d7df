//! What a plan may ask of any file that deploys pods.

use std::collections::HashMap;

use model::diagnostic::Diagnostic;

use super::destination::Destination;
use super::error::SourceError;
use super::matching::ContainerId;
use super::pod::{DeclaredContainer, DeclaredPod};
use super::slot::{Slot, Write};
use super::yaml::{ValuePath, Yaml};

/// A file that deploys pods, as its own text or one rendering shows them. A new kind of file needs
/// only the methods that have no default.
pub trait Source: Send + Sync {
    /// Returns the file's text with all of `writes` made, and every other byte as it was.
    fn edited(&self, writes: &[Write]) -> Result<String, SourceError>;

    /// Returns each pod that is known without a service's name to look for, or why its request is not.
    fn pods(&self) -> Vec<Result<DeclaredPod, SourceError>>;

    /// Finds where the text holds the destination's request. Returns `None` if the destination has no
    /// name for this kind of file.
    fn place_of(
        &self,
        destination: Destination,
        reading: Reading,
    ) -> Result<Option<Place>, SourceError>;

    /// Returns the workload's setting that names a place here, and the flag that does without it.
    fn naming(&self, _: Reading) -> Naming {
        Naming { setting: "values_key", remedy: "pass --key SERVICE=KEY" }
    }

    /// Returns the key that `--also` takes for a container of `pod`.
    fn key_for(&self, pod: &DeclaredPod, container: &str) -> String {
        key_by_name(pod, container)
    }

    /// Returns the Kubernetes objects that the source deploys, if it shows them.
    fn manifests(&self) -> Option<&Yaml> {
        None
    }

    /// Returns the file as a chart's values, if it holds such.
    fn values(&self) -> Option<&Yaml> {
        None
    }

    /// Says why the `sized` pods, and the `other` pods that are judged, cannot be told from the text.
    fn why_it_needs_rendering(
        &self,
        _sized: &[&DeclaredPod],
        _other: &[DeclaredPod],
    ) -> Option<&'static str> {
        None
    }

    /// Returns the pod with no request that is deployed beside those of [`Self::pods`], as a warning.
    fn unlisted_pod(&self) -> Option<Diagnostic> {
        None
    }

    /// Refuses if the source deploys pods that [`Self::pods`] does not list.
    fn require_no_hidden_pods(&self) -> Result<(), SourceError> {
        Ok(())
    }

    /// Finds each destination's container and place.
    fn locate(&self, destinations: &[Destination]) -> Result<Locations, SourceError> {
        Ok(Locations::by_the_text(self, destinations))
    }

    /// Finds the containers by their names alone, where finding their places takes renderings.
    /// Returns `None` if it does not, or if the names do not settle it.
    fn locate_without_places(&self, _: &[Destination]) -> Option<Locations> {
        None
    }

    /// Returns the place that may be the `rendered` pod's container at `index`, though an overlay has
    /// given its object another name.
    fn place_before_renaming(&self, _rendered: &DeclaredPod, _index: usize) -> Option<Place> {
        None
    }

    /// Says why a service with no name for this kind of file has no place.
    fn why_unnamed(&self) -> String {
        format!("its workload gives it no `{}`", self.naming(Reading::Alone).setting)
    }

    /// Returns the error for a source in which no service has a name.
    fn holds_no_service(&self) -> SourceError {
        self.naming(Reading::Alone).into()
    }

    /// Returns the containers that have the destination's name, though its place may not reach them.
    fn namesakes(&self, _: Destination) -> Vec<ContainerId> {
        Vec::new()
    }

    /// Refuses unless `writes` do what `edit` plans. It may add the writes that keep a pod's other
    /// resources, and returns a warning for each side effect that is allowed.
    fn prove(
        &self,
        _edit: &PlannedEdit,
        _writes: &mut Vec<Write>,
    ) -> Result<Vec<Diagnostic>, SourceError> {
        Ok(Vec::new())
    }

    /// Returns the command that shows these pods, if one does.
    fn command(&self) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// The text is all there is, so a place that might not be read, or not be safe, is refused.
    Alone,
    /// A rendering will show what a place does.
    BesideARendering,
}

pub struct Naming {
    pub setting: &'static str,
    pub remedy: &'static str,
}

/// Where one request is written, and the pod that the text shows around it.
#[derive(Clone, Debug)]
pub struct Place {
    pub name: String,
    pub slot: Slot,
    pub pod: DeclaredPod,
    /// The index in `pod.containers` of the container that gets the request.
    pub index: usize,
    /// The error to give without `--create`, if the maps above this place are missing.
    pub absence: Option<SourceError>,
    /// Why an edit here is too risky to make.
    pub refusal: Option<SourceError>,
    /// What the user is told if the place is edited.
    pub warnings: Vec<Diagnostic>,
    /// The values to write beside the request, so that the pod keeps its other resources.
    pub further_writes: Vec<Write>,
    /// Whether nothing is known to read this place.
    pub is_unread: bool,
    /// Whether the policy's `sizeLimit` is written in this pod. A chart may rework its volumes.
    pub takes_size_limits: bool,
    /// Whether the limits of the pod's other containers can be written at their own `resources`.
    pub reaches_neighbours: bool,
}

pub struct Locations {
    /// The pods that the located containers are in, and any others that were seen on the way.
    pub pods: Vec<DeclaredPod>,
    /// An outcome for each destination. It is `None` if that has no name for this kind of file.
    pub outcomes: Vec<Result<Option<Located>, SourceError>>,
}

pub struct Located {
    /// Where to write the request, or why that is unknown.
    pub place: Result<Place, SourceError>,
    pub container: ContainerId,
    /// The other containers that take their resources from the same place.
    pub sharers: Vec<ContainerId>,
    /// A sentence on the key that a search found.
    pub found_key: Option<String>,
}

pub struct PlannedEdit<'a> {
    /// The pods that were located, with the sizes that the edit is meant to give them.
    pub pods: &'a [DeclaredPod],
    pub sized: Vec<(ContainerId, Option<&'a Place>)>,
    pub may_create: bool,
    /// The objects that `--allow-change` lets change in other ways than planned.
    pub may_change: &'a [String],
}

pub fn key_by_name(pod: &DeclaredPod, container: &str) -> String {
    match &pod.object {
        Some(object) => format!("{}/{container}", object.full_title()),
        None => pod.path.last_key().unwrap_or_default().to_owned(),
    }
}

impl From<Naming> for SourceError {
    fn from(Naming { setting, remedy }: Naming) -> Self {
        Self::NoNames { key: setting, remedy }
    }
}

impl Place {
    pub fn new(name: String, slot: Slot, pod: DeclaredPod, index: usize) -> Self {
        Self {
            name,
            slot,
            pod,
            index,
            absence: None,
            refusal: None,
            warnings: Vec::new(),
            further_writes: Vec::new(),
            is_unread: false,
            takes_size_limits: false,
            reaches_neighbours: false,
        }
    }

    pub fn container(&self) -> &DeclaredContainer {
        &self.pod.containers[self.index]
    }
}

impl Locations {
    fn by_the_text(source: &(impl Source + ?Sized), destinations: &[Destination]) -> Self {
        // Only manifests show all that their pods share, such as a quota.
        let mut pods =
            Vec::from_iter(source.manifests().into_iter().flat_map(|_| source.pods()).flatten());
        let mut pod_positions: HashMap<ValuePath, usize> =
            pods.iter().map(|pod| pod.path.clone()).zip(0..).collect();
        let mut adopt = |place: Place| {
            let pod = *pod_positions.entry(place.pod.path.clone()).or_insert(pods.len());
            if pod == pods.len() {
                pods.push(place.pod.clone());
            }
            // Two keys may show one pod differently, so the container is identified by the path of
            // its `resources`.
            let containers = &mut pods[pod].containers;
            let own = place.container();
            let index = containers.iter().position(|known| known.resources == own.resources);
            let index = index.unwrap_or_else(|| {
                containers.push(own.clone());
                containers.len() - 1
            });
            let container = ContainerId { pod, index };
            Located { place: Ok(place), container, sharers: Vec::new(), found_key: None }
        };
        let places =
            destinations.iter().map(|destination| source.place_of(*destination, Reading::Alone));
        let outcomes = places.map(|place| Ok(place?.map(&mut adopt))).collect();
        Self { pods, outcomes }
    }
}
