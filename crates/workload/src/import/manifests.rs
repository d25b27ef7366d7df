//! Finds the pods in Kubernetes manifests, and names each of their containers for the workload
//! file.

use std::collections::HashSet;
use std::path::Path;

use deploy::sources::{ContainerShape, Layout, Yaml, listed, manifests, pods_in};
use model::identity::ContainerRef;
use serde_json::Value;

use super::cluster_services::ClusterService;
use super::draft::{Draft, unique};
use super::found_pod::{FoundPod, Identity, containers_of, pod_label};
use super::operators;
use super::outline::{ImportError, Imported, Outline};
use super::surroundings::Surroundings;
use crate::{MAX_SERVICES, suggest};

/// An empty `only` chooses all objects.
pub fn workload_from(yaml: &Yaml, only: &[String]) -> Result<Imported, ImportError> {
    let mut outline = Outline::default();
    let chosen = choose_objects(yaml, only, &mut outline)?;
    let mut pods = read_pods(&chosen)?;
    let workload_name = pod_label(name_of(pods.first().ok_or(ImportError::NoPods)?.object));
    let cluster_services = connect(yaml, &mut pods, &mut outline);
    let containers = pods.iter().flat_map(|pod| &pod.containers);
    let names: Vec<_> = containers.map(|(_, container)| &container["name"]).collect();
    let mut surroundings = Surroundings::new(yaml);
    let mut taken = HashSet::new();
    for pod in &pods {
        let name_service = |container: &str, _, draft: &mut Draft| {
            draft.set("object", pod.title.as_str());
            draft.set("container", container);
            let uses_of_name = names.iter().filter(|name| ***name == container).count();
            if uses_of_name > 1 {
                let part = pod.title.split_once(':').map(|(_, part)| part);
                let owner = pod_label(part.unwrap_or(name_of(pod.object)));
                unique(&mut taken, &format!("{owner}-{container}"), '-')
            } else {
                unique(&mut taken, container, '-')
            }
        };
        pod.carry_over(name_service, &cluster_services, &mut surroundings, &mut outline)?;
    }
    surroundings.hand_over_to(&mut outline);
    outline.finish(&workload_name, Path::new(""))
}

/// One pod, and the object that makes it.
struct PodOwner<'a> {
    object: &'a Value,
    name: ContainerRef,
    /// The pod's `metadata` and `spec`.
    template: Value,
    omissions: Vec<String>,
}

fn choose_objects<'a>(
    yaml: &'a Yaml,
    only: &[String],
    outline: &mut Outline,
) -> Result<Vec<PodOwner<'a>>, ImportError> {
    let mut owners = Vec::new();
    for path in manifests::objects(yaml) {
        let object = yaml.get(&path);
        for shape in pods_in(yaml, &path) {
            let name = ContainerRef { part: shape.part.clone(), ..ContainerRef::of_object(object) };
            let has_image = |found: &ContainerShape| yaml.get(&found.path)["image"].is_string();
            let is_whole = match shape.layout {
                Layout::BuiltIn | Layout::TektonTask => true,
                Layout::Template | Layout::ArgoTemplate => shape.containers.iter().all(has_image),
                Layout::Settings => false,
            };
            if is_whole {
                let template = operators::template_of(yaml, object, &shape);
                let omissions = operators::omissions(yaml, object, &shape);
                owners.push(PodOwner { object, name, template, omissions });
            } else if only.is_empty() {
                outline.left_out.insert(format!("{name}: only its operator knows its whole pod"));
            }
        }
    }
    if only.is_empty() {
        let (tests, others): (Vec<_>, _) =
            owners.into_iter().partition(|owner| manifests::is_chart_test(owner.object));
        if !tests.is_empty() {
            let titles = listed(tests.iter().map(|test| test.name.to_string()).collect());
            outline.advice.push(format!("The chart's tests are skipped: {titles}"));
        }
        return Ok(others);
    }
    for wanted in only {
        if !owners.iter().any(|owner| owner.name.is_named(wanted)) {
            let titles: Vec<_> = owners.iter().map(|owner| owner.name.to_string()).collect();
            let hint = suggest(wanted, titles.iter().map(String::as_str));
            return Err(ImportError::NoSuchObject { wanted: wanted.clone(), hint });
        }
    }
    owners.retain(|owner| only.iter().any(|wanted| owner.name.is_named(wanted)));
    Ok(owners)
}

