//! Converts one container of a pod into the keys of a workload's service.

use serde_json::Value;

use super::draft::{Draft, table};
use super::environment::Environment;
use super::fields::{FieldResult, Fields, Malformed};
use super::surroundings::Surroundings;
use super::volumes::PodVolumes;
use crate::record::Role;
use crate::units::Quantity;
use crate::workload::{MIN_MEMORY, escape};

pub struct ContainerInPod<'a> {
    pub container: &'a Value,
    pub role: Role,
    pub pod_name: &'a str,
    pub volumes: &'a PodVolumes<'a>,
}

impl ContainerInPod<'_> {
    pub fn carry_over(
        &self,
        draft: &mut Draft,
        surroundings: &mut Surroundings,
    ) -> FieldResult<()> {
        let container = self.container;
        let env = Environment::read(container, self.pod_name, surroundings)?;
        let command = env.expand_all(container.words("command")?)?;
        if command.is_none() && self.role.is_long_running() {
            draft.set("entrypoint", true);
        }
        draft.set_if("command", command);
        draft.set_if("args", env.expand_all(container.words("args")?)?);
        let workdir = container.text("workingDir")?.filter(|directory| !directory.is_empty());
        draft.set_if("workdir", workdir.as_deref().map(escape));
        let user = self.user(surroundings)?;
        draft.set_if("user", user.clone());
        draft.set_if("memory", self.memory()?);
        let security = &container["securityContext"];
        if security["readOnlyRootFilesystem"] == true {
            draft.set("read_only", true);
        }
        draft.set_if("ready", self.ready(&env, surroundings)?);
        for mount in container.maps("volumeMounts")? {
            self.volumes.mount(mount, user.as_deref(), draft, surroundings)?;
        }
        if !env.0.is_empty() {
            let variables = env.0.into_iter().map(|(name, value)| (name, value.into()));
            draft.set("env", variables.collect::<toml::Table>());
        }
        for (is_set, what) in [
            (!container["lifecycle"]["postStart"].is_null(), "its postStart hook"),
            (!container["volumeDevices"].is_null(), "its block devices"),
            (security["privileged"] == true, "its privileges"),
            (!security["capabilities"]["add"].is_null(), "its added capabilities"),
        ] {
            if is_set {
                surroundings.leave_out(what);
            }
        }
        Ok(())
    }

    fn user(&self, surroundings: &mut Surroundings) -> FieldResult<Option<String>> {
        let setting = |key| -> FieldResult<Option<String>> {
            let of_container = self.container["securityContext"].text(key)?;
            let of_pod = self.volumes.spec["securityContext"].text(key)?;
            Ok(of_container.or(of_pod))
        };
        Ok(match (setting("runAsUser")?, setting("runAsGroup")?) {
            (Some(user), Some(group)) => Some(escape(&format!("{user}:{group}"))),
            (None, Some(_)) => {
                surroundings.leave_out("runAsGroup, since there is no runAsUser");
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

    /// Converts one of the container's probes into the value of `ready`. For a sidecar only the
    /// startup probe counts: Kubernetes starts the next container once a sidecar has started, and
    /// the sidecar may get ready only after the others do.
    fn ready(
        &self,
        env: &Environment,
        surroundings: &mut Surroundings,
    ) -> FieldResult<Option<toml::Value>> {
        let probes: &[&str] = match self.role {
            Role::Main => &["readinessProbe", "startupProbe", "livenessProbe"],
            Role::Sidecar => &["startupProbe"],
            Role::Init => &[],
        };
        let mut probes = probes.iter().map(|key| &self.container[key]);
        let Some(probe) = probes.find(|probe| probe.is_object()) else { return Ok(None) };
        if let Some(argv) = env.expand_all(probe["exec"].words("command")?)? {
            return Ok(Some(argv.into()));
        }
        let get = &probe["httpGet"];
        let handlers = [get, &probe["tcpSocket"], &probe["grpc"]];
        let Some(handler) = handlers.into_iter().find(|handler| handler.is_object()) else {
            return Ok(None);
        };
        let port = self.port(handler)?;
        if get.is_null() {
            return Ok(Some(table([("tcp", Some(port.into()))])));
        }
        if get["scheme"] == "HTTPS" || !get["httpHeaders"].is_null() {
            surroundings.leave_out("its probe's TLS or headers: `ready` waits only for the port");
            return Ok(Some(table([("tcp", Some(port.into()))])));
        }
        let path = get.text("path")?.unwrap_or_default();
        let path = format!("/{}", escape(path.trim_start_matches('/')));
        Ok(Some(table([("http", Some(path.into())), ("port", Some(port.into()))])))
    }

    fn port(&self, handler: &Value) -> FieldResult<i64> {
        let given = handler.required("port")?;
        let named = self.container.maps("ports")?.iter().find(|port| port["name"] == given);
        let number = named.and_then(|port| port["containerPort"].as_i64()).or(given.parse().ok());
        number.ok_or_else(|| {
            Malformed(format!("its probe names the port `{given}`, which is not among its ports"))
        })
    }
}
