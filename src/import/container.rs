//! Carries over one container.

use serde_json::Value;

use super::draft::{Draft, table};
use super::environment::Environment;
use super::fields::{Fields, Malformed, Read};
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
    pub fn carry_over(&self, draft: &mut Draft, around: &mut Surroundings) -> Read<()> {
        let container = self.container;
        let env = Environment::read(container, self.pod_name, around)?;
        let command = env.expand_all(container.words("command")?)?;
        draft.set_if("entrypoint", (command.is_none() && self.role.lasts()).then_some(true));
        draft.set_if("command", command);
        draft.set_if("args", env.expand_all(container.words("args")?)?);
        draft.set_if(
            "workdir",
            container.text("workingDir")?.filter(|dir| !dir.is_empty()).as_deref().map(escape),
        );
        let user = self.user(around)?;
        draft.set_if("user", user.clone());
        draft.set_if("memory", self.memory()?);
        let security = &container["securityContext"];
        draft.set_if("read_only", (security["readOnlyRootFilesystem"] == true).then_some(true));
        draft.set_if("ready", self.ready(&env, around)?);
        for mount in container.maps("volumeMounts")? {
            self.volumes.mount(mount, user.as_deref(), draft, around)?;
        }
        let variables = env.0.into_iter().map(|(name, value)| (name, value.into()));
        draft.set_if("env", Some(variables.collect::<toml::Table>()).filter(|all| !all.is_empty()));
        for (is_set, what) in [
            (!container["lifecycle"]["postStart"].is_null(), "its postStart hook"),
            (!container["volumeDevices"].is_null(), "its block devices"),
            (security["privileged"] == true, "its privileges"),
            (!security["capabilities"]["add"].is_null(), "its added capabilities"),
        ] {
            is_set.then(|| around.leave_out(what));
        }
        Ok(())
    }

    fn user(&self, around: &mut Surroundings) -> Read<Option<String>> {
        let contexts = [&self.container["securityContext"], &self.volumes.spec["securityContext"]];
        let setting = |key| Ok::<_, Malformed>(contexts[0].text(key)?.or(contexts[1].text(key)?));
        Ok(match (setting("runAsUser")?, setting("runAsGroup")?) {
            (Some(user), Some(group)) => Some(escape(&format!("{user}:{group}"))),
            (None, Some(_)) => {
                around.leave_out("runAsGroup, since there is no runAsUser");
                None
            }
            (user, None) => user.as_deref().map(escape),
        })
    }

    fn memory(&self) -> Read<Option<String>> {
        let Some(text) = self.container["resources"]["limits"].text("memory")? else {
            return Ok(None);
        };
        let Quantity(limit) =
            text.parse().map_err(|cause| Malformed(format!("its memory limit: {cause}")))?;
        Ok(Some(Quantity(limit.max(MIN_MEMORY)).to_string()))
    }

    /// A pod goes on from a sidecar once it has started: it may get ready only after the rest do.
    fn ready(&self, env: &Environment, around: &mut Surroundings) -> Read<Option<toml::Value>> {
        let probes: &[&str] = match self.role {
            Role::Main => &["readinessProbe", "startupProbe", "livenessProbe"],
            Role::Sidecar => &["startupProbe"],
            Role::Init => &[],
        };
        let Some(probe) =
            probes.iter().map(|key| &self.container[key]).find(|probe| probe.is_object())
        else {
            return Ok(None);
        };
        if let Some(argv) = env.expand_all(probe["exec"].words("command")?)? {
            return Ok(Some(argv.into()));
        }
        let get = &probe["httpGet"];
        let handler =
            [get, &probe["tcpSocket"], &probe["grpc"]].into_iter().find(|one| one.is_object());
        let Some(port) = handler.map(|handler| self.port(handler)).transpose()? else {
            return Ok(None);
        };
        if get.is_null() {
            return Ok(Some(table([("tcp", Some(port.into()))])));
        }
        if get["scheme"] == "HTTPS" || !get["httpHeaders"].is_null() {
            around.leave_out("its probe's TLS or headers: `ready` waits only for the port");
            return Ok(Some(table([("tcp", Some(port.into()))])));
        }
        let path =
            format!("/{}", escape(get.text("path")?.unwrap_or_default().trim_start_matches('/')));
        Ok(Some(table([("http", Some(path.into())), ("port", Some(port.into()))])))
    }

    fn port(&self, handler: &Value) -> Read<i64> {
        let given = handler.required("port")?;
        let named = self.container.maps("ports")?.iter().find(|port| port["name"] == given);
        let number = named.and_then(|port| port["containerPort"].as_i64()).or(given.parse().ok());
        number.ok_or_else(|| {
            Malformed(format!("its probe names the port `{given}`, which is not among its ports"))
        })
    }
}
