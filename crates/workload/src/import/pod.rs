//! Converts a pod into services, one for each of its containers.

use std::mem;

use model::record::Role;
use serde_json::Value;
use units::{Quantity, Span};

use super::cluster_services::ClusterService;
use super::coverage::{CONTAINER, LIFECYCLE, POD, POST_START, PROBE, security_omissions};
use super::draft::{Draft, seconds, table};
use super::environment::Environment;
use super::fields::{FieldResult, Fields, Malformed, is_true, scalar};
use super::found_pod::{FoundPod, port_number};
use super::outline::{FirstSteps, ImportError, Outline};
use super::surroundings::Surroundings;
use super::volumes::ContainerVolumes;
use crate::{DEFAULT_TIME_TO_GET_READY, MIN_MEMORY, escape};

pub const API_ACCESS: &str = "its access to the Kubernetes API";

const PROBE_KEYS: [&str; 3] = ["startupProbe", "readinessProbe", "livenessProbe"];

/// The kubelet's `periodSeconds` for a probe that gives none.
const DEFAULT_PERIOD: u64 = 10;
/// The kubelet's `failureThreshold` for a probe that gives none.
const DEFAULT_FAILURES: u64 = 3;

impl FoundPod<'_> {
    /// Adds a service to `outline` for each of the pod's containers. `name_service` is given each
    /// container's name and role. It sets the keys that say where the container's request goes, and
    /// returns the service's name.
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

    /// Describes what all the pod's containers have, and a workload cannot carry.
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

struct ContainerInPod<'a> {
    container: &'a Value,
    role: Role,
    pod: &'a FoundPod<'a>,
}

impl ContainerInPod<'_> {
    fn carry_over(&self, draft: &mut Draft, surroundings: &mut Surroundings) -> FieldResult<()> {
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

fn carry_probes_and_hook(
    container: &Value,
    role: Role,
    env: &Environment,
    draft: &mut Draft,
) -> FieldResult<()> {
    if !role.is_long_running() {
        return Ok(());
    }
    // The kubelet expands `$(NAME)` in a probe's command, but not in a hook's.
    if let Some(argv) = container["lifecycle"]["postStart"]["exec"].words("command")? {
        draft.set("post_start", argv.iter().map(|word| escape(word)).collect::<Vec<_>>());
    }
    let [startup, readiness, liveness] = PROBE_KEYS.map(|key| &container[key]);
    let startup_check = check_of(startup, container, env)?;
    let has_startup_check = startup_check.is_some();
    if let Some(check) = startup_check {
        draft.set("startup", check);
        draft.set("startup_timeout", seconds(allowance(startup)));
    }
    // Kubernetes starts the next container once a sidecar has started, and the sidecar may get
    // ready only after the others do. So only a main container waits for `ready`.
    if role.is_main() {
        // With no other probe, the liveness probe is the best sign that the server is up.
        let has_better_sign = has_startup_check || handler_of(readiness).is_some();
        let probe = if has_better_sign { readiness } else { liveness };
        if let Some(check) = check_of(probe, container, env)? {
            draft.set("ready", check);
            if Span::seconds(allowance(probe)) > DEFAULT_TIME_TO_GET_READY {
                draft.set("start_timeout", seconds(allowance(probe)));
            }
        }
    }
    for probe in [readiness, liveness] {
        if let Some(argv) = env.expand_all(probe["exec"].words("command")?)? {
            let every = seconds(period(probe));
            let timeout = setting(probe, "timeoutSeconds")
                .map(|stated| seconds(stated.min(Span::WEEK.duration().as_secs())).into());
            let keys =
                [("run", Some(argv.into())), ("every", Some(every.into())), ("timeout", timeout)];
            draft.push("probes", table(keys));
        }
    }
    Ok(())
}

fn handler_of(probe: &Value) -> Option<&Value> {
    let handlers = ["exec", "httpGet", "tcpSocket", "grpc"].map(|key| &probe[key]);
    handlers.into_iter().find(|handler| handler.is_object())
}

/// Converts a Kubernetes probe into the value of a workload file's `ready` or `startup` key.
fn check_of(
    probe: &Value,
    container: &Value,
    env: &Environment,
) -> FieldResult<Option<toml::Value>> {
    let Some(handler) = handler_of(probe) else { return Ok(None) };
    if probe["exec"].is_object() {
        return Ok(env.expand_all(handler.words("command")?)?.map(Into::into));
    }
    let given = handler.required("port")?;
    let port = port_number(&given, container).ok_or_else(|| {
        Malformed(format!("its probe names the port `{given}`, which is not among its ports"))
    })?;
    // A workload file's HTTP check has neither TLS nor headers, and might never pass without them.
    // A probe that needs either becomes a TCP check.
    let is_plain_http = probe["httpGet"].is_object()
        && handler["scheme"] != "HTTPS"
        && handler["httpHeaders"][0].is_null();
    if !is_plain_http {
        return Ok(Some(table([("tcp", Some(port.into()))])));
    }
    let path = handler.text("path")?.unwrap_or_default();
    let path = format!("/{}", escape(path.trim_start_matches('/')));
    Ok(Some(table([("http", Some(path.into())), ("port", Some(port.into()))])))
}

/// Returns the seconds from the container's start until the kubelet counts `probe` as failed.
fn allowance(probe: &Value) -> u64 {
    let delay = setting(probe, "initialDelaySeconds").unwrap_or(0);
    let failures = setting(probe, "failureThreshold").unwrap_or(DEFAULT_FAILURES);
    let total = delay.saturating_add(period(probe).saturating_mul(failures));
    total.min(Span::WEEK.duration().as_secs())
}

fn period(probe: &Value) -> u64 {
    setting(probe, "periodSeconds").unwrap_or(DEFAULT_PERIOD)
}

/// Reads one of a probe's numbers. To Kubernetes, 0 means the default.
fn setting(probe: &Value, key: &str) -> Option<u64> {
    probe[key].as_u64().filter(|number| *number > 0)
}
