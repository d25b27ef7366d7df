//! A service's `resources` in a Helm values file, and what the file shows around them.

use serde_json::Value;

use super::pod::{Container, EmptyDir, Pod};
use super::values_key::{contents_of, require_present, resolve};
use super::yaml::{ValuePath, Yaml};
use super::{EPHEMERAL_STORAGE, TargetError};

/// The other name that charts give the resource, since a template cannot reach a key with a dash.
pub const CAMEL_CASE: &str = "ephemeralStorage";

/// The map that a `values_key` leads to.
#[derive(Clone, Debug)]
pub struct ValuesPlace {
    /// As messages call it.
    pub name: String,
    pub resources: ValuePath,
    pub spelling: &'static str,
}

impl ValuesPlace {
    /// Unless `may_create`, the place must be in the file: the sign that the chart reads it.
    pub fn find(yaml: &Yaml, key: &str, may_create: bool) -> Result<Self, TargetError> {
        if yaml.document_count() > 1 {
            return Err(TargetError::SeveralDocuments);
        }
        let named = resolve(key, &yaml.documents)?;
        let is_the_map = key.starts_with('.') && is_resources(&named, yaml.get(&named));
        let resources = if is_the_map { named.clone() } else { named.key("resources") };
        let required = if named == ValuePath::document(0) { &resources } else { &named };
        if !may_create {
            require_present(required, &yaml.documents)?;
        }
        Ok(Self { name: required.to_string(), spelling: spelling(yaml, &resources), resources })
    }

    /// The pod around these resources, as far as the file shows it.
    pub fn pod(&self, yaml: &Yaml) -> Result<Pod, TargetError> {
        let owner = self.resources.parent();
        let container = Container::read(yaml, &self.resources, self.spelling)?;
        let container = Container { name: self.name.clone(), ..container };
        // The mounts and lists beside `initResources` are the main container's.
        if self.resources.last_key() != Some("resources") {
            let containers = vec![Container { mounts: Vec::new(), ..container }];
            return Ok(Pod { containers, path: self.resources.clone(), ..Pod::default() });
        }
        let list = owner.parent();
        let is_listed =
            owner.last_key().is_none() && list.last_key().is_some_and(is_container_list);
        let home = if is_listed { list.parent() } else { owner };
        let mut containers = containers_at(yaml, &home, self.spelling);
        match containers.iter_mut().find(|other| other.resources == self.resources) {
            Some(own) => own.name = container.name,
            None => containers.push(container),
        }
        // A chart may keep its volumes further up than its mounts.
        let mut empty_dirs = Vec::new();
        for depth in (1..=home.0.len()).rev() {
            let mut found = EmptyDir::read_all(yaml, &ValuePath(home.0[..depth].to_vec()))?;
            found.retain(|dir| empty_dirs.iter().all(|nearer: &EmptyDir| nearer.name != dir.name));
            empty_dirs.extend(found);
        }
        Ok(Pod { containers, empty_dirs, path: home, ..Pod::default() })
    }

    /// Refuses a place where no container would get the request, so that it can be neither edited
    /// nor passed. Only a rendering could show otherwise.
    pub fn require_a_containers(&self, yaml: &Yaml) -> Result<(), TargetError> {
        let (name, fields) = (self.name.clone(), yaml.get(&self.resources));
        let containers = yaml.get(&self.resources.parent().key("containers"));
        if containers[0].is_object() && self.resources.last_key() == Some("resources") {
            let spec = self.resources.parent();
            let list = spec.key("containers");
            return Err(TargetError::PodSpec { name, list, containers: contents_of(containers) });
        }
        let is_usual = |key: &String| matches!(key.as_str(), "requests" | "limits" | "claims");
        match fields.as_object() {
            Some(map) if !map.is_empty() && !map.keys().any(is_usual) => {
                Err(TargetError::OwnLayout {
                    path: self.resources.clone(),
                    found: contents_of(fields),
                })
            }
            _ => Ok(()),
        }
    }

    /// Bitnami's charts, and those that copy them, use a preset only while `resources` is empty.
    pub fn require_no_preset(&self, yaml: &Yaml) -> Result<(), TargetError> {
        let map = self.resources.last_key().unwrap_or_default();
        for key in [map, map.trim_end_matches('s')].map(|stem| format!("{stem}Preset")) {
            let path = self.resources.parent().key(&key);
            let preset = yaml.get(&path).as_str().filter(|preset| !matches!(*preset, "" | "none"));
            if let Some(preset) = preset.filter(|_| self.is_empty(yaml)) {
                return Err(TargetError::Preset { path, preset: preset.to_owned() });
            }
        }
        Ok(())
    }

    pub fn is_empty(&self, yaml: &Yaml) -> bool {
        yaml.get(&self.resources).as_object().is_none_or(|map| map.is_empty())
    }
}

/// Charts have many names for these: `sidecars`, `extraContainers`, `extraInitContainers`.
fn is_container_list(key: &str) -> bool {
    let key = key.to_lowercase();
    key.ends_with("containers") || key.ends_with("sidecars")
}

/// The containers that the map at `home` lists, and the one that it stands for itself.
fn containers_at(yaml: &Yaml, home: &ValuePath, spelling: &str) -> Vec<Container> {
    // What is wrong with another container's sizes is no reason to stop.
    let read = |owner: &ValuePath| {
        let resources = owner.key("resources");
        let found = Container::read(yaml, &resources, spelling).unwrap_or_default();
        let name = if owner.0.len() > 1 { owner.to_string() } else { "resources".to_owned() };
        Container { name, resources, ..found }
    };
    let mut containers = Vec::new();
    let keys = yaml.get(home).as_object().into_iter().flat_map(|map| map.keys());
    for key in keys.filter(|key| is_container_list(key)) {
        let is_init = key.to_lowercase().contains("init");
        for item in yaml.items(&home.key(key)) {
            let runs_to_end = is_init && yaml.get(&item)["restartPolicy"] != "Always";
            containers.push(Container { is_init, runs_to_end, ..read(&item) });
        }
    }
    containers.extend(yaml.items(&home.key("containers")).is_empty().then(|| read(home)));
    containers.sort_by_key(|container| !container.is_init);
    containers
}

/// Whether the map at `path` is the resources themselves, and not what holds them.
fn is_resources(path: &ValuePath, map: &Value) -> bool {
    let is_so_named =
        path.last_key().is_some_and(|key| key == "resources" || key.ends_with("Resources"));
    let is_below_resources = path.parent().last_key() == Some("resources");
    let has_sections = map.get("requests").or(map.get("limits")).is_some();
    map.get("resources").is_none() && (is_so_named || (is_below_resources && has_sections))
}

/// The spelling that this map uses; failing that, the only one that the file's other maps use.
fn spelling(yaml: &Yaml, resources: &ValuePath) -> &'static str {
    fn uses(value: &Value, spelling: &str) -> bool {
        let in_section = |section| value[section].get(spelling).is_some();
        match value {
            Value::Object(_) if in_section("requests") || in_section("limits") => true,
            Value::Object(map) => map.values().any(|inner| uses(inner, spelling)),
            Value::Array(items) => items.iter().any(|inner| uses(inner, spelling)),
            _ => false,
        }
    }
    let used_in = |scope| [EPHEMERAL_STORAGE, CAMEL_CASE].into_iter().find(|s| uses(scope, s));
    used_in(yaml.get(resources)).or_else(|| used_in(&yaml.documents)).unwrap_or(EPHEMERAL_STORAGE)
}
