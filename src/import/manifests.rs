//! Finds the pods in Kubernetes manifests, and names their services.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use super::cluster_services::ClusterService;
use super::draft::Draft;
use super::found_pod::{FoundPod, containers_of, pod_label};
use super::identity::Identity;
use super::outline::{ImportError, Imported, Outline, unique};
use super::surroundings::Surroundings;
use crate::targets::{ValuePath, Yaml, listed, manifests};
use crate::workload::{MAX_SERVICES, suggest};

/// Writes a workload for the objects that `only` names, or for all if it is empty.
pub fn workload_from(yaml: &Yaml, only: &[String]) -> Result<Imported, ImportError> {
    let mut outline = Outline::default();
    let chosen = choose_objects(yaml, only, &mut outline)?;
    let mut pods = read_pods(yaml, &chosen)?;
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
                let owner = pod_label(name_of(pod.object));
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

/// An object of a built-in kind that makes pods.
struct PodOwner<'a> {
    object: &'a Value,
    spec_path: ValuePath,
}

fn choose_objects<'a>(
    yaml: &'a Yaml,
    only: &[String],
    outline: &mut Outline,
) -> Result<Vec<PodOwner<'a>>, ImportError> {
    let mut owners = Vec::new();
    for path in manifests::objects(yaml) {
        let object = yaml.get(&path);
        if let Some(spec_path) = manifests::pod_spec(yaml, &path) {
            owners.push(PodOwner { object, spec_path });
        } else if only.is_empty() && object.to_string().contains(r#""containers":[{"#) {
            let title = title_of(object);
            outline.left_out.insert(format!("{title}: it has containers, but is no built-in kind"));
        }
    }
    if only.is_empty() {
        let (tests, others): (Vec<_>, _) =
            owners.into_iter().partition(|owner| is_chart_test(owner.object));
        if !tests.is_empty() {
            let titles = listed(tests.iter().map(|test| title_of(test.object)).collect());
            outline.advice.push(format!("The chart's tests are skipped: {titles}"));
        }
        return Ok(others);
    }
    for wanted in only {
        if !owners.iter().any(|owner| is_named(owner.object, wanted)) {
            let titles: Vec<_> = owners.iter().map(|owner| title_of(owner.object)).collect();
            let hint = suggest(wanted, titles.iter().map(String::as_str));
            return Err(ImportError::NoSuchObject { wanted: wanted.clone(), hint });
        }
    }
    owners.retain(|owner| only.iter().any(|wanted| is_named(owner.object, wanted)));
    Ok(owners)
}

fn read_pods<'a>(
    yaml: &'a Yaml,
    owners: &[PodOwner<'a>],
) -> Result<Vec<FoundPod<'a>>, ImportError> {
    // A malformed pod counts as one container here, and is reported below.
    let sizes = owners.iter().map(|owner| containers_of(yaml.get(&owner.spec_path)));
    let container_count = sizes.map(|found| found.map_or(1, |found| found.len())).sum();
    if container_count > MAX_SERVICES {
        return Err(ImportError::TooManyContainers(container_count));
    }
    let mut pods = Vec::new();
    let mut taken = HashSet::new();
    for PodOwner { object, spec_path } in owners {
        let spec = yaml.get(spec_path);
        let title = title_of(object);
        let containers = containers_of(spec)
            .map_err(|cause| ImportError::Malformed { place: title.clone(), cause })?;
        let identity = Identity::read(name_of(object), object, template_of(object));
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
            omissions: Vec::new(),
        });
    }
    add_namespaces_to_shared_titles(&mut pods);
    Ok(pods)
}

/// Reads the input's Services. If there are several pods, it makes them run together, each under
/// the names of the Services that select it.
fn connect(yaml: &Yaml, pods: &mut [FoundPod], outline: &mut Outline) -> Vec<ClusterService> {
    let objects = manifests::objects(yaml).into_iter().map(|path| yaml.get(&path));
    let is_service = |object: &&Value| {
        object["kind"] == "Service" && object["apiVersion"] == "v1" && !name_of(object).is_empty()
    };
    let services: Vec<_> =
        objects.filter(is_service).map(|object| ClusterService::read(object, pods)).collect();
    outline.is_together = pods.len() > 1;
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

fn title_of(object: &Value) -> String {
    format!("{}/{}", object["kind"].as_str().unwrap_or_default(), name_of(object))
}

/// Returns the part of `object` that holds its pod's `metadata` and `spec`.
fn template_of(object: &Value) -> &Value {
    match object["kind"].as_str() {
        Some("Pod") => object,
        Some("PodTemplate") => &object["template"],
        Some("CronJob") => &object["spec"]["jobTemplate"]["spec"]["template"],
        _ => &object["spec"]["template"],
    }
}

/// Says whether `wanted` names `object`, as `Kind/name`, `namespace/Kind/name` or a name alone.
fn is_named(object: &Value, wanted: &str) -> bool {
    let kind = object["kind"].as_str().unwrap_or_default();
    let mut parts = wanted.rsplit('/');
    parts.next() == Some(name_of(object))
        && parts.next().is_none_or(|wanted_kind| wanted_kind.eq_ignore_ascii_case(kind))
        && parts.next().is_none_or(|namespace| object["metadata"]["namespace"] == namespace)
}

fn is_chart_test(object: &Value) -> bool {
    let hooks = object["metadata"]["annotations"]["helm.sh/hook"].as_str();
    hooks.is_some_and(|hooks| hooks.contains("test"))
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
