//! Finds the pods in Kubernetes manifests.

use indexmap::IndexMap;
use serde_json::Value;

use super::pod::{Object, TargetPod};
use super::yaml::{ValuePath, Yaml};
use super::{EPHEMERAL_STORAGE, TargetError};

/// Returns the path of every Kubernetes object in the file. A `List` is replaced by its items.
pub fn objects(yaml: &Yaml) -> Vec<ValuePath> {
    let mut pending: Vec<_> = (0..yaml.document_count()).rev().map(ValuePath::document).collect();
    let mut found = Vec::new();
    while let Some(path) = pending.pop() {
        let object = yaml.get(&path);
        if !object["apiVersion"].is_string() {
            continue;
        }
        match object["kind"].as_str() {
            Some(kind) if kind.ends_with("List") && object["items"].is_array() => {
                pending.extend(yaml.items(&path.key("items")).into_iter().rev());
            }
            Some(_) if object["metadata"].is_object() => found.push(path),
            _ => {}
        }
    }
    found
}

/// Returns the path of the pod's spec in `object`, if that is a built-in kind which has one.
pub fn pod_spec(yaml: &Yaml, object: &ValuePath) -> Option<ValuePath> {
    let fields = yaml.get(object);
    // A custom resource may share a built-in kind's name. Its group always has a dot.
    let is_built_in = !fields["apiVersion"].as_str()?.contains('.');
    if !is_built_in {
        return None;
    }
    let keys: &[&str] = match fields["kind"].as_str()? {
        "Pod" => &["spec"],
        "PodTemplate" => &["template", "spec"],
        "Deployment"
        | "StatefulSet"
        | "DaemonSet"
        | "ReplicaSet"
        | "ReplicationController"
        | "Job" => &["spec", "template", "spec"],
        "CronJob" => &["spec", "jobTemplate", "spec", "template", "spec"],
        _ => return None,
    };
    Some(keys.iter().fold(object.clone(), |path, key| path.key(key)))
}

/// Says whether the file should be read as manifests. A lone custom resource is read as a values
/// file instead, since a values key can reach any map in it.
pub fn are_manifests(yaml: &Yaml) -> bool {
    let objects = objects(yaml);
    objects.len() > 1 || objects.iter().any(|object| pod_spec(yaml, object).is_some())
}

pub fn pods(yaml: &Yaml) -> Result<Vec<TargetPod>, TargetError> {
    let objects = objects(yaml);
    let namespace_of = |path| yaml.get(path)["metadata"]["namespace"].as_str();
    let mut limit_ranges = IndexMap::<_, Vec<_>>::new();
    for path in objects.iter().filter(|path| yaml.get(path)["kind"] == "LimitRange") {
        limit_ranges.entry(namespace_of(path)).or_default().push(path);
    }
    let named: Vec<_> = limit_ranges.keys().flatten().copied().collect();
    let mut pods = Vec::new();
    for path in &objects {
        let Some(spec) = pod_spec(yaml, path) else { continue };
        let mut pod = TargetPod::read(yaml, &spec, EPHEMERAL_STORAGE)?;
        let fields = yaml.get(path);
        // An object that names no namespace goes wherever it is installed. If the LimitRanges name
        // only one, that is probably it.
        let assumed = match named[..] {
            [only] if namespace_of(path).is_none() => Some(only),
            _ => None,
        };
        // A LimitRange that names no namespace applies to every pod.
        let mut namespaces = vec![None];
        if let Some(namespace) = namespace_of(path).or(assumed) {
            namespaces.push(Some(namespace));
        }
        for limit_range in namespaces.iter().filter_map(|name| limit_ranges.get(name)).flatten() {
            pod.rules.add(yaml, limit_range)?;
        }
        pod.rules.assumed_namespace = assumed.map(String::from);
        let metadata = &fields["metadata"];
        let name = metadata["name"].as_str().or(metadata["generateName"].as_str());
        pod.object = Some(Object {
            kind: fields["kind"].as_str().unwrap_or_default().to_owned(),
            name: name.unwrap_or_default().to_owned(),
            namespace: metadata["namespace"].as_str().map(String::from),
            is_patch: is_patch(fields, yaml.get(&spec), &pod),
        });
        pods.push(pod);
    }
    Ok(pods)
}

/// Says whether Helm printed these manifests, by the comment that it puts above each template's
/// output.
pub fn are_from_a_chart(yaml: &Yaml) -> bool {
    yaml.text.lines().any(|line| line.starts_with("# Source: ") && line.contains("/templates/"))
}

/// Says whether the object lacks a field that the API server requires, and so must be a kustomize
/// patch.
fn is_patch(object: &Value, spec: &Value, pod: &TargetPod) -> bool {
    let lacks_its_own = match object["kind"].as_str() {
        Some("Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") => {
            // kustomize can add the selector to a base, which then has labels of its own.
            let labels = &object["spec"]["template"]["metadata"]["labels"];
            object["spec"]["selector"].is_null() && labels.is_null()
        }
        Some("Job") => spec["restartPolicy"].is_null(),
        Some("CronJob") => object["spec"]["schedule"].is_null() || spec["restartPolicy"].is_null(),
        _ => false,
    };
    lacks_its_own
        || spec["containers"].is_null()
        || pod.containers.iter().any(|container| container.image.is_none())
}

impl Object {
    /// Says whether `wanted` names this object, as `Kind/name`, `namespace/Kind/name` or a name
    /// alone.
    pub fn is_named(&self, wanted: &str) -> bool {
        let mut parts = wanted.rsplit('/');
        parts.next() == Some(&self.name)
            && parts.next().is_none_or(|kind| kind.eq_ignore_ascii_case(&self.kind))
            && parts.next().is_none_or(|namespace| self.namespace.as_deref() == Some(namespace))
    }
}
