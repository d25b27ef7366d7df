//! Tells what kind of file holds the requests, from its name and its keys.

use std::path::Path;

use serde_json::Value;
use units::Bytes;

use super::compose_schema::{self, EXTENSION_KEYS};
use super::{TargetError, Yaml, manifests};

/// The keys of a Compose service that Helm charts seldom use, so that any one of them marks a file
/// as Compose.
const ONLY_IN_COMPOSE: [&str; 7] =
    ["mem_limit", "network_mode", "depends_on", "working_dir", "env_file", "x-default", "x-local"];
/// The keys that a service can have both in Compose and in the values of agent-env, Inspect's Helm
/// chart.
const IN_BOTH: [&str; 5] = ["image", "command", "volumes", "networks", "ports"];

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::Display, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum FileKind {
    Compose,
    Values,
    Manifests,
    Python,
}

impl FileKind {
    pub const MAX_YAML_SIZE: Bytes = Bytes::mib(16);
    pub const MAX_PYTHON_SIZE: Bytes = Bytes::mib(4);

    /// Tells whether a YAML file holds manifests, Compose services or Helm values. `path` is `None`
    /// for standard input.
    pub fn of_yaml(yaml: &Yaml, path: Option<&Path>) -> Result<Self, TargetError> {
        if manifests::are_manifests(yaml) {
            return Ok(Self::Manifests);
        }
        let root = &yaml.documents[0];
        let services: Vec<&Value> =
            root["services"].as_object().into_iter().flat_map(|map| map.values()).collect();
        let has = |key: &str| services.iter().any(|service| service.get(key).is_some());
        let has_compose_key = ONLY_IN_COMPOSE.into_iter().chain(EXTENSION_KEYS).any(has);
        let looks_like_values = has("resources") && !has_compose_key && !has("build");
        let is_named_so = path.is_some_and(|path| {
            has_a_name_that_docker_reads(path) || (mentions_compose(path) && !looks_like_values)
        });
        if is_named_so && !root["kind"].is_string() {
            return Ok(Self::Compose);
        }
        if has_compose_key {
            // Compose rejects a bare `resources`, so such a file is broken or is some chart's
            // values.
            return if has("resources") {
                Err(TargetError::UnclearKind)
            } else {
                Ok(Self::Compose)
            };
        }
        let is_compose = compose_schema::validate(yaml).is_ok()
            && services
                .iter()
                .all(|service| service.get("image").or(service.get("build")).is_some())
            && services.iter().any(|service| is_unlike_values(service));
        Ok(if is_compose { Self::Compose } else { Self::Values })
    }
}

/// Matches names such as `compose.yaml` and `docker-compose.prod.yml`.
fn has_a_name_that_docker_reads(path: &Path) -> bool {
    path.file_prefix().is_some_and(|prefix| prefix == "compose" || prefix == "docker-compose")
        && mentions_compose(path)
}

/// Matches names such as `web_compose.yaml`, but not `compose-values.yaml`.
fn mentions_compose(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_alphanumeric()).collect();
    words.iter().any(|word| word.ends_with("compose")) && !words.contains(&"values")
}

/// Says whether this valid Compose service has something that agent-env, Inspect's Helm chart,
/// would refuse in its values.
fn is_unlike_values(service: &Value) -> bool {
    let mut keys = service.as_object().into_iter().flat_map(|map| map.keys());
    service["command"].is_string() || keys.any(|key| !IN_BOTH.contains(&key.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_or_a_key_of_composes_own_tells_it_from_values() {
        for (name, service, expected) in [
            ("compose.yaml", "{image: a}", Ok(FileKind::Compose)),
            ("docker-compose.prod.yml", "{resources: {}}", Ok(FileKind::Compose)),
            ("sandbox.yaml", "{image: a, mem_limit: 2g}", Ok(FileKind::Compose)),
            ("sandbox.yaml", "{image: a, command: tail -f /dev/null}", Ok(FileKind::Compose)),
            ("sandbox.yaml", "{build: ., init: true}", Ok(FileKind::Compose)),
            ("sandbox.yaml", "{image: a, command: [tail]}", Ok(FileKind::Values)),
            ("compose-agent.yaml", "{image: a}", Ok(FileKind::Compose)),
            ("compose-agent.yaml", "{image: a, resources: {}}", Ok(FileKind::Values)),
            ("composer.yaml", "{image: a}", Ok(FileKind::Values)),
            ("compose-values.yaml", "{image: a}", Ok(FileKind::Values)),
            ("values.yaml", "{image: a, environment: {}, resources: {}}", Ok(FileKind::Values)),
            ("sandbox.yaml", "{mem_limit: 2g, resources: {}}", Err(TargetError::UnclearKind)),
        ] {
            let yaml = Yaml::parse(format!("services: {{default: {service}}}")).unwrap();
            assert_eq!(FileKind::of_yaml(&yaml, Some(name.as_ref())), expected, "{name} {service}");
        }
    }
}
