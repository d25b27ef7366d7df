//! Reads a container's `resources` in a chart's values, and what the file shows of its pod.

use model::pod::{EPHEMERAL_STORAGE, EmptyDir, Role};
use serde_json::Value;

use crate::sources::error::SourceError;
use crate::sources::pod::{
    CAMEL_CASE, DeclaredContainer, DeclaredPod, read_container, read_empty_dirs,
};
use crate::sources::shape::is_custom;
use crate::sources::yaml::key::{contents_of, require_present, resolve};
use crate::sources::yaml::{ValuePath, Yaml, is_filled_map};

/// One container's `resources` map in a Helm values file, as a workload's `values_key` names it.
#[derive(Clone, Debug)]
pub struct ValuesPlace {
    /// The name by which messages refer to this map, such as `services.web`.
    pub name: String,
    pub resources: ValuePath,
    /// The key that the map already uses, if any: `ephemeral-storage` or `ephemeralStorage`.
    pub own_spelling: Option<&'static str>,
}

impl ValuesPlace {
    /// Finds the `resources` that `key` leads to. Unless `may_create` is set, the map that the key
    /// names must be in the file, since that is the sign that the chart reads it.
    pub fn find(yaml: &Yaml, key: &str, may_create: bool) -> Result<Self, SourceError> {
        if yaml.document_count() > 1 {
            return Err(SourceError::SeveralDocuments);
        }
        let named = resolve(key, &yaml.documents)?;
        let is_the_map = key.starts_with('.') && is_resources(&named, yaml.get(&named));
        let resources = if is_the_map { named.clone() } else { named.key("resources") };
        let required = if named == ValuePath::document(0) { &resources } else { &named };
        if !may_create {
            require_present(required, &yaml.documents)?;
        }
        Ok(Self { name: required.to_string(), ..Self::at(yaml, resources) })
    }

    /// Describes the map at `resources`, which holds a container's `requests` or will hold them.
    pub fn at(yaml: &Yaml, resources: ValuePath) -> Self {
        let own_spelling = spelling_in(yaml.get(&resources));
        Self { name: resources.to_string(), own_spelling, resources }
    }

    /// Returns the pod around these resources, as far as the file shows it.
    pub fn pod(&self, yaml: &Yaml, spelling: &str) -> Result<DeclaredPod, SourceError> {
        let owner = self.resources.parent();
        let container = read_container(yaml, &self.resources, spelling)?;
        let container = DeclaredContainer { name: self.name.clone(), ..container };
        // Beside a key such as `initResources`, the mounts and container lists belong to the main
        // container, so they are not read for this one.
        if self.resources.last_key() != Some("resources") {
            let containers = vec![DeclaredContainer { mounts: Vec::new(), ..container }];
            return Ok(DeclaredPod {
                containers,
                path: self.resources.clone(),
                ..DeclaredPod::default()
            });
        }
        let list = owner.parent();
        let is_listed =
            owner.last_key().is_none() && list.last_key().is_some_and(is_container_list);
        let home = if is_listed { list.parent() } else { owner };
        let mut containers = containers_at(yaml, &home, spelling);
        match containers.iter_mut().find(|other| other.resources == self.resources) {
            Some(own) => own.name = container.name,
            None => containers.push(container),
        }
        // A chart may keep its volumes in a map further up than the one with the mounts, so every
        // enclosing map is searched.
        let mut empty_dirs = Vec::new();
        for owner in home.and_above() {
            let mut found = read_empty_dirs(yaml, &owner)?;
            found.retain(|dir| {
                empty_dirs.iter().all(|nearer: &EmptyDir<ValuePath>| nearer.name != dir.name)
            });
            empty_dirs.extend(found);
        }
        Ok(DeclaredPod { containers, empty_dirs, path: home, ..DeclaredPod::default() })
    }

    /// Refuses a `resources` map from which no container seems to get its request, so that it is
    /// neither edited nor passed by a check. Only rendering the chart could show that it is read.
    pub fn require_read_by_a_container(&self, yaml: &Yaml) -> Result<(), SourceError> {
        let name = self.name.clone();
        let fields = yaml.get(&self.resources);
        let containers = yaml.get(&self.resources.parent().key("containers"));
        if containers[0].is_object() && self.resources.last_key() == Some("resources") {
            let spec = self.resources.parent();
            let list = spec.key("containers");
            return Err(SourceError::PodSpec { name, list, containers: contents_of(containers) });
        }
        let is_usual = |key: &String| matches!(key.as_str(), "requests" | "limits" | "claims");
        match fields.as_object() {
            Some(map) if !map.is_empty() && !map.keys().any(is_usual) => {
                Err(SourceError::OwnLayout {
                    path: self.resources.clone(),
                    found: contents_of(fields),
                })
            }
            _ => Ok(()),
        }
    }

