//! Converts one pod into services of a workload, one for each of its containers.

use serde_json::Value;

use super::container::ContainerInPod;
use super::draft::Draft;
use super::fields::{FieldResult, Fields, Malformed};
use super::outline::{FirstSteps, ImportError, Outline};
use super::surroundings::Surroundings;
use super::volumes::PodVolumes;
use crate::record::Role;
use crate::workload::escape;

pub struct FoundPod<'a> {
    pub object: &'a Value,
    pub spec: &'a Value,
    /// The name that messages give to the pod, such as `Deployment/web`.
    pub title: String,
    /// The pod's name in the workload.
    pub name: String,
    pub containers: Vec<(Role, &'a Value)>,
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

impl FoundPod<'_> {
    /// Adds a service to `outline` for each of the pod's containers. `name_service` is given each
    /// container's name and role. It sets the keys that say where the container's request goes, and
    /// returns the service's name.
    pub fn carry_over(
        &self,
        mut name_service: impl FnMut(&str, Role, &mut Draft) -> String,
        surroundings: &mut Surroundings,
        outline: &mut Outline,
    ) -> Result<(), ImportError> {
        surroundings.title = self.title.clone();
        for key in ["hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"] {
            if self.spec[key] == true {
                surroundings.leave_out(key);
            }
        }
        let is_job = matches!(self.object["kind"].as_str(), Some("Job" | "CronJob"))
            || matches!(self.spec["restartPolicy"].as_str(), Some("Never" | "OnFailure"));
        let mut is_watched = false;
        for &(role, container) in &self.containers {
            let (service, draft) =
                self.draft_of(container, role, &mut name_service, surroundings).map_err(
                    |cause| ImportError::Malformed { place: surroundings.title.clone(), cause },
                )?;
            // Every container is measured while any step of the pod runs, so only the first main
            // container needs a step that watches.
            let steps = match role {
                Role::Main if is_job => FirstSteps::RunJob,
                Role::Main if !is_watched => FirstSteps::WatchServer,
                _ => FirstSteps::None,
            };
            is_watched |= role.is_main();
            outline.add_service(&service, &draft, steps)?;
        }
        Ok(())
    }

    fn draft_of(
        &self,
        container: &Value,
        role: Role,
        name_service: &mut impl FnMut(&str, Role, &mut Draft) -> String,
        surroundings: &mut Surroundings,
    ) -> FieldResult<(String, Draft)> {
        surroundings.title = self.title.clone();
        surroundings.namespace = self.object["metadata"].text("namespace")?;
        let claims = self.object["spec"].maps("volumeClaimTemplates")?;
        surroundings.title = format!("a container of {}", self.title);
        let name = container.required("name")?;
        surroundings.title = format!("{} container {name}", self.title);

        let mut draft = Draft::default();
        draft.set("image", escape(&container.required("image")?));
        draft.set("pod", self.name.as_str());
        let service = name_service(&name, role, &mut draft);
        match role {
            Role::Init => draft.set("init", true),
            Role::Sidecar => draft.set("init", "sidecar"),
            Role::Main => {}
        }
        let volumes = &PodVolumes { spec: self.spec, claims };
        ContainerInPod { container, role, pod_name: &self.name, volumes }
            .carry_over(&mut draft, surroundings)?;
        Ok((service, draft))
    }
}
