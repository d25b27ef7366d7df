//! What a file says of a pod's ephemeral storage.

use std::fmt;

use serde_json::Value;

use super::limit_range::{LimitRules, RequestAndLimit};
use super::yaml::{ValuePath, Yaml};
use super::{Amount, TargetError};
use crate::units::{Bytes, Quantity};

/// A pod as a file describes it. A values file or a Python generator shows only a part of the pod,
/// and the rest is left empty.
#[derive(Clone, Debug, Default)]
pub struct TargetPod {
    /// The Kubernetes object, such as a Deployment, that holds the pod. Only pods in manifests have
    /// one.
    pub object: Option<Object>,
    /// The path of the pod's spec in the file, or of whatever stands for the pod in a file that is
    /// not manifests.
    pub path: ValuePath,
    /// The pod's containers in the order in which they start, so init containers come first.
    pub containers: Vec<TargetContainer>,
    pub empty_dirs: Vec<TargetEmptyDir>,
    pub rules: LimitRules,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    /// Whether the object lacks fields that the API server requires, and so must be a patch of
    /// another object.
    pub is_patch: bool,
}

#[derive(Clone, Debug, Default)]
pub struct TargetContainer {
    pub name: String,
    pub image: Option<String>,
    /// Whether this is an init container that is no sidecar, and so ends before the next container
    /// starts.
    pub runs_to_end: bool,
    pub is_init: bool,
    /// The path of the container's `resources` map, which need not be in the file yet.
    pub resources: ValuePath,
    pub request: Option<Amount>,
    pub limit: Option<Amount>,
    /// The memory that the scheduler counts for the container, if the file shows it.
    pub memory: Option<Bytes>,
    /// The line of the container's request in the file, or of the nearest enclosing key if it has
    /// none.
    pub line: usize,
    pub mounts: Vec<TargetMount>,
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

impl TargetPod {
    /// Reads the pod whose spec is at `spec`. `spelling` is the file's name for ephemeral storage.
    pub fn read(yaml: &Yaml, spec: &ValuePath, spelling: &str) -> Result<Self, TargetError> {
        let mut containers = Vec::new();
        for (list, is_init) in [("initContainers", true), ("containers", false)] {
            for path in yaml.items(&spec.key(list)) {
                let container = TargetContainer::read(yaml, &path.key("resources"), spelling)?;
                let runs_to_end = is_init && yaml.get(&path)["restartPolicy"] != "Always";
                containers.push(TargetContainer { is_init, runs_to_end, ..container });
            }
        }
        let empty_dirs = TargetEmptyDir::read_all(yaml, spec)?;
        Ok(Self { path: spec.clone(), containers, empty_dirs, ..Self::default() })
    }

    /// Returns the whole pod's request or limit, given a function from a container's index to its
    /// own. Init containers run one at a time, beside only the sidecars that started before them.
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
        self.containers[index].limit.clone().or(self.rules.default_limit.map(Amount::from))
    }

    /// Returns the request that a container ends up with: its own, else its own limit, else its
    /// namespace's default.
    pub fn effective_request(&self, index: usize) -> Option<Amount> {
        let TargetContainer { request, limit, .. } = &self.containers[index];
        request.clone().or(limit.clone()).or(self.rules.default_request.map(Amount::from))
    }

    /// Returns the reason, if any, why the API server would refuse the pod for this container's
    /// storage or for the pod's total.
    pub fn rejection(&self, index: usize) -> Option<String> {
        let request = |index| Some(self.effective_request(index)?.bytes);
        let limit = |index| Some(self.effective_limit(index)?.bytes);
        if let Some((request, limit)) = request(index).zip(self.effective_limit(index))
            && request > limit.bytes
        {
            let is_default = self.containers[index].limit.is_none();
            let origin = if is_default { " (a LimitRange's default)" } else { "" };
            return Some(format!(
                "a request of {} is above its ephemeral-storage limit of {}{origin}: raise or \
                 remove the limit, or set `limit` under [policy]",
                Quantity(request),
                limit.explained(),
            ));
        }

        let container = RequestAndLimit { request: request(index), limit: limit(index) };
        let pod = RequestAndLimit { request: self.total(request), limit: self.total(limit) };
        self.rules.breach(container, pod)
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

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl TargetContainer {
    /// Reads a container from its `resources` map and from the map around that.
    pub fn read(yaml: &Yaml, resources: &ValuePath, spelling: &str) -> Result<Self, TargetError> {
        let owner = resources.parent();
        let fields = yaml.get(&owner);
        let request = resources.key("requests").key(spelling);
        let limit = resources.key("limits").key(spelling);
        yaml.require_single_keys(&request)?;
        yaml.require_single_keys(&limit)?;
        let mounts = ["volumeMounts", "extraVolumeMounts"].map(|list| yaml.items(&owner.key(list)));
        let mounts = mounts.iter().flatten().map(|path| yaml.get(path)).map(|mount| TargetMount {
            volume: text_of(&mount["name"]),
            path: text_of(&mount["mountPath"]),
            is_read_only: mount["readOnly"] == true,
        });
        Ok(Self {
            name: text_of(&fields["name"]),
            image: fields["image"].as_str().map(String::from),
            resources: resources.clone(),
            line: yaml.line(&request),
            request: Amount::read(yaml, &request)?,
            limit: Amount::read(yaml, &limit)?,
            memory: ["requests", "limits"].into_iter().find_map(|section| {
                // A bad amount of memory is the API server's to refuse, and no reason to stop here.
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
                // The kubelet takes a limit of 0 for none.
                size_limit: Amount::read(yaml, &path)?.filter(|limit| limit.bytes > Bytes::ZERO),
                line: yaml.line(&path),
                path,
            });
        }
        Ok(found)
    }
}