    /// Refuses to add `resources` to a custom resource, whose schema may not have that field.
    pub fn require_sign_of_resources(&self, yaml: &Yaml) -> Result<(), SourceError> {
        let root = &yaml.documents[0];
        // A custom resource that installs a chart holds the chart's values, and the API server
        // checks those against no schema.
        let is_in_values = is_among_a_charts_values(&self.resources);
        let is_present = self.resources.find(&yaml.documents).is_some();
        match root["kind"].as_str() {
            Some(kind) if is_custom(root) && !is_in_values && !is_present => {
                let path = self.resources.parent();
                Err(SourceError::NoSignOfResources { path, kind: kind.to_owned() })
            }
            _ => Ok(()),
        }
    }

    /// Refuses if filling `resources` would switch off a preset such as `resourcesPreset`.
    /// Bitnami's charts, and those that copy them, use a preset only while `resources` is empty.
    pub fn require_no_preset(&self, yaml: &Yaml) -> Result<(), SourceError> {
        let map = self.resources.last_key().unwrap_or_default();
        for key in [map, map.trim_end_matches('s')].map(|stem| format!("{stem}Preset")) {
            let path = self.resources.parent().key(&key);
            let preset = yaml.get(&path).as_str().filter(|preset| !matches!(*preset, "" | "none"));
            if let Some(preset) = preset
                && self.is_empty(yaml)
            {
                return Err(SourceError::Preset { path, preset: preset.to_owned() });
            }
        }
        Ok(())
    }

    pub fn is_empty(&self, yaml: &Yaml) -> bool {
        !is_filled_map(yaml.get(&self.resources))
    }
}

/// Says whether `path` in a custom resource leads into the values of a chart that it installs.
pub fn is_among_a_charts_values(path: &ValuePath) -> bool {
    path.and_above().any(|above| matches!(above.last_key(), Some("values" | "valuesObject")))
}

/// Says whether `key` names a list of containers. Charts have many names for those, such as
/// `sidecars`, `extraContainers` and `extraInitContainers`.
pub fn is_container_list(key: &str) -> bool {
    let key = key.to_lowercase();
    key.ends_with("containers") || key.ends_with("sidecars")
}

/// Returns the containers that the map at `home` lists. Unless it has a `containers` list, the map
/// also stands for a container itself.
fn containers_at(yaml: &Yaml, home: &ValuePath, spelling: &str) -> Vec<DeclaredContainer> {
    // An invalid size in another container is ignored, so that it does not stop the check of the
    // measured one.
    let read = |owner: &ValuePath| {
        let resources = owner.key("resources");
        let found = read_container(yaml, &resources, spelling).unwrap_or_default();
        let name = if owner.0.len() > 1 { owner.to_string() } else { "resources".to_owned() };
        DeclaredContainer { name, resources, ..found }
    };
    let mut containers = Vec::new();
    let keys = yaml.get(home).as_object().into_iter().flat_map(|map| map.keys());
    for key in keys.filter(|key| is_container_list(key)) {
        let is_init = key.to_lowercase().contains("init");
        for item in yaml.items(&home.key(key)) {
            let role = Role::of(is_init, yaml.get(&item)["restartPolicy"].as_str());
            containers.push(DeclaredContainer { role, ..read(&item) });
        }
    }
    if yaml.items(&home.key("containers")).is_empty() {
        containers.push(read(home));
    }
    containers.sort_by_key(|container| container.role.is_main());
    containers
}

/// Says whether the map at `path` is itself a `resources` map, and not the map around one.
fn is_resources(path: &ValuePath, map: &Value) -> bool {
    let is_so_named =
        path.last_key().is_some_and(|key| key == "resources" || key.ends_with("Resources"));
    let is_below_resources = path.parent().last_key() == Some("resources");
    let has_sections = map.get("requests").or(map.get("limits")).is_some();
    let is_empty = !is_filled_map(map);
    map.get("resources").is_none()
        && (is_so_named || (is_below_resources && (has_sections || is_empty)))
}

/// Returns the key that the maps in `value` use for ephemeral storage, if any. It is
/// `ephemeralStorage` only if none of them uses `ephemeral-storage`.
pub fn spelling_in(value: &Value) -> Option<&'static str> {
    [EPHEMERAL_STORAGE, CAMEL_CASE].into_iter().find(|spelling| uses(value, spelling))
}

fn uses(value: &Value, spelling: &str) -> bool {
    let in_section = |section| value[section].get(spelling).is_some();
    match value {
        Value::Object(_) if in_section("requests") || in_section("limits") => true,
        Value::Object(map) => map.values().any(|inner| uses(inner, spelling)),
        Value::Array(items) => items.iter().any(|inner| uses(inner, spelling)),
        _ => false,
    }
}
