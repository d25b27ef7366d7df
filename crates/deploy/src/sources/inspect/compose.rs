//! Reads one service of a Compose file as the pod that Inspect makes of it.

use model::pod::EPHEMERAL_STORAGE;
use serde_json::Value;
use units::Bytes;

use super::compose_schema::EXTENSION_KEYS;
use crate::sources::error::SourceError;
use crate::sources::pod::{DeclaredContainer, DeclaredPod, read_container};
use crate::sources::yaml::key::contents_of;
use crate::sources::yaml::{ValuePath, Yaml};

/// agent-env gives this much memory and CPU to a service with no `resources` at all.
pub const FALLBACK_MEMORY: &str = "2Gi";
pub const FALLBACK_CPU: &str = "500m";

pub struct ComposeService<'a> {
    yaml: &'a Yaml,
    pub name: &'a str,
    pub fields: &'a Value,
    pub path: ValuePath,
}

impl<'a> ComposeService<'a> {
    pub fn all(yaml: &'a Yaml) -> Vec<Self> {
        let services = ValuePath::document(0).key("services");
        let entries = yaml.get(&services).as_object().into_iter().flatten();
        entries
            .map(|(name, fields)| Self { yaml, name, fields, path: services.key(name) })
            .collect()
    }

    /// Finds the service that a values key names. The key `default` finds the service that Inspect
    /// would rename to `default`.
    pub fn find(yaml: &'a Yaml, key: &str) -> Result<Self, SourceError> {
        let name = key.strip_prefix(".services.").unwrap_or(key);
        let name = if name == "default" { Self::default_name(yaml).unwrap_or(name) } else { name };
        let services = ValuePath::document(0).key("services");
        match yaml.get(&services).as_object().and_then(|entries| entries.get_key_value(name)) {
            Some((name, fields)) => Ok(Self { yaml, name, fields, path: services.key(name) }),
            None => Err(SourceError::NoComposeService {
                name: key.to_owned(),
                found: contents_of(yaml.get(&services)),
            }),
        }
    }

    /// Returns the name, in this file, of the service that Inspect renames to `default`.
    pub fn default_name(yaml: &'a Yaml) -> Option<&'a str> {
        let services = yaml.documents[0]["services"].as_object()?;
        if services.contains_key("default") {
            return Some("default");
        }
        let marker_of = |name| ValuePath::document(0).key("services").key(name).key("x-default");
        let marked = services.iter().find(|(name, _)| yaml.is_true_in_yaml_1_1(&marker_of(name)));
        let first_of_several = if services.len() > 1 { services.iter().next() } else { None };
        marked.or(first_of_several).map(|(name, _)| name.as_str())
    }

    /// Returns the path of the `resources` that Inspect reads for this service. They need not be in
    /// the file yet.
    pub fn resources(&self) -> ValuePath {
        let [key, alias] = EXTENSION_KEYS;
        let extension = if self.fields.get(alias).is_some() { alias } else { key };
        self.path.key(extension).key("resources")
    }

    /// Returns what the file holds at [`Self::resources`].
    pub fn inspect_resources(&self) -> &'a Value {
        self.yaml.get(&self.resources())
    }

    pub fn pod(&self) -> Result<DeclaredPod, SourceError> {
        let from_extension = read_container(self.yaml, &self.resources(), EPHEMERAL_STORAGE)?;
        let container = DeclaredContainer {
            name: self.path.to_string(),
            image: self.fields["image"].as_str().map(String::from),
            memory: self.memory_by_compose_keys().or(from_extension.memory),
            ..from_extension
        };
        Ok(DeclaredPod {
            path: self.path.clone(),
            containers: vec![container],
            ..DeclaredPod::default()
        })
    }

    /// Returns the memory request that Inspect derives from Compose keys such as `mem_limit`, or
    /// its chart's default if the service sets no resources.
    pub(super) fn memory_by_compose_keys(&self) -> Option<Bytes> {
        if self.takes_the_fallback() {
            return FALLBACK_MEMORY.parse().ok();
        }
        let deployed = &self.fields["deploy"]["resources"];
        let candidates = [
            &deployed["reservations"]["memory"],
            &deployed["limits"]["memory"],
            &self.fields["mem_limit"],
        ];
        match candidates.into_iter().find(|value| is_set(value))? {
            Value::String(text) => docker_size(text),
            number => number.as_u64().map(Bytes),
        }
    }

    /// Says whether the service sets no resources, and so gets the default memory and CPU of
    /// agent-env.
    pub fn takes_the_fallback(&self) -> bool {
        let deployed = &self.fields["deploy"]["resources"];
        // Inspect ignores `mem_limit` and `cpus` wherever `deploy.resources` holds anything.
        let from_compose = if is_set(deployed) {
            is_set(&deployed["limits"]) || is_set(&deployed["reservations"])
        } else {
            is_set(&self.fields["mem_limit"]) || is_set(&self.fields["cpus"])
        };
        let extension = self.inspect_resources();
        !from_compose && extension["requests"].is_null() && extension["limits"].is_null()
    }
}

/// Reads a size as Docker does: `2g` and `2GB` are both 2Gi, and a bare number counts bytes.
pub fn docker_size(text: &str) -> Option<Bytes> {
    let text = text.to_ascii_uppercase();
    let number = text.trim_end_matches('B').trim_end_matches('I');
    let has_prefix = number.ends_with(['K', 'M', 'G', 'T']);
    format!("{number}{}", if has_prefix { "i" } else { "B" }).parse().ok()
}

/// Says whether the value is truthy in Python, the language of Inspect's converter from Compose to
/// Helm values.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
    }
}
