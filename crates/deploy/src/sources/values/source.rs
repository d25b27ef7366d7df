//! A values file as a source. A custom resource that shows no pod is read in the same way.

use model::diagnostic::{Code, Diagnostic};
use model::pod::EPHEMERAL_STORAGE;

use super::resources::{ValuesPlace, is_among_a_charts_values, spelling_in};
use crate::sources::destination::Destination;
use crate::sources::error::SourceError;
use crate::sources::pod::{CAMEL_CASE, DeclaredPod};
use crate::sources::slot::{Slot, Write, edited_yaml};
use crate::sources::source::{Naming, Place, Reading, Source, key_by_name};
use crate::sources::yaml::Yaml;

pub struct Values {
    pub yaml: Yaml,
    /// How other maps of the file spell the resource.
    pub spelling: &'static str,
    is_an_object: bool,
}

impl Values {
    pub fn new(yaml: Yaml, is_an_object: bool) -> Self {
        let spelling = spelling_in(&yaml.documents).unwrap_or(EPHEMERAL_STORAGE);
        Self { yaml, spelling, is_an_object }
    }

    /// Returns the place that `key` names, with the image that the text gives its container.
    pub fn place_with_its_image(&self, key: &str, reading: Reading) -> Result<Place, SourceError> {
        let yaml = &self.yaml;
        let found = ValuesPlace::find(yaml, key, reading == Reading::BesideARendering)?;
        if reading == Reading::Alone {
            found.require_read_by_a_container(yaml)?;
            found.require_sign_of_resources(yaml)?;
        }
        let spelling = found.own_spelling.unwrap_or(self.spelling);
        let mut place = found.place(yaml, spelling)?;
        place.absence = ValuesPlace::find(yaml, key, false).err();
        if reading == Reading::Alone {
            place.refusal = found.require_no_preset(yaml).err();
            if found.own_spelling.is_none() && spelling == CAMEL_CASE {
                let message = format!(
                    "gets `{CAMEL_CASE}`, since other keys of this file spell it so, but Kubernetes \
                     reads only `{EPHEMERAL_STORAGE}`"
                );
                place
                    .warnings
                    .push(Diagnostic::new(Code::GuessedSpelling, message).about(&found.name));
            }
        }
        Ok(place)
    }

    pub fn place_at(&self, key: &str, reading: Reading) -> Result<Place, SourceError> {
        let mut place = self.place_with_its_image(key, reading)?;
        // A chart may put an image's name together from several values.
        place.pod.containers.iter_mut().for_each(|container| container.image = None);
        Ok(place)
    }
}

impl ValuesPlace {
    pub fn place(&self, yaml: &Yaml, spelling: &'static str) -> Result<Place, SourceError> {
        let pod = self.pod(yaml, spelling)?;
        let index =
            pod.containers.iter().position(|one| one.resources == self.resources).unwrap_or(0);
        Ok(Place::new(
            self.name.clone(),
            Slot::Resources { path: self.resources.clone(), spelling },
            pod,
            index,
        ))
    }
}

impl Source for Values {
    fn edited(&self, writes: &[Write]) -> Result<String, SourceError> {
        edited_yaml(&self.yaml, writes)
    }

    fn pods(&self) -> Vec<Result<DeclaredPod, SourceError>> {
        Vec::new()
    }

    fn place_of(
        &self,
        destination: Destination,
        reading: Reading,
    ) -> Result<Option<Place>, SourceError> {
        if reading == Reading::BesideARendering && destination.names_a_rendered_container() {
            return Ok(None);
        }
        destination.values_key().map(|key| self.place_at(key, reading)).transpose()
    }

    fn naming(&self, reading: Reading) -> Naming {
        let remedy = match reading {
            Reading::Alone => "pass --key SERVICE=KEY, or --chart to have it found",
            Reading::BesideARendering => "pass --key SERVICE=KEY",
        };
        Naming { setting: "values_key", remedy }
    }

    fn key_for(&self, pod: &DeclaredPod, container: &str) -> String {
        let has_that_key = self.yaml.documents[0]["services"].get(container).is_some();
        if has_that_key { container.to_owned() } else { key_by_name(pod, container) }
    }

    fn values(&self) -> Option<&Yaml> {
        Some(&self.yaml)
    }

    fn why_it_needs_rendering(
        &self,
        sized: &[&DeclaredPod],
        _: &[DeclaredPod],
    ) -> Option<&'static str> {
        if self.is_an_object {
            sized
                .iter()
                .any(|pod| is_among_a_charts_values(&pod.path))
                .then_some("it holds the values of a chart")
        } else {
            (self.yaml.document_count() == 1)
                .then_some("no Chart.yaml is in its directory or above")
        }
    }
}
