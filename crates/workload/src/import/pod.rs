//! Converts one pod into entries of a workload file's `services`, one for each of its containers.

use std::mem;

use model::record::Role;
use serde_json::Value;

use super::cluster_services::ClusterService;
use super::container::ContainerInPod;
use super::coverage::{POD, security_omissions};
use super::draft::Draft;
use super::fields::{FieldResult, Fields, Malformed, scalar};
use super::found_pod::FoundPod;
use super::outline::{FirstSteps, ImportError, Outline};
use super::surroundings::Surroundings;
use crate::escape;

pub const API_ACCESS: &str = "its access to the Kubernetes API";

impl FoundPod<'_> {
    /// Adds an entry to the workload file in `outline` for each of the pod's containers.
    /// `name_service` is given each container's name and role. It sets the keys that say where the
    /// container's request goes, and returns the entry's name.
    pub fn carry_over(
        &self,
        mut name_service: impl FnMut(&str, Role, &mut Draft) -> String,
        cluster_services: &[ClusterService],
        surroundings: &mut Surroundings,
        outline: &mut Outline,
    ) -> Result<(), ImportError> {
        surroundings.namespace = self.identity.namespace.clone();
        let omissions_of_pod = self.omissions_of_pod(surroundings);
        let mut has_main_container = false;
        for &(role, container) in &self.containers {
            let name = container.required("name").map_err(|cause| ImportError::Malformed {
                place: format!("a container of {}", self.title),
                cause,
            })?;
            let title = format!("{} container {name}", self.title);
            let malformed = |cause| ImportError::Malformed { place: title.clone(), cause };
            let is_first_main = role.is_main() && !has_main_container;
            has_main_container |= role.is_main();

            let mut draft = Draft::default();
            draft.set("image", escape(&container.required("image").map_err(malformed)?));
            draft.set("pod", self.name.as_str());
            let service = name_service(&name, role, &mut draft);
            if is_first_main {
                self.carry_shared_keys(&mut draft).map_err(malformed)?;
            }
            let in_pod = ContainerInPod { container, role, pod: self };
            in_pod.carry_over(&mut draft, surroundings).map_err(malformed)?;
            for cluster_service in cluster_services {
                surroundings.omissions.extend(cluster_service.omissions(&draft, &self.name));
                // A pod that is measured alone has no `hostnames`, but may still connect to itself
                // by its Service's name, so that name is pointed at the loopback address.
                if !outline.is_together && cluster_service.is_addressed_in(&draft) {
                    for host in cluster_service.hostnames_of(&self.name) {
                        draft.insert("host_aliases", host, "127.0.0.1");
                    }
                }
            }
            outline.list(&self.title, omissions_of_pod.iter().cloned(), &mut draft);
            outline.list(&title, mem::take(&mut surroundings.omissions), &mut draft);
            // Every container is measured while any step of the pod runs, so only the first main
            // container of a server needs a step that waits for it to settle.
            let steps = match role {
                Role::Main if self.is_job() => FirstSteps::RunJob,
                Role::Main if is_first_main => FirstSteps::WatchServer,
                _ => FirstSteps::None,
            };
            outline.add_service(&service, draft, steps)?;
        }
        Ok(())
    }

    /// Describes each thing that applies to all the pod's containers, and that the workload file
    /// cannot reproduce.
    fn omissions_of_pod(&self, surroundings: &Surroundings) -> Vec<String> {
        let mut phrases = self.omissions.clone();
        phrases.extend(POD.omissions(self.spec));
        phrases.extend(security_omissions(&self.spec["securityContext"]));
        if surroundings.grants_api_access(&self.identity, self.spec) {
            phrases.push(API_ACCESS.to_owned());
        }
        let replicas = self.object["spec"]["replicas"].as_u64().unwrap_or(1);
        // A StatefulSet's pods usually copy data to each other, and a Deployment's do not.
        if self.object["kind"] == "StatefulSet" && replicas > 1 {
            phrases.push(format!("its peers: one of its {replicas} replicas runs"));
        }
        phrases
    }

    /// Sets the keys that apply to the whole pod, such as its host names and groups. A workload
    /// file takes them from whichever of the pod's containers states them.
    fn carry_shared_keys(&self, draft: &mut Draft) -> FieldResult<()> {
        for host in &self.hostnames {
            draft.push("hostnames", host.as_str());
        }
        let class = self.spec.text("runtimeClassName")?.filter(|class| !class.is_empty());
        draft.set_if("runtime_class", class.as_deref().map(escape));
        let security = &self.spec["securityContext"];
        if !security["fsGroup"].is_null() {
            draft.set("fs_group", group_id(&security["fsGroup"])?);
        }
        for group in security["supplementalGroups"].as_array().into_iter().flatten() {
            draft.push("groups", group_id(group)?);
        }
        for alias in self.spec.maps("hostAliases")? {
            for host in alias.words("hostnames")?.unwrap_or_default() {
                draft.insert("host_aliases", &host, alias.required("ip")?);
            }
        }
        Ok(())
    }
}

fn group_id(value: &Value) -> FieldResult<u32> {
    let id = scalar(value).and_then(|text| text.parse().ok());
    id.ok_or_else(|| Malformed(format!("its pod's group {value} is not a group's number")))
}
