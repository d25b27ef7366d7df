//! What a file says of a pod's ephemeral storage.

use model::identity::ContainerRef;
use serde_json::Value;
use units::{Bytes, Quantity};

use super::injection::Injection;
use super::limit_range::{LimitRules, RequestAndLimit};
use super::quota::{Quota, QuotaScope};
use super::replicas::Replicas;
use super::shape::{Layout, PodShape};
use super::yaml::{ValuePath, Yaml};
use super::{Amount, CAMEL_CASE, EPHEMERAL_STORAGE, TargetError};

/// A pod as a file describes it. A Helm values file, or a Python script that generates manifests,
/// shows only a part of the pod, and the other fields are left empty.
#[derive(Clone, Debug, Default)]
pub struct TargetPod {
    /// The Kubernetes object, such as a Deployment, that holds the pod. Only pods in manifests have
    /// one.
    pub object: Option<ContainerRef>,
    /// The namespace that the pod is known to go to.
    pub namespace: Option<String>,
    /// The path of the pod's spec in the file, or of whatever stands for the pod in a file that is
    /// not manifests.
    pub path: ValuePath,
    /// The pod's containers in the order in which they start, so init containers come first.
    pub containers: Vec<TargetContainer>,
    pub empty_dirs: Vec<TargetEmptyDir>,
    pub rules: LimitRules,
    /// The ResourceQuota caps that this pod shares with the other pods of its namespace.
    pub quotas: Vec<Quota>,
    pub quota_scope: QuotaScope,
    pub replicas: Replicas,
    pub injections: Vec<Injection>,
    /// Whether the pod's spec has `resources` of its own, beside its containers'.
    pub has_own_resources: bool,
    /// The keys of the settings in the same object that replace the containers' own requests.
    pub overrides: Vec<String>,
    /// Whether the object lacks fields that the API server requires, and so must be a patch of
    /// another object.
    pub is_patch: bool,
    /// Whether only `helm test` runs the pod.
    pub is_chart_test: bool,
}

#[derive(Clone, Debug, Default)]
pub struct TargetContainer {
    pub name: String,
    /// Whether the file gives the container no name, so that `name` is only its default.
    pub is_nameless: bool,
    pub image: Option<String>,
    /// Whether this is an init container that is no sidecar, and so ends before the next container
    /// starts.
    pub runs_to_end: bool,
    pub is_init: bool,
    /// The path of the container's `resources` map, which need not be in the file yet.
    pub resources: ValuePath,
    pub request: Option<Amount>,
    pub limit: Option<Amount>,
    /// The sizes that the container takes from Tekton's `stepTemplate` or Argo's `templateDefaults`,
    /// where it has none of its own.
    pub inherited_request: Option<Amount>,
    pub inherited_limit: Option<Amount>,
    /// The memory that the scheduler counts for the container, if the file shows it.
    pub memory: Option<Bytes>,
    /// The line of the container's request in the file, or of the nearest enclosing key if it has
    /// none.
    pub line: usize,
    pub mounts: Vec<TargetMount>,
    /// A key of the container's `resources` that is meant for ephemeral storage, but that Kubernetes
    /// does not know.
    pub misspelled_key: Option<String>,
}

#[derive(Clone, Debug)]
pub struct TargetMount {
    pub volume: String,
    pub path: String,
    pub is_read_only: bool,
}

#[derive(Clone, Debug)]
pub struct TargetEmptyDir {
    pub name: String,
    pub is_in_memory: bool,
    pub size_limit: Option<Amount>,
    /// The path of the emptyDir's `sizeLimit`, which need not be in the file yet.
    pub path: ValuePath,
    pub line: usize,
}

fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn misspelled_key(resources: &Value) -> Option<String> {
    let mistakes = [
        format!("/{EPHEMERAL_STORAGE}"),
        format!("/{CAMEL_CASE}"),
        format!("/requests/{CAMEL_CASE}"),
        format!("/limits/{CAMEL_CASE}"),
    ];
    let pointer = mistakes.iter().find(|pointer| resources.pointer(pointer).is_some())?;
    Some(format!("resources{}", pointer.replace('/', ".")))
}

impl TargetPod {
    /// Reads the containers and emptyDirs of one pod of `object`.
    pub fn read(yaml: &Yaml, object: &ValuePath, shape: &PodShape) -> Result<Self, TargetError> {
        let mut containers = Vec::new();
        for found in &shape.containers {
            let mut container = TargetContainer::read(yaml, &found.resources, EPHEMERAL_STORAGE)?;
            let name = yaml.name_at(&found.path.key("name"))?;
            yaml.require_one_reading(&found.path.key("image"))?;
            container.is_nameless = name.is_none_or(str::is_empty);
            if container.is_nameless {
                container.name = found.default_name.clone();
            }
            container.is_init = found.is_init;
            container.runs_to_end =
                found.is_init && yaml.get(&found.path)["restartPolicy"] != "Always";
            if let Some(defaults) = &found.default_resources {
                let template = TargetContainer::read(yaml, defaults, EPHEMERAL_STORAGE)?;
                container.inherited_request = template.request;
                container.inherited_limit = template.limit;
            }
            if shape.layout != Layout::Settings {
                container.misspelled_key = misspelled_key(yaml.get(&found.resources));
            }
            containers.push(container);
        }
        let mut empty_dirs = TargetEmptyDir::read_all(yaml, &shape.spec)?;
        if shape.layout == Layout::ArgoTemplate {
            empty_dirs.extend(TargetEmptyDir::read_all(yaml, &object.key("spec"))?);
        }
        Ok(Self { path: shape.spec.clone(), containers, empty_dirs, ..Self::default() })
    }

