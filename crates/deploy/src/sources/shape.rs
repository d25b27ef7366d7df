//! Finds where a Kubernetes object describes pods: at a known path for a built-in kind, and by the
//! look of its fields for a custom resource.

use std::collections::HashSet;

use serde_json::Value;

use super::yaml::{Segment, ValuePath, Yaml};

/// The API groups whose objects hold schemas, or patterns that match pods, and make no pod.
const GROUPS_WITHOUT_PODS: [&str; 4] =
    ["apiextensions.k8s.io", "admissionregistration.k8s.io", "kyverno.io", "gatekeeper.sh"];

/// The keys of a custom resource that are not searched for pods, since they hold what other
/// programs wrote, or the values of a chart.
const KEYS_WITHOUT_PODS: [&str; 4] = ["metadata", "status", "values", "valuesObject"];

/// Where one pod and its containers stand in a file.
#[derive(Clone, Debug)]
pub struct PodShape {
    pub layout: Layout,
    /// The path of the pod's spec, or of the map that stands for one.
    pub spec: ValuePath,
    /// The name that tells this pod from the others of its object, if there are others.
    pub part: Option<String>,
    /// The containers in the order in which they start.
    pub containers: Vec<ContainerShape>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    BuiltIn,
    /// A custom resource holds a pod's spec, as Kubernetes spells one.
    Template,
    /// A template of Argo Workflows has a `container`, a `script` or a `containerSet`.
    ArgoTemplate,
    /// A task of Tekton has `steps`.
    TektonTask,
    /// A custom resource holds a few settings of a container, and its operator makes up the rest.
    Settings,
}

#[derive(Clone, Debug)]
pub struct ContainerShape {
    pub path: ValuePath,
    /// The path of the map that holds the container's `requests`, which need not be in the file
    /// yet.
    pub resources: ValuePath,
    /// The path of the `resources` that the container falls back to, if its kind has such defaults.
    pub default_resources: Option<ValuePath>,
    pub is_init: bool,
    /// The name that the container gets if the file gives it none.
    pub default_name: String,
}

/// Says whether `object` is a custom resource. Its kind may share a built-in kind's name, so the
/// test is its API group, which for a custom resource always has a dot.
pub fn is_custom(object: &Value) -> bool {
    group_of(object).contains('.')
}

