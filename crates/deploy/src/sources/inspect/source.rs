//! An eval's sandboxes as a source. They show their pods with no chart, since we know agent-env.

use model::diagnostic::{Code, Diagnostic};
use model::pod::EPHEMERAL_STORAGE;

use super::agent_env::{as_manifests, converted_services, fallback_writes};
use super::compose::{ComposeService, FALLBACK_CPU, FALLBACK_MEMORY};
use crate::sources::destination::Destination;
use crate::sources::error::SourceError;
use crate::sources::pod::DeclaredPod;
use crate::sources::slot::{Slot, Write, edited_yaml};
use crate::sources::source::{Naming, Place, Reading, Source, key_by_name};
use crate::sources::values::{Values, ValuesPlace};
use crate::sources::yaml::{ValuePath, Yaml, is_filled_map};

pub enum Sandboxes {
    Compose(Yaml),
    Values(Values),
}

impl Sandboxes {
    fn yaml(&self) -> &Yaml {
        match self {
            Self::Compose(yaml) | Self::Values(Values { yaml, .. }) => yaml,
        }
    }

    /// Returns manifests with the pods that the chart would make.
    pub fn as_manifests(&self) -> Option<String> {
        let services = match self {
            Self::Compose(yaml) => converted_services(yaml),
            Self::Values(values) => values.yaml.documents[0]["services"].clone(),
        };
        as_manifests(self.yaml(), services)
    }
}

impl Source for Sandboxes {
    fn edited(&self, writes: &[Write]) -> Result<String, SourceError> {
        edited_yaml(self.yaml(), writes)
    }

    fn pods(&self) -> Vec<Result<DeclaredPod, SourceError>> {
        let Self::Values(Values { yaml, spelling, .. }) = self else {
            return ComposeService::all(self.yaml()).iter().map(ComposeService::pod).collect();
        };
        let services = yaml.documents[0]["services"].as_object().into_iter().flatten();
        let names = services.filter(|(_, service)| service.is_object()).map(|(name, _)| name);
        names.map(|name| ValuesPlace::find(yaml, name, false)?.pod(yaml, spelling)).collect()
    }

    fn place_of(
        &self,
        destination: Destination,
        reading: Reading,
    ) -> Result<Option<Place>, SourceError> {
        match (self, destination.values_key()) {
            (Self::Values(values), Some(key)) if reading == Reading::Alone => {
                in_values(values, key).map(Some)
            }
            (Self::Values(values), _) => values.place_of(destination, reading),
            (Self::Compose(yaml), Some(key)) => {
                let found = ComposeService::find(yaml, key)?;
                require_no_rival(yaml, &found, destination)?;
                in_compose(&found, reading).map(Some)
            }
            (Self::Compose(yaml), None) => {
                let namesake = ComposeService::find(yaml, &destination.need.service).ok();
                namesake.map(|service| in_compose(&service, reading)).transpose()
            }
        }
    }

    fn naming(&self, reading: Reading) -> Naming {
        match self {
            Self::Values(values) => values.naming(reading),
            Self::Compose(_) => Naming { setting: "values_key", remedy: "pass --key SERVICE=KEY" },
        }
    }

    fn key_for(&self, pod: &DeclaredPod, container: &str) -> String {
        // The chart names a container after its key in the file.
        match self {
            _ if pod.object.is_none() => key_by_name(pod, container),
            _ if self.yaml().documents[0]["services"].get(container).is_some() => {
                container.to_owned()
            }
            Self::Compose(_) => "KEY".to_owned(),
            Self::Values(_) => key_by_name(pod, container),
        }
    }

    fn values(&self) -> Option<&Yaml> {
        if let Self::Values(values) = self { values.values() } else { None }
    }

    fn unlisted_pod(&self) -> Option<Diagnostic> {
        let path = ValuePath::document(0).key("services").key("default");
        let has_default = match self {
            Self::Compose(yaml) => ComposeService::default_name(yaml).is_some(),
            Self::Values(values) => path.find(&values.yaml.documents).is_some(),
        };
        let message =
            "the file has no such service, so the agent-env chart adds its own, with no request";
        let help = "Name a service `default`, or in Compose mark one with `x-default: true`.";
        let warning =
            Diagnostic::new(Code::UnsizedPod, message).with_help(help).only_a_warning_if(true);
        (!has_default).then(|| warning.about(path.to_string()).at_line(self.yaml().line(&path)))
    }

    fn require_no_hidden_pods(&self) -> Result<(), SourceError> {
        let includes_others =
            matches!(self, Self::Compose(yaml) if !yaml.documents[0]["include"][0].is_null());
        if includes_others { Err(SourceError::Includes) } else { Ok(()) }
    }
}

fn in_values(values: &Values, key: &str) -> Result<Place, SourceError> {
    let mut place = values.place_with_its_image(key, Reading::Alone)?;
    let resources = &place.container().resources;
    let is_of_a_sandbox = resources.parent().parent() == ValuePath::document(0).key("services");
    if is_of_a_sandbox && !is_filled_map(values.yaml.get(resources)) {
        keep_the_fallback(&mut place);
    }
    Ok(place)
}

fn in_compose(service: &ComposeService, reading: Reading) -> Result<Place, SourceError> {
    let slot = Slot::Resources { path: service.resources(), spelling: EPHEMERAL_STORAGE };
    let mut place = Place::new(service.path.to_string(), slot, service.pod()?, 0);
    if reading == Reading::Alone && service.takes_the_fallback() {
        if !service.fields["extends"].is_null() {
            place.refusal = Some(SourceError::Extends(service.path.clone()));
        }
        keep_the_fallback(&mut place);
    }
    Ok(place)
}

fn keep_the_fallback(place: &mut Place) {
    let message = format!(
        "set no resources, so the agent-env chart gave it {FALLBACK_MEMORY} of memory and \
         {FALLBACK_CPU} of CPU. A request would switch those off, so they are written out beside it"
    );
    place.warnings.push(Diagnostic::new(Code::FallbackKept, message).about(&place.name));
    place.further_writes = fallback_writes(&place.container().resources);
}

/// Refuses an ambiguous `default` key: Inspect renames one Compose service to `default`, while
/// another service has the measured one's name. A key that the user chose stands.
fn require_no_rival(
    yaml: &Yaml,
    found: &ComposeService,
    destination: Destination,
) -> Result<(), SourceError> {
    let service = &destination.need.service;
    let is_the_users_choice = destination.need.is_key_given || destination.also_key.is_some();
    let is_renamed = destination.values_key() == Some("default") && found.name != "default";
    let has_rival = found.name != service && yaml.documents[0]["services"].get(service).is_some();
    if is_renamed && has_rival && !is_the_users_choice {
        let renamed = found.name.to_owned();
        return Err(SourceError::DefaultIsAnother { service: service.clone(), renamed });
    }
    Ok(())
}
