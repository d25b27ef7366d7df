//! A pod in the file that is being imported, before it is converted for the workload file.

use model::record::Role;
use serde_json::Value;

use super::fields::{FieldResult, Fields, Malformed};
use super::identity::Identity;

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
    /// A description of each thing outside `spec` that the pod has, and that the workload file
    /// cannot reproduce.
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