fn group_of(object: &Value) -> &str {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub fn pods_in(yaml: &Yaml, object: &ValuePath) -> Vec<PodShape> {
    let search = Search { yaml, object: yaml.get(object) };
    if !is_custom(search.object) {
        let spec = built_in_spec(search.object, object);
        return Vec::from_iter(spec.map(|spec| search.pod_spec(Layout::BuiltIn, &spec)));
    }
    let mut pods = Vec::new();
    if !GROUPS_WITHOUT_PODS.iter().any(|group| group_of(search.object).ends_with(group)) {
        search.collect_below(object, &mut pods);
    }
    if pods.len() > 1 {
        name_parts(yaml, object, &mut pods);
    }
    pods
}

fn built_in_spec(fields: &Value, object: &ValuePath) -> Option<ValuePath> {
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

/// A search for pods in one object.
struct Search<'a> {
    yaml: &'a Yaml,
    object: &'a Value,
}

impl Search<'_> {
    fn collect_below(&self, path: &ValuePath, pods: &mut Vec<PodShape>) {
        let mut inner = self.yaml.items(path);
        for (key, value) in self.yaml.get(path).as_object().into_iter().flatten() {
            if (value.is_object() || value.is_array()) && !KEYS_WITHOUT_PODS.contains(&key.as_str())
            {
                inner.push(path.key(key));
            }
        }
        for path in inner {
            let pod = self.pod_at(&path);
            // An operator's settings for one container may enclose those for another pod.
            let may_hold_more = pod.as_ref().is_none_or(|pod| pod.layout == Layout::Settings);
            let lists_containers = pod.as_ref().is_some_and(|pod| pod.containers.len() > 1);
            pods.extend(pod);
            if may_hold_more && !lists_containers {
                self.collect_below(&path, pods);
            }
        }
    }

    fn pod_at(&self, path: &ValuePath) -> Option<PodShape> {
        let fields = self.yaml.get(path);
        let group = group_of(self.object);
        if group == "tekton.dev" {
            return fields["steps"][0].is_object().then(|| self.tekton_task(path));
        }
        if group == "argoproj.io" && path.parent().last_key() == Some("templates") {
            return self.argo_template(path);
        }
        if self.has_settings_of_a_container(path) {
            return Some(self.settings(path));
        }
        let containers = fields["containers"].as_array()?;
        let is_in_a_template = path.last_key() == Some("spec") && !self.is_own_spec(path);
        let is_container = |item: &Value| {
            item["image"].is_string() || (is_in_a_template && item["name"].is_string())
        };
        containers.iter().any(is_container).then(|| self.pod_spec(Layout::Template, path))
    }

    fn is_own_spec(&self, path: &ValuePath) -> bool {
        path.last_key() == Some("spec") && std::ptr::eq(self.yaml.get(&path.parent()), self.object)
    }

    /// Says whether the map at `path` in a custom resource holds one container's settings. The sign
    /// is an image beside `resources`, unless those are a volume's, a quota's or a whole pod's.
    fn has_settings_of_a_container(&self, path: &ValuePath) -> bool {
        let fields = self.yaml.get(path);
        if self.is_own_spec(path) && group_of(self.object) == "monitoring.coreos.com" {
            let kinds = ["Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler"];
            return kinds.iter().any(|kind| self.object["kind"] == *kind);
        }
        let Some(resources) = fields["resources"].as_object() else { return false };
        let is_usual = resources.keys().all(|key| key == "requests" || key == "limits");
        let is_for_a_volume = resources.values().any(|section| section.get("storage").is_some());
        let has_image = fields["image"].is_string() || fields["imageName"].is_string();
        has_image && is_usual && !is_for_a_volume
    }

    fn pod_spec(&self, layout: Layout, spec: &ValuePath) -> PodShape {
        let is_knative = group_of(self.object) == "serving.knative.dev";
        let name = if is_knative { "user-container" } else { "main" };
        let mut containers = self.listed(&spec.key("initContainers"), true, name);
        containers.extend(self.listed(&spec.key("containers"), false, name));
        PodShape { layout, spec: spec.clone(), part: None, containers }
    }

    fn settings(&self, path: &ValuePath) -> PodShape {
        let kind = self.object["kind"].as_str().unwrap_or_default().to_lowercase();
        let name = path.last_key().filter(|key| *key != "spec").unwrap_or(&kind);
        let mut pod = self.pod_spec(Layout::Settings, path);
        // A listed container of the same name is a patch of the operator's own, and not a second one.
        pod.containers.retain(|listed| self.yaml.get(&listed.path)["name"] != name);
        pod.containers.push(ContainerShape::new(path.clone(), false, name));
        pod
    }

    fn argo_template(&self, template: &ValuePath) -> Option<PodShape> {
        let mut mains = self.listed(&template.key("containerSet").key("containers"), false, "main");
        for key in ["container", "script"] {
            if self.yaml.get(template)[key].is_object() {
                let defaults = template.parent().parent().key("templateDefaults").key(key);
                mains.push(ContainerShape {
                    default_resources: Some(defaults.key("resources")),
                    ..ContainerShape::new(template.key(key), false, "main")
                });
            }
        }
        if mains.is_empty() {
            return None;
        }
        let mut containers = self.listed(&template.key("initContainers"), true, "init");
        containers.extend(mains);
        containers.extend(self.listed(&template.key("sidecars"), false, "sidecar"));
        Some(PodShape {
            layout: Layout::ArgoTemplate,
            spec: template.clone(),
            part: None,
            containers,
        })
    }

    fn tekton_task(&self, task: &ValuePath) -> PodShape {
        // Tekton renamed `resources` to `computeResources` in `tekton.dev/v1`.
        let is_older = self.object["apiVersion"] != "tekton.dev/v1";
        let key = if is_older { "resources" } else { "computeResources" };
        let mut containers = self.listed(&task.key("steps"), false, "step");
        for step in &mut containers {
            step.default_resources = Some(task.key("stepTemplate").key(key));
        }
        containers.extend(self.listed(&task.key("sidecars"), false, "sidecar"));
        for container in &mut containers {
            container.resources = container.path.key(key);
        }
        PodShape { layout: Layout::TektonTask, spec: task.clone(), part: None, containers }
    }

    fn listed(&self, list: &ValuePath, is_init: bool, default_name: &str) -> Vec<ContainerShape> {
        let items = self.yaml.items(list).into_iter();
        items.map(|path| ContainerShape::new(path, is_init, default_name)).collect()
    }
}

impl ContainerShape {
    fn new(path: ValuePath, is_init: bool, default_name: &str) -> Self {
        let resources = path.key("resources");
        Self {
            path,
            resources,
            default_resources: None,
            is_init,
            default_name: default_name.into(),
        }
    }
}

/// Names each of an object's pods after the list item that holds it, or else after its key.
fn name_parts(yaml: &Yaml, object: &ValuePath, pods: &mut [PodShape]) {
    let mut taken = HashSet::new();
    for (number, pod) in (1..).zip(pods) {
        let enclosing = pod.spec.and_above().take_while(|path| path != object);
        let name_of_item = enclosing.filter(|path| path.last_key().is_none()).find_map(|item| {
            ["name", "groupName"].iter().find_map(|key| yaml.get(&item)[key].as_str())
        });
        let telling_key =
            pod.spec.0[object.0.len()..].iter().rev().find_map(|segment| match segment {
                Segment::Key(key) if key != "spec" && key != "template" => Some(key.as_str()),
                _ => None,
            });
        let name = name_of_item.or(telling_key).unwrap_or("spec").to_owned();
        let is_new = taken.insert(name.clone());
        pod.part = Some(if is_new { name } else { format!("{name}-{number}") });
    }
}
