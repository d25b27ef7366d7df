//! Converts a Compose file into a workload file. Each service gets a pod of its own, as it does
//! when Inspect deploys the file with agent-env.

mod locations;
mod mounts;
mod service;
mod variables;

pub use locations::Locations;

use deploy::sources::{ComposeService, Yaml};
use indexmap::IndexSet;
use serde_json::Value;
use service::ServiceReader;
use variables::Variables;

use super::outline::{ImportError, Imported, Outline};
use crate::MAX_SERVICES;

pub fn workload_from(yaml: &Yaml, locations: &Locations) -> Result<Imported, ImportError> {
    let services = ComposeService::all(yaml);
    if services.len() > MAX_SERVICES {
        return Err(ImportError::TooManyContainers(services.len()));
    }
    let mut outline = Outline::default();
    if !yaml.documents[0]["include"][0].is_null() {
        outline.left_out.insert("the services of the files under `include`".to_owned());
    }
    let mut variables = Variables::beside(locations)
        .map_err(|cause| ImportError::Malformed { place: "its .env file".to_owned(), cause })?;
    let project = locations.project_name(yaml.documents[0]["name"].as_str());
    outline.is_together = services.iter().any(|service| !hostnames(service, &services).is_empty());
    for service in &services {
        let mut reader = ServiceReader {
            service,
            root: &yaml.documents[0],
            hostnames: hostnames(service, &services),
            omissions: Default::default(),
            is_default: ComposeService::default_name(yaml) == Some(service.name),
            project: &project,
            locations,
            variables: &mut variables,
            outline: &mut outline,
        };
        let draft = reader.draft().map_err(|cause| {
            let place = format!("{} on line {}", service.path, yaml.line(&service.path));
            ImportError::Malformed { place, cause }
        })?;
        outline.add_service(service.name, draft, service::first_steps(service, &services))?;
    }
    variables.hand_over_to(&mut outline);
    outline.finish(&project, &locations.workload_directory)
}

/// Returns the host names under which the other services find `service`. There are none if it
/// shares no network with another service.
fn hostnames(service: &ComposeService, all: &[ComposeService]) -> IndexSet<String> {
    let fields = service.fields;
    let own_networks = networks_of(fields);
    let is_neighbour = |other: &ComposeService| {
        other.name != service.name
            && networks_of(other.fields).iter().any(|network| own_networks.contains(network))
    };
    if !all.iter().any(is_neighbour) {
        return IndexSet::new();
    }
    let mut names = vec![service.name];
    names.extend(["hostname", "container_name"].iter().filter_map(|key| fields[key].as_str()));
    for network in &own_networks {
        names.extend(strings(&fields["networks"][network]["aliases"]));
    }
    for link in all.iter().flat_map(|other| strings(&other.fields["links"])) {
        names.extend(link.strip_prefix(service.name).and_then(|rest| rest.strip_prefix(':')));
    }
    // A workload file allows no variable in a host name, so names that hold one are dropped.
    names.into_iter().filter(|name| !name.contains('$')).map(String::from).collect()
}

fn networks_of(fields: &Value) -> Vec<&str> {
    // Inspect treats the mode `bridge` as the default network.
    if fields["network_mode"].as_str().is_some_and(|mode| mode != "bridge") {
        return Vec::new();
    }
    let named: Vec<_> = match &fields["networks"] {
        Value::Object(networks) => networks.keys().map(String::as_str).collect(),
        list => strings(list).collect(),
    };
    if named.is_empty() { vec!["default"] } else { named }
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
