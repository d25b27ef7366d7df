//! What agent-env makes of its values and of a Compose file.

use serde_json::{Value, json};
use units::Quantity;

use super::compose::{ComposeService, FALLBACK_CPU, FALLBACK_MEMORY};
use super::compose_schema::EXTENSION_KEYS;
use crate::sources::slot::Write;
use crate::sources::yaml::{ValuePath, Yaml, is_filled_map};

/// The beginnings of the top-level keys, and the keys of a service, that only this chart has.
const TOP_LEVEL_SIGNS: [&str; 5] =
    ["allowDomains", "allowCIDR", "allowEntities", "coredns", "additionalResources"];
const SIGNS_IN_A_SERVICE: [&str; 2] = ["dnsRecord", "additionalDnsRecords"];

/// Says whether these values are for agent-env. Other charts have `services` too, and would be
/// harmed if its fallback were written into them.
pub fn are_agent_env_values(yaml: &Yaml) -> bool {
    let Some(root) = yaml.documents[0].as_object() else { return false };
    let Some(services) = root.get("services").and_then(Value::as_object) else { return false };
    let has_a_sign =
        |service: &Value| SIGNS_IN_A_SERVICE.iter().any(|key| service.get(key).is_some());
    services.contains_key("default")
        || services.values().any(has_a_sign)
        || root.keys().any(|key| TOP_LEVEL_SIGNS.iter().any(|sign| key.starts_with(sign)))
}

/// Returns the writes that spell out the chart's fallback in the map at `resources`, since the chart
/// stops applying it once that map holds anything.
pub fn fallback_writes(resources: &ValuePath) -> Vec<Write> {
    let mut writes = Vec::new();
    for section in ["requests", "limits"] {
        for (resource, amount) in [("memory", FALLBACK_MEMORY), ("cpu", FALLBACK_CPU)] {
            let path = resources.key(section).key(resource);
            writes.push(Write::Yaml { path, value: amount.into() });
        }
    }
    writes
}

/// Returns manifests with the pods that the chart makes of `services`. All else in `yaml` goes into one
/// further object, so that a change to it is seen.
pub fn as_manifests(yaml: &Yaml, mut services: Value) -> Option<String> {
    let services = services.as_object_mut()?;
    services.entry("default").or_insert(json!({}));
    let sandboxes = services.iter().filter(|(_, service)| service.is_object());
    let mut objects: Vec<_> = sandboxes.map(|(name, service)| pod_of(name, service)).collect();
    let mut settings = yaml.documents[0].clone();
    settings["services"].take();
    objects.push(json!({
        "apiVersion": "v1", "kind": "Settings", "metadata": {"name": "agent-env"}, "data": settings,
    }));
    Some(json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
}

/// Returns a Compose file's services under the names, and with the `resources`, that Inspect's
/// converter gives them.
pub fn converted_services(yaml: &Yaml) -> Value {
    let default_name = ComposeService::default_name(yaml);
    let convert = |service: ComposeService| {
        let mut fields = service.fields.clone();
        fields["resources"] = service.inspect_resources().clone();
        if let Some(memory) = service.memory_by_compose_keys()
            && !service.takes_the_fallback()
        {
            let path = ValuePath::default().key("resources").key("requests").key("memory");
            path.set(&mut fields, Quantity(memory).to_string().into());
        }
        for key in EXTENSION_KEYS {
            if let Some(extension) = fields.get_mut(key).and_then(Value::as_object_mut) {
                extension.remove("resources");
            }
        }
        let name = if Some(service.name) == default_name { "default" } else { service.name };
        (name.to_owned(), fields)
    };
    Value::Object(ComposeService::all(yaml).into_iter().map(convert).collect())
}

fn pod_of(name: &str, service: &Value) -> Value {
    let mut container = service.clone();
    container["name"] = name.into();
    if !is_filled_map(&container["resources"]) {
        let fallback = json!({"memory": FALLBACK_MEMORY, "cpu": FALLBACK_CPU});
        container["resources"] = json!({"requests": fallback, "limits": fallback});
    }
    let spec = json!({
        "initContainers": container["initContainers"].take(),
        "volumes": container["volumes"].take(),
        "containers": [container],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}
