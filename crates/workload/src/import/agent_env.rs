//! Converts agent-env's values into a workload, by way of the pod that the chart makes of each
//! entry under `services`.

use std::collections::HashSet;
use std::path::Path;

use deploy::sources::{FALLBACK_MEMORY, Yaml};
use model::record::Role;
use serde_json::{Value, json};

use super::draft::{Draft, unique};
use super::fields::{FieldResult, Fields, Malformed, is_true, is_unset};
use super::found_pod::{FoundPod, Identity, containers_of, pod_label};
use super::outline::{ImportError, Imported, Outline};
use super::pod::API_ACCESS;
use super::surroundings::Surroundings;
use crate::MAX_SERVICES;

/// The service `default` gets this image and this command, unless the values override them.
const DEFAULT_IMAGE: &str = "python:3.12-bookworm";
const DEFAULT_COMMAND: [&str; 3] = ["tail", "-f", "/dev/null"];

/// The keys that agent-env copies unchanged from an entry under `services` to its container.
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
    let reachable =
        |service: &Value| services.iter().any(|(_, other)| can_reach(other, service, root));
    outline.is_together = services
        .iter()
        .any(|(name, service)| reachable(service) && !dns_records(name, service).is_empty());
    for &(name, service) in &services {
        let title = format!("services.{name}");
        let malformed = |cause| ImportError::Malformed { place: title.clone(), cause };
        let spec = pod_spec(name, service).map_err(malformed)?;
        let pod = FoundPod {
            object: &Value::Null,
            spec: &spec,
            containers: containers_of(&spec).map_err(malformed)?,
            name: unique(&mut pod_names, &pod_label(name), '-'),
            title: title.clone(),
            identity: Identity::read(name, &Value::Null, &Value::Null),
            hostnames: if reachable(service) { dns_records(name, service) } else { Vec::new() },
            omissions: omissions(service, root),
        };
        let name_service = |container: &str, role: Role, draft: &mut Draft| {
            if !role.is_main() {
                let key = format!(".services.\"{name}\".initContainers[name={container}]");
                draft.set("values_key", key);
                return unique(&mut service_names, &format!("{name}-{container}"), '-');
            }
            draft.set("values_key", name.as_str());
            unique(&mut service_names, name, '-')
        };
        pod.carry_over(name_service, &[], &mut surroundings, &mut outline)?;
    }
    surroundings.hand_over_to(&mut outline);
    outline.finish("agent-env", Path::new(""))
}

/// Says whether agent-env's network policies let the service `client` connect to another service,
/// `server`.
fn can_reach(client: &Value, server: &Value, root: &Value) -> bool {
    let is_isolated = |service: &Value| is_true(&service["networkIsolated"]);
    if std::ptr::eq(client, server) || is_isolated(client) || is_isolated(server) {
        return false;
    }
    let of_server = items(&server["networks"]);
    is_unset(&root["networks"])
        || items(&client["networks"]).iter().any(|network| of_server.contains(network))
}

/// Returns the DNS names that agent-env gives to a service.
fn dns_records(name: &str, service: &Value) -> Vec<String> {
    let further = items(&service["additionalDnsRecords"]).iter().filter_map(Value::as_str);
    let mut records: Vec<_> = further.map(String::from).collect();
    if is_true(&service["dnsRecord"]) || !is_unset(&service["ports"]) || !records.is_empty() {
        records.insert(0, name.to_owned());
    }
    records
}

/// Describes what the values give `service`, and a workload cannot carry.
fn omissions(service: &Value, root: &Value) -> Vec<String> {
    let mut phrases = Vec::new();
    if !is_unset(&root["extraContainers"]) {
        phrases.push("the extraContainers, which the chart adds to every pod".to_owned());
    }
    let ways_out = ["allowDomains", "allowDomainsPorts", "allowCIDR", "allowEntities"];
    if ways_out.iter().any(|key| !is_unset(&root[key])) && !is_true(&service["networkIsolated"]) {
        phrases.push("its access to outside hosts".to_owned());
    }
    if is_true(&root["automountServiceAccountToken"]) {
        phrases.push(API_ACCESS.to_owned());
    }
    for claim in claims_of(service) {
        let services = root["services"].as_object().into_iter().flat_map(|all| all.values());
        if services.filter(|other| claims_of(other).any(|name| name == claim)).count() > 1 {
            phrases.push(format!("what other services put in the volume {claim}"));
        }
    }
    phrases
}

/// Returns the names of the volumes that a service gives in the short form, `NAME:PATH`.
fn claims_of(service: &Value) -> impl Iterator<Item = &str> {
    items(&service["volumes"]).iter().filter_map(|volume| volume.as_str()?.split(':').next())
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Builds the pod spec that agent-env would render for a service.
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
        // The short form `NAME:PATH` stands for a new PersistentVolumeClaim and its mount.
        let Some(short) = volume.as_str() else {
            volumes.push(volume.clone());
            continue;
        };
        let Some(path) = short.split(':').nth(1) else {
            return Err(Malformed(format!("its volume `{short}` must be written as NAME:PATH")));
        };
        let name = format!("claim-{index}");
        volumes.push(json!({"name": name, "ephemeral": {}}));
        mounts.push(json!({"name": name, "mountPath": path}));
    }
    container["volumeMounts"] = mounts.into();
    let class = service["runtimeClassName"].as_str().filter(|class| *class != "CLUSTER_DEFAULT");
    Ok(json!({
        "runtimeClassName": class,
        "initContainers": service["initContainers"],
        "containers": [container],
        "volumes": volumes,
    }))
}