    /// Returns the whole pod's request or limit, given a function that returns each container's by
    /// its index. Init containers run one at a time, beside only the sidecars that started before
    /// them.
    pub fn total(&self, size_of_container: impl Fn(usize) -> Option<Bytes>) -> Option<Bytes> {
        let mut lasting = 0_u64;
        let mut highest = None;
        for (index, container) in self.containers.iter().enumerate() {
            let Some(Bytes(own)) = size_of_container(index) else { continue };
            let at_once = lasting.saturating_add(own);
            highest = highest.max(Some(Bytes(at_once)));
            if !container.runs_to_end {
                lasting = at_once;
            }
        }
        highest
    }

    /// Returns the limit that a container ends up with: its own, or its namespace's default.
    pub fn effective_limit(&self, index: usize) -> Option<Amount> {
        self.containers[index].stated_limit().or(self.rules.default_limit.map(Amount::from))
    }

    /// Returns the request that a container ends up with: its own, else its own limit, else its
    /// namespace's default.
    pub fn effective_request(&self, index: usize) -> Option<Amount> {
        let container = &self.containers[index];
        let stated = container.request.clone().or(container.inherited_request.clone());
        stated.or(container.stated_limit()).or(self.rules.default_request.map(Amount::from))
    }

    pub fn total_request(&self) -> Option<Bytes> {
        self.total(|index| Some(self.effective_request(index)?.bytes))
    }

    pub fn total_limit(&self) -> Option<Bytes> {
        self.total(|index| Some(self.effective_limit(index)?.bytes))
    }

    /// Returns the reason, if any, why the API server would refuse the pod for this container's
    /// storage or for the pod's total.
    pub fn rejection(&self, index: usize) -> Option<String> {
        let request = |index| Some(self.effective_request(index)?.bytes);
        let limit = |index| Some(self.effective_limit(index)?.bytes);
        if let Some((request, limit)) = request(index).zip(self.effective_limit(index))
            && request > limit.bytes
        {
            let is_default = self.containers[index].stated_limit().is_none();
            let origin = if is_default { " (a LimitRange's default)" } else { "" };
            let remedy = if is_default {
                ": raise that default, or set `limit` under [policy] in the workload"
            } else {
                ": remove the limit, or raise it with `apply --raise-limits`"
            };
            return Some(format!(
                "a request of {} is above its ephemeral-storage limit of {}{origin}{remedy}",
                Quantity(request),
                limit.explained(),
            ));
        }

        let container = RequestAndLimit { request: request(index), limit: limit(index) };
        let pod = RequestAndLimit { request: self.total_request(), limit: self.total_limit() };
        self.rules.breach(container, pod)
    }

    pub fn title(&self) -> String {
        self.object.as_ref().map_or_else(|| self.path.to_string(), ToString::to_string)
    }

    /// Returns what messages call a container: `Deployment/web container nginx` in manifests, and
    /// otherwise its name in the file.
    pub fn title_of(&self, index: usize) -> String {
        let TargetContainer { name, is_init, .. } = &self.containers[index];
        let role = if *is_init { "init container" } else { "container" };
        match &self.object {
            Some(object) => format!("{object} {role} {name}"),
            None => name.clone(),
        }
    }
}

impl TargetContainer {
    pub fn stated_limit(&self) -> Option<Amount> {
        self.limit.clone().or(self.inherited_limit.clone())
    }

    /// Reads a container from its `resources` map and from the map around that.
    pub fn read(yaml: &Yaml, resources: &ValuePath, spelling: &str) -> Result<Self, TargetError> {
        let owner = resources.parent();
        let fields = yaml.get(&owner);
        let request = resources.key("requests").key(spelling);
        let limit = resources.key("limits").key(spelling);
        let mounts = ["volumeMounts", "extraVolumeMounts"].map(|list| yaml.items(&owner.key(list)));
        let mounts = mounts.iter().flatten().map(|mount| TargetMount {
            volume: text_of(&yaml.get(mount)["name"]),
            path: text_of(&yaml.get(mount)["mountPath"]),
            is_read_only: yaml.is_true_in_yaml_1_1(&mount.key("readOnly")),
        });
        Ok(Self {
            name: text_of(&fields["name"]),
            image: fields["image"].as_str().map(String::from),
            resources: resources.clone(),
            line: yaml.line(&request),
            request: Amount::read(yaml, &request)?,
            limit: Amount::read(yaml, &limit)?,
            memory: ["requests", "limits"].into_iter().find_map(|section| {
                // An invalid amount of memory is ignored here, and left for the API server to
                // refuse.
                let amount = Amount::read(yaml, &resources.key(section).key("memory")).ok()?;
                amount.map(|amount| amount.bytes)
            }),
            mounts: mounts.collect(),
            ..Self::default()
        })
    }
}

impl TargetEmptyDir {
    /// Reads the emptyDirs among the volumes of the map at `owner`.
    pub fn read_all(yaml: &Yaml, owner: &ValuePath) -> Result<Vec<Self>, TargetError> {
        let volumes = ["volumes", "extraVolumes"].map(|list| yaml.items(&owner.key(list)));
        let mut found = Vec::new();
        for volume in volumes.iter().flatten() {
            let Some(settings) = yaml.get(volume).get("emptyDir") else { continue };
            let path = volume.key("emptyDir").key("sizeLimit");
            found.push(Self {
                name: text_of(&yaml.get(volume)["name"]),
                is_in_memory: !text_of(&settings["medium"]).is_empty(),
                // The kubelet treats a `sizeLimit` of 0 as no limit.
                size_limit: Amount::read(yaml, &path)?.filter(|limit| limit.bytes > Bytes::ZERO),
                line: yaml.line(&path),
                path,
            });
        }
        Ok(found)
    }
}
