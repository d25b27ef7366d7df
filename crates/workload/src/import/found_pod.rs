//! A pod in the file that is being imported, and what the downward API tells it about itself.

use model::record::Role;
use serde_json::{Map, Value};
use units::Quantity;

use super::fields::{FieldResult, Fields, Malformed, scalar};

pub struct FoundPod<'a> {
    pub object: &'a Value,
    pub spec: &'a Value,
    /// The name that messages give to the pod, such as `Deployment/web`.
    pub title: String,
    /// The pod's name in the workload, which is also its host name.
    pub name: String,
    pub identity: Identity,
    pub containers: Vec<(Role, &'a Value)>,
    /// The names under which the other pods find this one.
    pub hostnames: Vec<String>,
    /// The phrases for `not_carried` that come from outside `spec`.
    pub omissions: Vec<String>,
}

impl FoundPod<'_> {
    pub fn is_job(&self) -> bool {
        matches!(self.object["kind"].as_str(), Some("Job" | "CronJob"))
            || matches!(self.spec["restartPolicy"].as_str(), Some("Never" | "OnFailure"))
    }
}

/// Returns a pod's containers, in the order in which they start.
pub fn containers_of(spec: &Value) -> FieldResult<Vec<(Role, &Value)>> {
    let role =
        |init: &Value| if init["restartPolicy"] == "Always" { Role::Sidecar } else { Role::Init };
    let mains = spec.maps("containers")?;
    if mains.is_empty() {
        return Err(Malformed(
            "it has no `containers`: if it is a patch, give what it renders".into(),
        ));
    }
    let inits = spec.maps("initContainers")?.iter().map(|init| (role(init), init));
    Ok(inits.chain(mains.iter().map(|main| (Role::Main, main))).collect())
}

/// Returns `name` without the characters that a workload forbids in a pod's name, and cut short
/// enough to leave room for a number after it.
pub fn pod_label(name: &str) -> String {
    let is_allowed = |c: &char| c.is_ascii_alphanumeric() || "-.".contains(*c);
    let label: String = name.chars().filter(is_allowed).take(58).collect();
    match label.trim_matches(['-', '.']) {
        "" => "pod".to_owned(),
        label => label.to_owned(),
    }
}

/// Returns the number of a port that is given as a number, or by its name in `container`.
pub fn port_number(given: &str, container: &Value) -> Option<i64> {
    let mut ports = container["ports"].as_array().into_iter().flatten();
    let named = ports.find(|port| port["name"] == given);
    named.and_then(|port| port["containerPort"].as_i64()).or(given.parse().ok())
}

#[derive(Default)]
pub struct Identity {
    /// The pod's `metadata.name`. A controller's random suffix is left off.
    pub name: String,
    pub namespace: Option<String>,
    pub labels: Map<String, Value>,
    annotations: Map<String, Value>,
    pub service_account: String,
    /// The pod's host name, if the manifest decides it.
    pub hostname: Option<String>,
    /// The headless Service under whose name `hostname` is found.
    pub subdomain: Option<String>,
    /// Whether other pods run beside this one, and must be able to reach it.
    pub has_neighbours: bool,
}

