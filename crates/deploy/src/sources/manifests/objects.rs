//! Finds the objects and the pods in Kubernetes manifests.

use indexmap::IndexMap;
use model::identity::ContainerRef;
use model::pod::Quota;
use serde_json::Value;

use super::interference::{injections, overrides};
use super::replicas::{Scalers, replicas_of};
use super::rules::{add_limit_range, quota_scope_of, read_quota};
use crate::sources::error::SourceError;
use crate::sources::pod::{DeclaredPod, read_pod};
use crate::sources::shape::{Layout, PodShape, is_custom, pods_in};
use crate::sources::yaml::{ValuePath, Yaml, YamlError, is_filled_map};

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

/// Puts each object that names no namespace in `namespace`, as whoever installs them does.
pub fn default_to_namespace(yaml: &mut Yaml, namespace: &str) {
    for object in objects(yaml) {
        let path = object.key("metadata").key("namespace");
        if yaml.get(&path).as_str().is_none_or(str::is_empty) {
            path.set(&mut yaml.documents, namespace.into());
        }
    }
}

/// A chart may print a custom resource's `resources` only once they are set. An empty map in their
/// place makes the container known, and a marker then shows whether any value reaches it.
pub fn show_unset_resources(yaml: &mut Yaml) {
    for object in objects(yaml) {
        let spec = &yaml.get(&object)["spec"];
        let has_image = spec["image"].is_string() || spec["imageName"].is_string();
        if has_image
            && spec["resources"].is_null()
            && is_custom(yaml.get(&object))
            && pods_in(yaml, &object).is_empty()
        {
            object.key("spec").key("resources").set(&mut yaml.documents, serde_json::json!({}));
        }
    }
}

/// Refuses a document that holds two objects with no `---` between them. They would be read as one
/// object, with the last value of each key.
pub fn require_separators(yaml: &Yaml) -> Result<(), SourceError> {
    for document in (0..yaml.document_count()).map(ValuePath::document) {
        let second_line_of = |key| match yaml.require_one_reading(&document.key(key)) {
            Err(YamlError::Twice { second, .. }) => Some(second),
            _ => None,
        };
        if let Some((version, kind)) = second_line_of("apiVersion").zip(second_line_of("kind")) {
            return Err(SourceError::NoSeparator(version.min(kind)));
        }
    }
    Ok(())
}

/// Says whether the file should be read as manifests. A lone custom resource that shows no pod is
/// read as a Helm values file instead, so that the user can name any map in it by a path.
pub fn are_manifests(yaml: &Yaml) -> bool {
    let objects = objects(yaml);
    objects.len() > 1 || objects.iter().any(|object| !pods_in(yaml, object).is_empty())
}

/// Says whether `object` is one of Flux's or Argo CD's, which deploy other objects.
pub fn is_a_deployer(object: &Value) -> bool {
    matches!(
        group_and_kind(object),
        ("kustomize.toolkit.fluxcd.io", "Kustomization")
            | ("helm.toolkit.fluxcd.io", "HelmRelease")
            | ("argoproj.io", "Application" | "ApplicationSet")
    )
}

pub fn group_and_kind(object: &Value) -> (&str, &str) {
    let group = object["apiVersion"].as_str().unwrap_or_default().split('/').next();
    (group.unwrap_or_default(), object["kind"].as_str().unwrap_or_default())
}

pub fn pods(yaml: &Yaml) -> Result<Vec<DeclaredPod>, SourceError> {
    let objects = objects(yaml);
    let limit_ranges = ByNamespace::of_kind("LimitRange", yaml, &objects);
    let quotas = ByNamespace::of_kind("ResourceQuota", yaml, &objects);
    let scalers = Scalers::among(yaml, &objects);
    let is_from_a_chart = are_from_a_chart(yaml);
    let mut pods = Vec::new();
    for path in &objects {
        let fields = yaml.get(path);
        let object = ContainerRef::of_object(fields);
        for shape in pods_in(yaml, path) {
            let mut pod = match read_pod(yaml, path, &shape) {
                // This map was only guessed to be a container's settings. It cannot be read as
                // such, so the guess was wrong.
                Err(_) if shape.layout == Layout::Settings => continue,
                pod => pod?,
            };
            yaml.name_at(&path.key("metadata").key("name"))?;
            let spec = yaml.get(&shape.spec);
            let own_namespace = object.namespace.as_deref();
            // `helm template` prints `default` unless it is told where the release goes.
            pod.namespace =
                object.namespace.clone().filter(|name| name != "default" || !is_from_a_chart);
            pod.quota_scope = quota_scope_of(spec);
            for limit_range in limit_ranges.applying_in(own_namespace) {
                add_limit_range(&mut pod.rules, yaml, limit_range)?;
            }
            pod.rules.assumed_namespace = limit_ranges.assumed_for(own_namespace).map(String::from);
            let namespace = own_namespace.or(quotas.assumed_for(own_namespace));
            for quota in quotas.applying_in(own_namespace) {
                let named_by_quota = yaml.get(quota)["metadata"]["namespace"].as_str();
                let caps =
                    read_quota(yaml, quota, &pod.quota_scope, named_by_quota.and(namespace))?;
                // A file's own `status` is left over from some export, and counts these very pods.
                pod.quotas.extend(caps.into_iter().map(|cap| Quota { used: None, ..cap }));
            }
            pod.replicas = replicas_of(yaml, path, &shape, scalers.most_replicas_of(&object));
            pod.injections = injections(metadata_of(yaml, &shape));
            pod.has_own_resources = has_pod_level_resources(path, &shape, spec);
            pod.overrides = overrides(yaml, path, &shape);
            pod.is_chart_test = is_chart_test(fields);
            pod.is_patch = is_patch(fields, spec, shape.layout, &pod);
            pod.object = Some(ContainerRef { part: shape.part, ..object.clone() });
            pods.push(pod);
        }
    }
    Ok(pods)
}

