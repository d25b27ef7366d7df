//! Tells what kind of file holds the requests, and opens it as that kind of source.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use units::Bytes;

use super::error::SourceError;
use super::generator::Generator;
use super::inspect::compose_schema::{self, EXTENSION_KEYS};
use super::inspect::{Sandboxes, are_agent_env_values};
use super::manifests::{self, Manifests};
use super::python::PythonFile;
use super::source::Source;
use super::values::Values;
use super::yaml::Yaml;

/// The keys of a Compose service that Helm charts seldom use, so that any one of them marks a file
/// as Compose.
const ONLY_IN_COMPOSE: [&str; 7] =
    ["mem_limit", "network_mode", "depends_on", "working_dir", "env_file", "x-default", "x-local"];
/// The keys that a service can have both in Compose and in the values of agent-env.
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
    const MAX_PYTHON_SIZE: Bytes = Bytes::mib(4);

    pub fn max_size(self) -> Bytes {
        if self == Self::Python { Self::MAX_PYTHON_SIZE } else { Self::MAX_YAML_SIZE }
    }

    /// Tells whether a YAML file holds manifests, Compose services or Helm values. `path` is `None`
    /// for standard input.
    pub fn of_yaml(yaml: &Yaml, path: Option<&Path>) -> Result<Self, SourceError> {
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
                Err(SourceError::UnclearKind)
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

/// A file that has been parsed, and whose kind is known.
#[derive(Debug)]
pub enum ParsedFile {
    Python(PythonFile),
    Values(Yaml),
    Compose(Yaml),
    Manifests(Yaml),
}

impl ParsedFile {
    /// Parses `text` as a file of this `kind`. With no `kind`, the text is taken for YAML, and its
    /// keys and `path` tell what it holds.
    pub fn parse(
        text: String,
        kind: Option<FileKind>,
        path: Option<&Path>,
    ) -> Result<Self, SourceError> {
        if kind == Some(FileKind::Python) {
            return Ok(Self::Python(PythonFile::new(text)));
        }
        Self::of_yaml(Yaml::parse(text)?, kind, path)
    }

    pub fn of_yaml(
        mut yaml: Yaml,
        kind: Option<FileKind>,
        path: Option<&Path>,
    ) -> Result<Self, SourceError> {
        manifests::require_separators(&yaml)?;
        if yaml.documents[0][0]["op"].is_string() {
            return Err(SourceError::JsonPatch);
        }
        let kind = match kind {
            Some(kind) => kind,
            None => FileKind::of_yaml(&yaml, path)?,
        };
        Ok(match kind {
            FileKind::Compose => {
                compose_schema::validate(&yaml)?;
                yaml.is_for_kubernetes = false;
                Self::Compose(yaml)
            }
            FileKind::Manifests => Self::Manifests(yaml),
            FileKind::Values | FileKind::Python => Self::Values(yaml),
        })
    }

    /// Says whether the file holds manifests, or a custom resource that is read as values are.
    pub fn is_a_kubernetes_object(&self) -> bool {
        match self {
            Self::Manifests(_) => true,
            Self::Values(yaml) => !manifests::objects(yaml).is_empty(),
            Self::Python(_) | Self::Compose(_) => false,
        }
    }

    pub fn into_source(self) -> Result<Arc<dyn Source>, SourceError> {
        let is_an_object = self.is_a_kubernetes_object();
        Ok(match self {
            Self::Python(file) => Arc::new(Generator(file)),
            Self::Manifests(yaml) => Arc::new(Manifests::new(yaml)?),
            Self::Compose(yaml) => Arc::new(Sandboxes::Compose(yaml)),
            Self::Values(yaml) if are_agent_env_values(&yaml) => {
                Arc::new(Sandboxes::Values(Values::new(yaml, is_an_object)))
            }
            Self::Values(yaml) => Arc::new(Values::new(yaml, is_an_object)),
        })
    }

    /// Returns the file as manifests. A Compose file or agent-env values become the pods that the
    /// chart makes of them, and any other file none.
    pub fn manifests_in(text: String) -> Result<Yaml, SourceError> {
        let printed = Yaml::parse(text)?;
        if !manifests::objects(&printed).is_empty() {
            return Ok(printed);
        }
        let pods = match Self::of_yaml(printed, None, None)? {
            Self::Compose(yaml) => Sandboxes::Compose(yaml).as_manifests(),
            Self::Values(yaml) if are_agent_env_values(&yaml) => {
                Sandboxes::Values(Values::new(yaml, false)).as_manifests()
            }
            _ => None,
        };
        Ok(Yaml::parse(pods.unwrap_or_default())?)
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

/// Says whether this valid Compose service has something that agent-env would refuse in its values.
fn is_unlike_values(service: &Value) -> bool {
    let mut keys = service.as_object().into_iter().flat_map(|map| map.keys());
    service["command"].is_string() || keys.any(|key| !IN_BOTH.contains(&key.as_str()))
}

#[cfg(test)]
mod tests {
    use model::pod::EPHEMERAL_STORAGE;

    use super::*;
    use crate::sources::slot::Slot;
    use crate::sources::yaml::ValuePath;

    #[test]
    fn an_edit_changes_only_its_value_and_a_second_changes_nothing() {
        let constant = Slot::Constant { name: "GIB".into(), unit: Bytes::GIB };
        let path = ValuePath::document(0).key("services").key("a").key("resources");
        let resources = Slot::Resources { path, spelling: EPHEMERAL_STORAGE };
        let python = ["GIB = @", "GIB: Final[int]\t=\t@  # GIB = 1", "x = 'é'; GIB = (@)"];
        let yaml = [
            "services: {a: {resources: {requests: {ephemeral-storage: '@Gi', cpu: 1}}}}",
            "services:\n  a:\n    resources:\n      requests:\n        \"ephemeral-storage\": @Gi # 1Gi",
        ];
        let unrelated_lines =
            ["", "# GIB = 3, ephemeral-storage: 3Gi", "# naïve ∀ 🙂", "   ", "#\tGIB"];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..300 {
            let (kind, slot, forms) = if random.bool() {
                (Some(FileKind::Python), &constant, &python[..])
            } else {
                (None, &resources, &yaml[..])
            };
            let mut lines: Vec<&str> =
                (0..4).map(|_| random.choice(unrelated_lines).unwrap()).collect();
            lines.insert(random.usize(..=4), random.choice(forms).unwrap());
            let template =
                lines.join("\n").replace('\n', random.choice(["\n", "\r\n", "\r"]).unwrap());
            let old = random.u64(1..5000);
            let new = random.u64(1..5000);
            let with = |value: u64| template.replace('@', &value.to_string());

            let writes = [slot.request(Bytes(new << 30))];
            let edit = |text| {
                ParsedFile::parse(text, kind, None)
                    .unwrap()
                    .into_source()
                    .unwrap()
                    .edited(&writes)
                    .unwrap()
            };
            assert_eq!(edit(with(old)), with(new));
            assert_eq!(edit(with(new)), with(new));
        }
    }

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
            ("sandbox.yaml", "{mem_limit: 2g, resources: {}}", Err(SourceError::UnclearKind)),
        ] {
            let yaml = Yaml::parse(format!("services: {{default: {service}}}")).unwrap();
            assert_eq!(FileKind::of_yaml(&yaml, Some(name.as_ref())), expected, "{name} {service}");
        }
    }
}
