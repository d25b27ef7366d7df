//! Converts one container of a pod into the keys of its entry in the workload file.

use model::record::Role;
use serde_json::Value;
use units::Quantity;

use super::coverage::{CONTAINER, LIFECYCLE, POST_START, PROBE, security_omissions};
use super::draft::Draft;
use super::environment::Environment;
use super::fields::{FieldResult, Fields, Malformed, is_true};
use super::found_pod::FoundPod;
use super::probes::{PROBE_KEYS, carry_probes_and_hook};
use super::surroundings::Surroundings;
use super::volumes::ContainerVolumes;
use crate::{MIN_MEMORY, escape};

pub struct ContainerInPod<'a> {
    pub container: &'a Value,
    pub role: Role,
    pub pod: &'a FoundPod<'a>,
}

impl ContainerInPod<'_> {
    pub fn carry_over(
        &self,
        draft: &mut Draft,
        surroundings: &mut Surroundings,
    ) -> FieldResult<()> {
        let container = self.container;
        match self.role {
            Role::Init => draft.set("init", true),
            Role::Sidecar => draft.set("init", "sidecar"),
            Role::Main => {}
        }
        let env = Environment::read(container, self.pod, surroundings)?;
        let command = env.expand_all(container.words("command")?)?;
        if command.is_none() && self.role.is_long_running() {
            draft.set("entrypoint", true);
        }
        draft.set_if("command", command);
        draft.set_if("args", env.expand_all(container.words("args")?)?);
        let workdir = container.text("workingDir")?.filter(|directory| !directory.is_empty());
        draft.set_if("workdir", workdir.as_deref().map(escape));
        draft.set_if("user", self.user(surroundings)?);
        draft.set_if("memory", self.memory()?);
        if is_true(&container["securityContext"]["readOnlyRootFilesystem"]) {
            draft.set("read_only", true);
        }
        carry_probes_and_hook(container, self.role, &env, draft)?;
        let volumes = ContainerVolumes { pod: self.pod, container, env: &env };
        for mount in container.maps("volumeMounts")? {
            volumes.mount(mount, draft, surroundings)?;
        }
        for (name, value) in env.0 {
            draft.insert("env", &name, value);
        }
        surroundings.omissions.extend(self.omissions());
        Ok(())
    }

    /// Describes each of the container's fields that a workload file cannot express.
    fn omissions(&self) -> Vec<String> {
        let container = self.container;
        let mut phrases = CONTAINER.omissions(container);
        phrases.extend(security_omissions(&container["securityContext"]));
        phrases.extend(LIFECYCLE.omissions(&container["lifecycle"]));
        phrases.extend(POST_START.omissions(&container["lifecycle"]["postStart"]));
        phrases.extend(PROBE_KEYS.iter().flat_map(|key| PROBE.omissions(&container[key])));
        for (resource, amount) in container["resources"]["limits"].as_object().into_iter().flatten()
        {
            // Only a device plugin's resource has a domain in its name, as `nvidia.com/gpu` does.
            if resource.contains('/') && *amount != 0 && *amount != "0" {
                phrases.push(format!("its device {resource}"));
            }
        }
        phrases
    }

    fn user(&self, surroundings: &mut Surroundings) -> FieldResult<Option<String>> {
        let setting = |key| -> FieldResult<Option<String>> {
            let of_container = self.container["securityContext"].text(key)?;
            let of_pod = self.pod.spec["securityContext"].text(key)?;
            Ok(of_container.or(of_pod))
        };
        Ok(match (setting("runAsUser")?, setting("runAsGroup")?) {
            (Some(user), Some(group)) => Some(escape(&format!("{user}:{group}"))),
            (None, Some(_)) => {
                surroundings.leave_out("its runAsGroup, since there is no runAsUser");
                None
            }
            (user, None) => user.as_deref().map(escape),
        })
    }

    fn memory(&self) -> FieldResult<Option<String>> {
        let Some(text) = self.container["resources"]["limits"].text("memory")? else {
            return Ok(None);
        };
        let Quantity(limit) =
            text.parse().map_err(|cause| Malformed(format!("its memory limit: {cause}")))?;
        Ok(Some(Quantity(limit.max(MIN_MEMORY)).to_string()))
    }
}