/// The objects of one kind, grouped by the namespace that they name.
struct ByNamespace<'a>(IndexMap<Option<&'a str>, Vec<&'a ValuePath>>);

impl<'a> ByNamespace<'a> {
    fn of_kind(kind: &str, yaml: &'a Yaml, objects: &'a [ValuePath]) -> Self {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for path in objects.iter().filter(|path| yaml.get(path)["kind"] == kind) {
            groups.entry(yaml.get(path)["metadata"]["namespace"].as_str()).or_default().push(path);
        }
        Self(groups)
    }

    /// Returns the namespace to assume for a pod that names none. Such a pod goes wherever it is
    /// installed, and if these objects name only one namespace, that is probably the one.
    fn assumed_for(&self, pods_namespace: Option<&str>) -> Option<&'a str> {
        let mut named = self.0.keys().flatten().copied();
        match (pods_namespace, named.next(), named.next()) {
            (None, only, None) => only,
            _ => None,
        }
    }

    /// Returns the objects that apply to a pod. One that names no namespace applies to every pod.
    fn applying_in(&self, pods_namespace: Option<&str>) -> Vec<&'a ValuePath> {
        let named = pods_namespace.or(self.assumed_for(pods_namespace));
        let namespaces = [None].into_iter().chain(named.map(Some));
        namespaces.filter_map(|name| self.0.get(&name)).flatten().copied().collect()
    }
}

fn metadata_of<'a>(yaml: &'a Yaml, pod: &PodShape) -> &'a Value {
    let is_beside_the_spec = pod.layout != Layout::ArgoTemplate;
    let owner = if is_beside_the_spec { pod.spec.parent() } else { pod.spec.clone() };
    &yaml.get(&owner)["metadata"]
}

/// Says whether the pod sets `resources` for itself as a whole. Those in the top-level spec of a
/// custom resource do not count, since they are usually its main container's.
fn has_pod_level_resources(object: &ValuePath, pod: &PodShape, spec: &Value) -> bool {
    let is_a_pods_spec = match pod.layout {
        Layout::BuiltIn => true,
        Layout::Template => pod.spec.last_key() == Some("spec") && pod.spec.parent() != *object,
        _ => false,
    };
    let resources = &spec["resources"];
    is_a_pods_spec && (is_filled_map(&resources["requests"]) || is_filled_map(&resources["limits"]))
}

/// Says whether `object` is a hook that only `helm test` runs.
pub fn is_chart_test(object: &Value) -> bool {
    let hooks = object["metadata"]["annotations"]["helm.sh/hook"].as_str();
    hooks.is_some_and(|hooks| hooks.contains("test"))
}

/// Says whether Helm printed these manifests, by the comment that it puts above each template's
/// output.
pub fn are_from_a_chart(yaml: &Yaml) -> bool {
    yaml.text.lines().any(|line| line.starts_with("# Source: ") && line.contains("/templates/"))
}

/// Says whether the object lacks a field that the API server requires, and so must be a kustomize
/// patch.
fn is_patch(object: &Value, spec: &Value, layout: Layout, pod: &DeclaredPod) -> bool {
    // An operator may fill in any field of a custom resource, so a missing field proves nothing.
    // The exception is Argo's Rollout, which needs a selector as a Deployment does.
    if layout != Layout::BuiltIn {
        return object["kind"] == "Rollout" && object["spec"]["selector"].is_null();
    }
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