impl Identity {
    /// Reads the identity of the first pod that `object` makes. `template` holds that pod's
    /// `metadata` and `spec`, and `name` is the object's.
    pub fn read(name: &str, object: &Value, template: &Value) -> Self {
        let spec = &template["spec"];
        let text = |value: &Value| scalar(value).filter(|text| !text.is_empty());
        let map = |key: &str| template["metadata"][key].as_object().cloned().unwrap_or_default();
        let account = text(&spec["serviceAccountName"]).or(text(&spec["serviceAccount"]));
        let mut identity = Self {
            name: name.to_owned(),
            namespace: text(&object["metadata"]["namespace"]),
            labels: map("labels"),
            annotations: map("annotations"),
            service_account: account.unwrap_or_else(|| "default".to_owned()),
            hostname: text(&spec["hostname"]),
            subdomain: text(&spec["subdomain"]),
            has_neighbours: false,
        };
        if object["kind"] == "StatefulSet" {
            let index = object["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
            identity.name = format!("{name}-{index}");
            identity.hostname = Some(identity.name.clone());
            identity.subdomain = text(&object["spec"]["serviceName"]);
            let labels = &mut identity.labels;
            labels
                .insert("statefulset.kubernetes.io/pod-name".into(), identity.name.clone().into());
            labels.insert("apps.kubernetes.io/pod-index".into(), index.to_string().into());
        }
        identity
    }

    /// Returns the value that the downward API gives for `source`, which has a `fieldRef` or a
    /// `resourceFieldRef`. `spec` is the pod's spec, and `container` is the container that gets the
    /// value.
    pub fn downward_value(
        &self,
        source: &Value,
        spec: &Value,
        container: &Value,
    ) -> Option<String> {
        if let Some(path) = source["fieldRef"]["fieldPath"].as_str() {
            return self.field(path);
        }
        let reference = &source["resourceFieldRef"];
        let lists = ["containers", "initContainers"].map(|key| spec[key].as_array());
        let mut containers = lists.into_iter().flatten().flatten();
        let named = containers.find(|other| other["name"] == reference["containerName"]);
        resource_amount(reference, &named.unwrap_or(container)["resources"])
    }

    fn field(&self, path: &str) -> Option<String> {
        for (prefix, entries) in
            [("metadata.labels", &self.labels), ("metadata.annotations", &self.annotations)]
        {
            let Some(subscript) = path.strip_prefix(prefix) else { continue };
            if subscript.is_empty() {
                let lines = entries.iter().map(|(key, value)| format!("{key}={value}"));
                return Some(lines.collect::<Vec<_>>().join("\n"));
            }
            let key = subscript.trim_matches(['[', ']', '\'']);
            return Some(entries.get(key).and_then(scalar).unwrap_or_default());
        }
        let value = match path {
            "metadata.name" => &self.name,
            "metadata.namespace" => self.namespace.as_deref().unwrap_or("default"),
            "metadata.uid" => "00000000-0000-4000-8000-000000000000",
            "spec.serviceAccountName" => &self.service_account,
            "spec.nodeName" => "localhost",
            // A server that listens on its pod's address must be reachable by the other pods, so it
            // is told to listen on every address.
            "status.podIP" | "status.podIPs" if self.has_neighbours => "0.0.0.0",
            "status.podIP" | "status.podIPs" | "status.hostIP" | "status.hostIPs" => "127.0.0.1",
            _ => return None,
        };
        Some(value.to_owned())
    }
}

/// Returns the amount that a `resourceFieldRef` names, in units of its divisor. Returns `None` for
/// a limit that is not set, since Kubernetes then gives what the node has.
fn resource_amount(reference: &Value, resources: &Value) -> Option<String> {
    let (bound, resource) = reference["resource"].as_str()?.split_once('.')?;
    let given = scalar(&resources[bound][resource]).or(scalar(&resources["limits"][resource]));
    let amount = match given {
        Some(text) => thousandths(&text)?,
        None if bound == "requests" => 0,
        None => return None,
    };
    let divisor = scalar(&reference["divisor"]).and_then(|text| thousandths(&text));
    let divisor = divisor.filter(|divisor| *divisor > 0).unwrap_or(1000);
    Some(amount.div_ceil(divisor).to_string())
}

/// Reads a quantity of CPU or of bytes, as thousandths of its unit.
fn thousandths(text: &str) -> Option<u64> {
    if let Some(number) = text.strip_suffix('m') {
        return number.parse().ok();
    }
    if let Ok(number) = text.parse::<f64>() {
        return format!("{:.0}", number * 1000.0).parse().ok();
    }
    let Quantity(bytes) = text.parse().ok()?;
    bytes.0.checked_mul(1000)
}
