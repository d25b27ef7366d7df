//! Finds the pods in Kubernetes manifests, and names their services.

use std::collections::HashSet;
use std::path::Path;

use super::draft::Draft;
use super::outline::{ImportError, Imported, Outline, unique};
use super::pod::{FoundPod, containers_of, pod_label};
use super::surroundings::Surroundings;
use crate::targets::{Yaml, manifests};
use crate::workload::MAX_SERVICES;

pub fn workload_from(yaml: &Yaml) -> Result<Imported, ImportError> {
    let mut surroundings = Surroundings::new(yaml);
    let pods = find_pods(yaml, &mut surroundings)?;
    let containers = pods.iter().flat_map(|pod| &pod.containers);
    let names: Vec<_> = containers.map(|(_, container)| &container["name"]).collect();
    if names.len() > MAX_SERVICES {
        return Err(ImportError::TooManyContainers(names.len()));
    }
    let workload_name = &pods.first().ok_or(ImportError::NoPods)?.name;
    let mut outline = Outline::default();
    let mut taken = HashSet::new();
    for pod in &pods {
        let name_service = |container: &str, _, draft: &mut Draft| {
            draft.set("object", pod.title.as_str());
            draft.set("container", container);
            let uses_of_name = names.iter().filter(|name| ***name == container).count();
            if uses_of_name > 1 {
                unique(&mut taken, &format!("{}-{container}", pod.name), '-')
            } else {
                unique(&mut taken, container, '-')
            }
        };
        pod.carry_over(name_service, &mut surroundings, &mut outline)?;
    }
    surroundings.hand_over_to(&mut outline);
    outline.finish(workload_name, Path::new(""))
}

fn find_pods<'a>(
    yaml: &'a Yaml,
    surroundings: &mut Surroundings,
) -> Result<Vec<FoundPod<'a>>, ImportError> {
    let mut pods = Vec::new();
    let mut taken = HashSet::new();
    for path in manifests::objects(yaml) {
        let object = yaml.get(&path);
        let metadata = &object["metadata"];
        let name =
            metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default();
        let title = format!("{}/{name}", object["kind"].as_str().unwrap_or_default());
        let Some(spec) = manifests::pod_spec(yaml, &path).map(|spec| yaml.get(&spec)) else {
            if object.to_string().contains(r#""containers":["#) {
                surroundings
                    .left_out
                    .insert(format!("{title}: it has containers, but is no built-in kind"));
            }
            continue;
        };
        let helm_hooks = metadata["annotations"]["helm.sh/hook"].as_str();
        if helm_hooks.is_some_and(|hooks| hooks.contains("test")) {
            surroundings.left_out.insert(format!("{title}: it is a test of its chart"));
            continue;
        }
        let containers = containers_of(spec)
            .map_err(|cause| ImportError::Malformed { place: title.clone(), cause })?;
        let name = unique(&mut taken, &pod_label(name), '-');
        pods.push(FoundPod { object, spec, title, name, containers });
        if pods.len() > MAX_SERVICES {
            return Err(ImportError::TooManyContainers(count_containers(yaml)));
        }
    }
    add_namespaces_to_shared_titles(&mut pods);
    Ok(pods)
}

/// Counts the containers of every pod in the input. A malformed pod counts as one.
fn count_containers(yaml: &Yaml) -> usize {
    let objects = manifests::objects(yaml);
    let specs = objects.iter().filter_map(|path| manifests::pod_spec(yaml, path));
    specs.map(|spec| containers_of(yaml.get(&spec)).map_or(1, |found| found.len())).sum()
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
