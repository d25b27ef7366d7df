//! Converts values for the agent-env Helm chart into a workload, by way of the pod that the chart
//! makes of each service.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Value, json};

use super::draft::Draft;
use super::fields::{FieldResult, Fields, Malformed};
use super::outline::{ImportError, Imported, Outline, unique};
use super::pod::{FoundPod, containers_of, pod_label};
use super::surroundings::Surroundings;
use crate::record::Role;
use crate::targets::{FALLBACK_MEMORY, Yaml};
use crate::workload::{MAX_SERVICES, escape};

/// The image that the chart gives to the service `default`, unless the file overrides it.
const DEFAULT_IMAGE: &str = "python:3.12-bookworm";
/// The command that the chart gives to the service `default`, unless the file overrides it.
const DEFAULT_COMMAND: [&str; 3] = ["tail", "-f", "/dev/null"];

/// The keys that the chart hands to a service's container as they are.
const CONTAINER_KEYS: [&str; 10] = [
    "image",
    "command",
    "args",
    "workingDir",
    "env",
    "resources",
    "readinessProbe",
    "livenessProbe",
    "securityContext",
    "volumeMounts",
];

pub fn workload_from(yaml: &Yaml) -> Result<Imported, ImportError> {
    let root = &yaml.documents[0];
    let entries = root["services"].as_object().into_iter().flatten();
    let services: Vec<_> = entries.filter(|(_, service)| service.is_object()).collect();
    if !services.iter().any(|(name, service)| *name == "default" || service["image"].is_string()) {
        return Err(ImportError::NoPods);
    }
    if services.len() > MAX_SERVICES {
        return Err(ImportError::TooManyContainers(services.len()));
    }
    let mut surroundings = Surroundings::new(yaml);
    let mut outline = Outline::default();
    let mut pod_names = HashSet::new();
    let mut service_names = HashSet::new();
    for (name, service) in services {
        let title = format!("services.{name}");
        let malformed = |cause| ImportError::Malformed { place: title.clone(), cause };
        let spec = pod_spec(name, service).map_err(malformed)?;
        let pod = FoundPod {
            object: &Value::Null,
            spec: &spec,
            containers: containers_of(&spec).map_err(malformed)?,
            name: unique(&mut pod_names, &pod_label(name), '-'),
            title: title.clone(),
        };
        let name_service = |container: &str, role: Role, draft: &mut Draft| {
            if !role.is_main() {
                let key = format!(".services.\"{name}\".initContainers[name={container}]");
                draft.set("values_key", key);
                return unique(&mut service_names, &format!("{name}-{container}"), '-');
            }
            draft.set("values_key", name.as_str());
            if let Some(class) = service["runtimeClassName"].as_str()
                && class != "CLUSTER_DEFAULT"
            {
                draft.set("runtime_class", escape(class));
            }
            unique(&mut service_names, name, '-')
        };
        pod.carry_over(name_service, &mut surroundings, &mut outline)?;
    }
    if root["extraContainers"][0].is_object() {
        outline.left_out.insert("extraContainers, which the chart adds to every pod".to_owned());
    }
    surroundings.hand_over_to(&mut outline);
    outline.finish("agent-env", Path::new(""))
}

/// Builds the pod spec that the chart would render for a service.
fn pod_spec(name: &str, service: &Value) -> FieldResult<Value> {
    let mut container = match name {
        "default" => json!({"name": name, "image": DEFAULT_IMAGE, "command": DEFAULT_COMMAND}),
        _ => json!({"name": name}),
    };
    for key in CONTAINER_KEYS {
        if let Some(value) = service.get(key) {
            container[key] = value.clone();
        }
    }
    if container["resources"].as_object().is_none_or(|resources| resources.is_empty()) {
        container["resources"] = json!({"limits": {"memory": FALLBACK_MEMORY}});
    }
    let mut mounts = service.maps("volumeMounts")?.to_vec();
    let mut volumes = Vec::new();
    for (index, volume) in service["volumes"].as_array().into_iter().flatten().enumerate() {
        // The short form `NAME:PATH` stands for a claim and its mount.
        let Some(short) = volume.as_str() else {
            volumes.push(volume.clone());
            continue;
        };
        let Some(path) = short.split(':').nth(1) else {
            return Err(Malformed(format!("its volume `{short}` must be written as NAME:PATH")));
        };
        let name = format!("claim-{index}");
        volumes.push(json!({"name": name, "persistentVolumeClaim": {}}));
        mounts.push(json!({"name": name, "mountPath": path}));
    }
    container["volumeMounts"] = mounts.into();
    Ok(json!({
        "initContainers": service["initContainers"],
        "containers": [container],
        "volumes": volumes,
    }))
}
