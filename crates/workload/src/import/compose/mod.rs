//! Converts a Compose file into a workload file. Each service gets a pod of its own, as it does
//! when the Inspect framework deploys the file with its agent-env Helm chart.

mod build;
mod coverage;
mod environment;
mod locations;
mod mounts;
mod network;
mod service;
mod variables;

pub use locations::Locations;
use service::ServiceReader;
use variables::Variables;

use super::outline::{ImportError, Imported, Outline};
use crate::MAX_SERVICES;
use deploy::sources::{ComposeService, Yaml};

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
    outline.is_together =
        services.iter().any(|service| !network::hostnames(service, &services).is_empty());
    for service in &services {
        let mut reader = ServiceReader {
            service,
            root: &yaml.documents[0],
            hostnames: network::hostnames(service, &services),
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