fn read_pods<'a>(owners: &'a [PodOwner<'a>]) -> Result<Vec<FoundPod<'a>>, ImportError> {
    // A malformed pod counts as one container here, and is reported below.
    let sizes = owners.iter().map(|owner| containers_of(&owner.template["spec"]));
    let container_count = sizes.map(|found| found.map_or(1, |found| found.len())).sum();
    if container_count > MAX_SERVICES {
        return Err(ImportError::TooManyContainers(container_count));
    }
    let mut pods = Vec::new();
    let mut taken = HashSet::new();
    for PodOwner { object, name, template, omissions } in owners {
        let spec = &template["spec"];
        let title = name.to_string();
        let own_name = match &name.part {
            Some(part) => format!("{}-{part}", name.name),
            None => name.name.clone(),
        };
        let containers = containers_of(spec)
            .map_err(|cause| ImportError::Malformed { place: title.clone(), cause })?;
        let identity = Identity::read(&own_name, object, template);
        let hostname = spec["hostnameOverride"].as_str().or(identity.hostname.as_deref());
        let name = unique(&mut taken, &pod_label(hostname.unwrap_or(&identity.name)), '-');
        pods.push(FoundPod {
            object,
            spec,
            title,
            name,
            identity,
            containers,
            hostnames: Vec::new(),
            omissions: omissions.clone(),
        });
    }
    add_namespaces_to_shared_titles(&mut pods);
    Ok(pods)
}

/// Reads the Services in the manifests. If there are several pods, they are set to run at the same
/// time, each reachable under the names of the Services that select it.
fn connect(yaml: &Yaml, pods: &mut [FoundPod], outline: &mut Outline) -> Vec<ClusterService> {
    let objects = manifests::objects(yaml).into_iter().map(|path| yaml.get(&path));
    let is_service = |object: &&Value| {
        object["kind"] == "Service" && object["apiVersion"] == "v1" && !name_of(object).is_empty()
    };
    let services: Vec<_> =
        objects.filter(is_service).map(|object| ClusterService::read(object, pods)).collect();
    // The pods of a workflow or a pipeline run one after another, and do not talk to each other.
    outline.is_together =
        pods.len() > 1 && !pods.iter().all(|pod| operators::runs_in_turn(pod.object));
    if !outline.is_together {
        return services;
    }
    for pod in pods {
        pod.identity.has_neighbours = true;
        let hostnames = services.iter().flat_map(|service| service.hostnames_of(&pod.name));
        pod.hostnames = hostnames.cloned().collect();
    }
    let moved: Vec<_> = services.iter().flat_map(ClusterService::describe_moved_ports).collect();
    if !moved.is_empty() {
        let ports = listed(moved);
        outline.advice.push(format!("A host name forwards no port, so use the pod's own: {ports}"));
    }
    services
}

fn name_of(object: &Value) -> &str {
    let metadata = &object["metadata"];
    metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default()
}

/// Puts the namespace in front of each title that several pods have, to tell them apart.
fn add_namespaces_to_shared_titles(pods: &mut [FoundPod]) {
    let titles: Vec<_> = pods.iter().map(|pod| pod.title.clone()).collect();
    for pod in pods {
        let is_shared = titles.iter().filter(|title| **title == pod.title).count() > 1;
        if is_shared && let Some(namespace) = pod.object["metadata"]["namespace"].as_str() {
            pod.title = format!("{namespace}/{}", pod.title);
        }
    }
}
