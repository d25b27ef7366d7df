//! A rendering wraps the source that it renders: the pods are its own, and the places are the file's.

use model::diagnostic::Diagnostic;

use super::proof::Proof;
use super::rendering::Rendering;
use super::tracer::Tracer;
use crate::sources::destination::Destination;
use crate::sources::error::SourceError;
use crate::sources::matching::ContainerId;
use crate::sources::pod::DeclaredPod;
use crate::sources::slot::Write;
use crate::sources::source::{Located, Locations, Naming, Place, PlannedEdit, Reading, Source};
use crate::sources::yaml::Yaml;

impl Source for Rendering {
    fn edited(&self, writes: &[Write]) -> Result<String, SourceError> {
        self.file.edited(writes)
    }

    fn pods(&self) -> Vec<Result<DeclaredPod, SourceError>> {
        let mut pods = self.pods.to_vec();
        // A line of the rendering would not point into the user's file.
        pods.iter_mut()
            .flat_map(|pod| &mut pod.containers)
            .for_each(|container| container.line = 1);
        pods.into_iter().map(Ok).collect()
    }

    fn place_of(&self, destination: Destination, _: Reading) -> Result<Option<Place>, SourceError> {
        self.file.place_of(destination, Reading::BesideARendering)
    }

    fn naming(&self, _: Reading) -> Naming {
        self.file.naming(Reading::BesideARendering)
    }

    fn key_for(&self, pod: &DeclaredPod, container: &str) -> String {
        self.file.key_for(pod, container)
    }

    fn manifests(&self) -> Option<&Yaml> {
        Some(&self.manifests)
    }

    fn locate(&self, destinations: &[Destination]) -> Result<Locations, SourceError> {
        let outcomes = Tracer { rendering: self }.locate(destinations)?;
        Ok(Locations { pods: self.pods.to_vec(), outcomes })
    }

    fn locate_without_places(&self, destinations: &[Destination]) -> Option<Locations> {
        let outcome = |destination: &Destination| match self.pods.named(*destination)[..] {
            _ if destination.values_key().is_some() => None,
            [container] => {
                let place = Err(SourceError::NotSearched);
                Some(Ok(Some(Located { place, container, sharers: Vec::new(), found_key: None })))
            }
            [] if !destination.may_be_found_by_image() => Some(Ok(None)),
            _ => None,
        };
        let outcomes = destinations.iter().map(outcome).collect::<Option<_>>()?;
        Some(Locations { pods: self.pods.to_vec(), outcomes })
    }

    fn why_unnamed(&self) -> String {
        let was_searched = self.file.values().is_some();
        let of_search = ", and no rendered container has its name or its image";
        self.file.why_unnamed() + if was_searched { of_search } else { "" }
    }

    fn holds_no_service(&self) -> SourceError {
        if self.file.values().is_none() {
            return self.naming(Reading::BesideARendering).into();
        }
        let wanted = "rendered container with a service's name or its image".to_owned();
        SourceError::NoContainer { wanted, found: self.pods.titles() }
    }

    fn namesakes(&self, destination: Destination) -> Vec<ContainerId> {
        self.pods.named(destination)
    }

    fn prove(
        &self,
        edit: &PlannedEdit,
        writes: &mut Vec<Write>,
    ) -> Result<Vec<Diagnostic>, SourceError> {
        Proof { rendering: self, edit }.run(writes)
    }

    fn command(&self) -> Option<String> {
        Some(self.renderer.command())
    }
}
