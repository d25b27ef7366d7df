//! What a file says of a pod's ephemeral storage.

use std::fmt;

use serde_json::Value;

use super::limit_range::LimitRules;
use super::yaml::{ValuePath, Yaml};
use super::{Amount, TargetError};
use crate::units::{Bytes, Quantity};

/// In a values file or a generator, this is as much of a pod as the file shows.
#[derive(Clone, Debug, Default)]
pub struct Pod {
    /// What holds it in manifests.
    pub object: Option<Object>,
    /// Of its spec.
    pub path: ValuePath,
    /// Init containers first, in order.
    pub containers: Vec<Container>,
    pub empty_dirs: Vec<EmptyDir>,
    pub rules: LimitRules,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    /// It lacks what the API server requires, so it must be a patch of something else.
    pub is_patch: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Container {
    pub name: String,
    pub image: Option<String>,
    /// An init container that is no sidecar: it ends before the next container starts.
    pub runs_to_end: bool,
    pub is_init: bool,
    /// Of its `resources`, which need not be there.
    pub resources: ValuePath,
    pub request: Option<Amount>,
    pub limit: Option<Amount>,
    /// The memory that the scheduler counts for the container, if the file shows it.
    pub memory: Option<Bytes>,
    /// Of the request, or of the nearest enclosing key that is there.
    pub line: usize,
    pub mounts: Vec<Mount>,
}

#[derive(Clone, Debug)]
pub struct Mount {
    pub volume: String,
    pub path: String,
    pub is_read_only: bool,
}

#[derive(Clone, Debug)]
pub struct EmptyDir {
    pub name: String,
    pub is_in_memory: bool,
    pub size_limit: Option<Amount>,
    /// Of its `sizeLimit`, which need not be there.
    pub path: ValuePath,
    pub line: usize,
}

fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Pod {
    /// `spelling` is the file's name for ephemeral storage.
    pub fn read(yaml: &Yaml, spec: &ValuePath, spelling: &str) -> Result<Self, TargetError> {
        let mut containers = Vec::new();
        for (list, is_init) in [("initContainers", true), ("containers", false)] {
            for path in yaml.items(&spec.key(list)) {
                let container = Container::read(yaml, &path.key("resources"), spelling)?;
                let runs_to_end = is_init && yaml.get(&path)["restartPolicy"] != "Always";
                containers.push(Container { is_init, runs_to_end, ..container });
            }
        }
        let empty_dirs = EmptyDir::read_all(yaml, spec)?;
        Ok(Self { path: spec.clone(), containers, empty_dirs, ..Self::default() })
    }

    /// What the pod requests, or is limited to, given each container's own figure. Init containers
    /// run one at a time, beside only the sidecars that started before them.
    pub fn total(&self, of: impl Fn(usize) -> Option<Bytes>) -> Option<Bytes> {
        let (mut lasting, mut highest) = (0_u64, None);
        for (index, container) in self.containers.iter().enumerate() {
            let Some(Bytes(own)) = of(index) else { continue };
            let at_once = lasting.saturating_add(own);
            highest = highest.max(Some(Bytes(at_once)));
            lasting = if container.runs_to_end { lasting } else { at_once };
        }
        highest
    }

    /// The limit that a container ends up with: its own, or its namespace's default.
    pub fn effective_limit(&self, index: usize) -> Option<Amount> {
        self.containers[index].limit.clone().or(self.rules.default_limit.map(Amount::from))
    }

    /// The request that a container ends up with: its own, else its own limit, else the default.
    pub fn effective_request(&self, index: usize) -> Option<Amount> {
        let Container { request, limit, .. } = &self.containers[index];
        request.clone().or(limit.clone()).or(self.rules.default_request.map(Amount::from))
    }

    /// Why the API server would refuse the pod, for this container's storage or for the total.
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

        self.rules.breach((request(index), limit(index)), (self.total(request), self.total(limit)))
    }

    /// `Deployment/web container nginx`, or what a values file calls it.
    pub fn title_of(&self, index: usize) -> String {
        let Container { name, is_init, .. } = &self.containers[index];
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

impl Container {
    /// Reads `resources`, and the map that holds them.
    pub fn read(yaml: &Yaml, resources: &ValuePath, spelling: &str) -> Result<Self, TargetError> {
        let (owner, fields) = (resources.parent(), yaml.get(&resources.parent()));
        let [request, limit] = ["requests", "limits"].map(|map| resources.key(map).key(spelling));
        yaml.require_single_keys(&request).and(yaml.require_single_keys(&limit))?;
        let mounts = ["volumeMounts", "extraVolumeMounts"].map(|list| yaml.items(&owner.key(list)));
        let mounts = mounts.iter().flatten().map(|path| yaml.get(path)).map(|mount| Mount {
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
                Some(Amount::read(yaml, &resources.key(section).key("memory")).ok()??.bytes)
            }),
            mounts: mounts.collect(),
            ..Self::default()
        })
    }
}

impl EmptyDir {
    /// The emptyDirs among the volumes of the map at `owner`.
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
