//! Checks that a file is valid Compose, as far as its keys and the shapes of their values go.

use serde_json::Value;

use crate::sources::error::SourceError;
use crate::sources::yaml::{ValuePath, Yaml};

/// The Compose extension key under which Inspect reads a service's Kubernetes resources, and its
/// alias.
pub const EXTENSION_KEYS: [&str; 2] = ["x-inspect_k8s_sandbox", "x-k8s"];

#[derive(Clone, Copy)]
enum ValueShape {
    Scalar,
    List,
    Map,
    ScalarOrList,
    ScalarOrMap,
    ListOrMap,
}

/// A table of the Compose specification's keys. Each row has a shape of value, and the keys that
/// take it, separated by spaces.
type KeysByShape = [(ValueShape, &'static str)];

const TOP_LEVEL_KEYS: &KeysByShape = &[
    (ValueShape::Scalar, "name version"),
    (ValueShape::List, "include"),
    (ValueShape::Map, "configs models networks secrets services volumes"),
];

const SERVICE_KEYS: &KeysByShape = &[
    (
        ValueShape::Scalar,
        "attach cgroup cgroup_parent container_name cpu_count cpu_percent cpu_period cpu_quota \
         cpu_rt_period cpu_rt_runtime cpu_shares cpus cpuset domainname hostname image init ipc \
         isolation mac_address mem_limit mem_reservation mem_swappiness memswap_limit network_mode \
         oom_kill_disable oom_score_adj pid pids_limit platform privileged pull_policy \
         pull_refresh_after read_only restart runtime scale shm_size stdin_open stop_grace_period \
         stop_signal tty use_api_socket user userns_mode uts working_dir",
    ),
    (
        ValueShape::List,
        "cap_add cap_drop configs device_cgroup_rules devices dns_opt expose external_links \
         group_add links ports post_start pre_start pre_stop profiles secrets security_opt \
         volumes volumes_from",
    ),
    (
        ValueShape::Map,
        "blkio_config credential_spec deploy develop healthcheck logging provider storage_opt ulimits",
    ),
    (ValueShape::ScalarOrList, "command dns dns_search entrypoint env_file gpus label_file tmpfs"),
    (ValueShape::ScalarOrMap, "build extends"),
    (
        ValueShape::ListOrMap,
        "annotations depends_on environment extra_hosts labels models networks sysctls",
    ),
];

impl ValueShape {
    fn admits(self, value: &Value) -> bool {
        match value {
            Value::Null => true,
            Value::Array(_) => matches!(self, Self::List | Self::ScalarOrList | Self::ListOrMap),
            Value::Object(_) => matches!(self, Self::Map | Self::ScalarOrMap | Self::ListOrMap),
            _ => matches!(self, Self::Scalar | Self::ScalarOrList | Self::ScalarOrMap),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Scalar => "a single value",
            Self::List => "a list",
            Self::Map => "a map",
            Self::ScalarOrList => "a string or a list",
            Self::ScalarOrMap => "a string or a map",
            Self::ListOrMap => "a list or a map",
        }
    }
}

pub fn validate(yaml: &Yaml) -> Result<(), SourceError> {
    let root = ValuePath::document(0);
    if yaml.document_count() > 1 {
        let second = ValuePath::document(1);
        return Err(invalid(yaml, &second, "a second YAML document starts here".to_owned()));
    }
    let services = root.key("services");
    let Some(entries) = yaml.get(&services).as_object().filter(|entries| !entries.is_empty())
    else {
        return Err(invalid(yaml, &services, "`services` must be a map of services".to_owned()));
    };
    require_known_keys(yaml, &root, TOP_LEVEL_KEYS)?;
    yaml.require_distinct_keys_in(&services)?;
    for (name, fields) in entries {
        let service = services.key(name);
        if !fields.is_object() {
            return Err(invalid(yaml, &service, format!("`{service}` must be a map")));
        }
        require_known_keys(yaml, &service, SERVICE_KEYS)?;
        if EXTENSION_KEYS.iter().all(|key| fields.get(key).is_some()) {
            let [key, alias] = EXTENSION_KEYS;
            let cause = format!("`{service}` has both `{key}` and its alias `{alias}`: keep one");
            return Err(invalid(yaml, &service.key(alias), cause));
        }
    }
    Ok(())
}

fn require_known_keys(
    yaml: &Yaml,
    map: &ValuePath,
    known: &KeysByShape,
) -> Result<(), SourceError> {
    let names =
        || known.iter().flat_map(|(shape, names)| names.split(' ').map(move |name| (name, shape)));
    for (key, value) in yaml.get(map).as_object().into_iter().flatten() {
        let path = map.key(key);
        let cause = match names().find(|(name, _)| name == key) {
            Some((_, shape)) if shape.admits(value) => continue,
            Some((_, shape)) => format!("`{path}` must be {}", shape.name()),
            None if key.starts_with("x-") => continue,
            None if key == "resources" => format!(
                "Compose has no key `{path}`: move it under `{}`. If this is a Helm values file, \
                 pass --as values",
                EXTENSION_KEYS[0]
            ),
            None => {
                let is_a_likely_typo = |name: &&str| {
                    let most_edits = (name.len() / 3).min(2);
                    strsim::damerau_levenshtein(name, key) <= most_edits
                };
                let nearest = names().map(|(name, _)| name).find(is_a_likely_typo);
                let hint = nearest.map(|name| format!(": did you mean `{name}`?"));
                format!("Compose has no key `{path}`{}", hint.unwrap_or_default())
            }
        };
        return Err(invalid(yaml, &path, cause));
    }
    Ok(yaml.require_distinct_keys_in(map)?)
}

fn invalid(yaml: &Yaml, path: &ValuePath, cause: String) -> SourceError {
    SourceError::InvalidCompose { line: yaml.line(path), cause }
}
