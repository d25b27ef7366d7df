//! Finds a service's place in the file itself.

use super::GateError;
use super::matching::{ContainerId, only_named};
use crate::record::ServiceRecord;
use crate::targets::{
    EPHEMERAL_STORAGE, Pod, Slot, Target, TargetError, ValuesPlace, Yaml, manifests,
    pod_of_constant, resolve_key,
};

/// Where one request goes, and the pod that the file shows around it.
#[derive(Clone, Debug)]
pub struct Place {
    pub name: String,
    pub slot: Slot,
    pub pod: Pod,
    /// Of its container in `pod`.
    pub index: usize,
    /// Why an edit here needs a rendering to prove it.
    pub risk: Option<GateError>,
    /// What to say of an edit that no rendering has proved.
    pub caution: Option<String>,
    /// Other files may set the same values, and this one does not show them.
    pub may_override: bool,
    /// Why it takes `--create`: the maps above it are missing.
    pub absence: Option<GateError>,
}

pub struct Finder<'a> {
    target: &'a Target,
    /// Of manifests.
    pods: Vec<Pod>,
    /// A rendering will show what the file cannot.
    is_rendered: bool,
}

impl<'a> Finder<'a> {
    pub fn new(target: &'a Target, is_rendered: bool) -> Result<Self, GateError> {
        let pods = match target {
            Target::Manifests(yaml) => manifests::pods(yaml)?,
            _ => Vec::new(),
        };
        Ok(Self { target, pods, is_rendered })
    }

    /// The workload's key that names a place in this kind of file.
    pub fn key(&self) -> &'static str {
        if matches!(self.target, Target::Python(_)) { "constant" } else { "values_key" }
    }

    pub fn no_names(&self) -> GateError {
        let is_python = matches!(self.target, Target::Python(_));
        let remedy =
            if is_python { "measure with `run --constant`" } else { "pass --key SERVICE=KEY" };
        GateError::NoNames { key: self.key(), remedy }
    }

    /// `None` if the service has no name for this kind of file.
    pub fn find(&self, service: &ServiceRecord) -> Result<Option<Place>, GateError> {
        let policy = &service.policy;
        match (self.target, &policy.constant, &policy.values_key) {
            (Target::Python(text), Some(name), _) => {
                let pod = pod_of_constant(text, name, policy.constant_unit)?;
                let slot = Slot::Constant { name: name.clone(), unit: policy.constant_unit };
                Ok(Some(Place::new(name.clone(), slot, pod, 0)))
            }
            (Target::Values(yaml), _, Some(key)) => self.in_values(yaml, key).map(Some),
            (Target::Manifests(yaml), ..) => self.in_manifests(yaml, service).map(Some),
            _ => Ok(None),
        }
    }

    fn in_values(&self, yaml: &Yaml, key: &str) -> Result<Place, GateError> {
        let found = ValuesPlace::find(yaml, key, self.is_rendered)?;
        if !self.is_rendered {
            found.require_a_containers(yaml)?;
        }
        let pod = found.pod(yaml)?;
        let index = pod.containers.iter().position(|c| c.resources == found.resources).unwrap_or(0);
        let slot = Slot::Resources { path: found.resources.clone(), spelling: found.spelling };
        let refusal = |error: Option<TargetError>| error.map(GateError::from);
        Ok(Place {
            risk: refusal(found.require_no_preset(yaml).err()),
            caution: caution(yaml, key, &found),
            may_override: true,
            absence: refusal(ValuesPlace::find(yaml, key, false).err()),
            ..Place::new(found.name, slot, pod, index)
        })
    }

    fn in_manifests(&self, yaml: &Yaml, service: &ServiceRecord) -> Result<Place, GateError> {
        let id = match self.at_values_key(yaml, service) {
            Some(id) => id,
            None => only_named(&self.pods, service)?,
        };
        let pod = &self.pods[id.pod];
        let path = id.get(&self.pods).resources.clone();
        let slot = Slot::Resources { path, spelling: EPHEMERAL_STORAGE };
        let patch = pod.object.as_ref().filter(|object| object.is_patch);
        Ok(Place {
            risk: patch.map(|object| GateError::Patch(object.to_string())),
            ..Place::new(id.title(&self.pods), slot, pod.clone(), id.index)
        })
    }

    /// In a file of one object, a key such as `.spec.containers[0]` can name the container.
    fn at_values_key(&self, yaml: &Yaml, service: &ServiceRecord) -> Option<ContainerId> {
        let key = service.policy.values_key.as_ref().filter(|_| yaml.document_count() == 1)?;
        let path = resolve_key(key, &yaml.documents).ok()?;
        ContainerId::all(&self.pods).find(|id| {
            let resources = &id.get(&self.pods).resources;
            path == *resources || path == resources.parent()
        })
    }
}

impl Place {
    fn new(name: String, slot: Slot, pod: Pod, index: usize) -> Self {
        Self {
            name,
            slot,
            pod,
            index,
            risk: None,
            caution: None,
            may_override: false,
            absence: None,
        }
    }

    pub fn line(&self) -> usize {
        self.pod.containers[self.index].line
    }
}

fn caution(yaml: &Yaml, key: &str, place: &ValuesPlace) -> Option<String> {
    let name = &place.name;
    let is_in_a_list = place.resources.parent().last_key().is_none() && key.contains('[');
    if !key.starts_with('.') && place.is_empty(yaml) {
        Some(format!(
            "{name} had no `resources`, and adding them drops the agent-env chart's fallback memory \
             limit (2Gi) and CPU limit (500m): set resources.limits, here or in another values \
             file, or pass --render, which keeps them"
        ))
    } else if place.resources.find(&yaml.documents).is_none() && !is_in_a_list {
        Some(format!(
            "{name} had no `resources`, so this file does not show that the chart reads them, or \
             what they replace: pass --render to prove the edit"
        ))
    } else {
        None
    }
}
