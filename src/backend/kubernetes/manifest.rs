//! Writes the objects that one pod needs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::cluster::POD_LABEL;
use super::layout::{ContainerUser, FILES_VOLUME, LOADER, Layout, OUR_VOLUME, label, mount_point};
use super::options::KubernetesOptions;
use crate::agent::{AgentCommand, PodCommand, Signal};
use crate::record::Role;
use crate::units::{Bytes, Platform, Quantity};
use crate::workload::{Action, MainProcess, Service, VolumeKind};

/// Small, so that a measurement takes no room from others.
const STORAGE_REQUEST: Bytes = Bytes::mib(16);
/// The agent's volume is in memory, and the kubelet sizes it by the pod's limit.
const LOADER_MEMORY: Bytes = Bytes::mib(256);
/// For our own work around the steps.
const SPARE_SECONDS: u64 = 900;
/// `$0` is the file to wait for.
const WAIT_FOR_FILE: &str = r#"until [ -e "$0" ]; do sleep 0.1 || sleep 1 || exit; done"#;

pub struct Manifest<'a> {
    pub layout: &'a Layout<'a>,
    pub options: &'a KubernetesOptions,
    pub agent: &'a [String],
    pub platform: &'a Platform,
    /// The workload's, by their names.
    pub secrets: &'a [(String, String)],
    /// Whether to meet the `restricted` Pod Security Standard. It breaks sudo, and all of root's work.
    pub is_restricted: bool,
}

/// What must stay out of the pod's spec, by its key in the pod's Secret.
pub type Private = BTreeMap<String, String>;

pub fn network_policy(metadata: Value) -> Value {
    let selector = json!({"matchLabels": {POD_LABEL: metadata["name"]}});
    json!({"metadata": metadata, "spec": {"podSelector": selector, "policyTypes": ["Ingress", "Egress"]}})
}

pub fn secret(mut metadata: Value, pod_uid: &str, private: &Private) -> Value {
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": pod_uid});
    metadata["ownerReferences"] = json!([owner]);
    json!({"metadata": metadata, "immutable": true, "stringData": private})
}

impl Manifest<'_> {
    pub fn pod(&self, metadata: Value) -> (Value, Private) {
        let (Self { layout, options, platform, .. }, mut private) = (self, Private::new());
        let (mut first, mut mains) = (vec![self.loader()], Vec::new());
        for service in &layout.pod.services {
            let list = if service.role.is_main() { &mut mains } else { &mut first };
            list.push(self.container(service, &mut private));
        }
        let empty_dir = |name: &str, is_in_memory: bool| json!({"name": name, "emptyDir": {"medium": is_in_memory.then_some("Memory")}});
        let volumes = layout.pod.volumes().into_iter();
        let volumes = volumes
            .map(|volume| empty_dir(&layout.volume(volume), volume.kind == VolumeKind::Memory));
        let volumes = volumes.chain([empty_dir(OUR_VOLUME, true), empty_dir(FILES_VOLUME, false)]);
        let ours =
            [("kubernetes.io/os", &platform.os), ("kubernetes.io/arch", &platform.architecture)];
        let given = options.node_selector.iter().map(|(key, value)| (key.as_str(), value));
        let pull_secrets = options.pull_secrets.iter().map(|name| json!({"name": name}));
        let spec = json!({
            "restartPolicy": "Never",
            "activeDeadlineSeconds": self.deadline_seconds(),
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "hostname": layout.pod.host_name().map(label).filter(|name| !name.is_empty()),
            "runtimeClassName": layout.pod.runtime_class(),
            "nodeSelector": ours.into_iter().chain(given).collect::<BTreeMap<_, _>>(),
            "tolerations": options.tolerations,
            "imagePullSecrets": Value::from_iter(pull_secrets),
            "initContainers": first,
            "containers": mains,
            "volumes": Value::from_iter(volumes),
        });
        (json!({"metadata": metadata, "spec": spec}), private)
    }

    /// Longer than the pod can take, so that it ends by itself only if we have been killed.
    fn deadline_seconds(&self) -> u64 {
        let services = &self.layout.pod.services;
        let steps = services.iter().flat_map(|service| service.all_steps());
        let times = steps
            .map(|step| if let Action::Wait(time) = step.action { time } else { step.timeout });
        let starts = std::iter::repeat_n(self.options.pod_timeout, services.len() + 1);
        let seconds = times.chain(starts).map(|time| time.duration().as_secs()).sum::<u64>();
        (seconds + SPARE_SECONDS).min(i32::MAX.unsigned_abs().into())
    }

    /// Waits while we put the agent and the pod's files in their volumes.
    fn loader(&self) -> Value {
        let Layout { pod, .. } = self.layout;
        let users = pod.services.iter().map(|service| ContainerUser::of(service));
        let user = match users.into_iter().find(|user| matches!(user, ContainerUser::Numbers(..))) {
            _ if !self.is_restricted => ContainerUser::Numbers(0, None),
            found => found.unwrap_or(ContainerUser::OfImage),
        };
        let trees =
            pod.volumes().into_iter().filter(|volume| matches!(volume.kind, VolumeKind::Tree(_)));
        let volumes = trees
            .map(|volume| self.layout.volume(volume))
            .chain([OUR_VOLUME, FILES_VOLUME].map(String::from));
        let until = Signal::Proceed.path(LOADER).display().to_string();
        json!({
            "name": LOADER,
            "image": self.options.helper_image.as_ref().unwrap_or(&pod.services[0].image),
            "imagePullPolicy": "IfNotPresent",
            "command": literal(["sh", "-c", WAIT_FOR_FILE, &until].map(String::from)),
            "workingDir": "/",
            "resources": self.resources(Some(LOADER_MEMORY)),
            "securityContext": self.security(user, true),
            "volumeMounts": Value::from_iter(volumes.map(|name| whole(&name))),
        })
    }

    fn container(&self, service: &Service, private: &mut Private) -> Value {
        let (name, mut env) = (self.layout.container(service), Vec::new());
        let mut hide = |variable: &str, value: &str| {
            let key = private.len().to_string();
            env.push(json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": self.layout.name, "key": key}}}));
            private.insert(key, value.to_owned());
        };
        service.env.iter().for_each(|(variable, value)| hide(variable, value));
        let agent =
            |command| literal([self.agent, &AgentCommand::InPod(command).arguments()].concat());
        let mut container = json!({
            "name": name,
            "image": service.image,
            "imagePullPolicy": "IfNotPresent",
            "workingDir": service.workdir,
            "resources": self.resources(service.policy.memory),
            "securityContext": self.security(ContainerUser::of(service), service.is_read_only),
            "volumeMounts": self.mounts(service),
        });
        if !service.main.is_images_entrypoint() {
            container["command"] = json!(agent(PodCommand::Main { container: name.clone() }));
        } else if let MainProcess::Entrypoint { args: Some(args), .. } = &service.main {
            let args = args.iter().enumerate().map(|(index, word)| {
                if !self
                    .secrets
                    .iter()
                    .any(|(_, secret)| !secret.is_empty() && word.contains(secret))
                {
                    return literal([word.clone()]).concat();
                }
                hide(&format!("LAYERSIZE_ARGUMENT_{index}"), word);
                format!("$(LAYERSIZE_ARGUMENT_{index})")
            });
            container["args"] = Value::from_iter(args);
        }
        if service.role == Role::Sidecar {
            // The kubelet starts the next container once this passes.
            let exec = json!({"command": agent(PodCommand::MayProceed { container: name })});
            container["restartPolicy"] = json!("Always");
            container["startupProbe"] = json!({"exec": exec, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": self.deadline_seconds()});
        }
        container["env"] = json!(env);
        container
    }

    fn mounts(&self, service: &Service) -> Value {
        let declared = service.mounts.iter().map(|mount| {
            let (name, is_read_only) = (self.layout.volume(&mount.volume), matches!(mount.volume.kind, VolumeKind::Tree(_)));
            json!({"name": name, "mountPath": mount.path, "subPath": mount.sub_path, "readOnly": is_read_only})
        });
        let files = service.files.iter().enumerate().map(|(index, file)| {
            let (volume, name) = self.layout.file(service, index, file);
            json!({"name": volume, "mountPath": file.path, "subPath": name, "readOnly": true})
        });
        // The reader has its own way in, where nothing else is mounted on top.
        let watched = service.watched.iter().map(|dir| whole(&self.layout.volume(&dir.volume)));
        [whole(OUR_VOLUME)].into_iter().chain(watched).chain(declared).chain(files).collect()
    }

    fn resources(&self, memory: Option<Bytes>) -> Value {
        let KubernetesOptions { max_size, memory_request, .. } = *self.options;
        let list = |storage, memory: Option<Bytes>| {
            let sizes = [("ephemeral-storage", Some(storage)), ("memory", memory)].into_iter();
            BTreeMap::from_iter(
                sizes.filter_map(|(name, size)| Some((name, Quantity(size?).to_string()))),
            )
        };
        let request = [memory, memory_request].into_iter().flatten().min();
        json!({"requests": list(STORAGE_REQUEST.min(max_size), request), "limits": list(max_size, memory)})
    }

    fn security(&self, user: ContainerUser, is_read_only: bool) -> Value {
        let (uid, gid) = match user {
            ContainerUser::OfImage => (None, None),
            ContainerUser::Numbers(uid, gid) => (Some(uid), gid),
            ContainerUser::Named(_) => (Some(0), None),
        };
        let mut context =
            json!({"runAsUser": uid, "runAsGroup": gid, "readOnlyRootFilesystem": is_read_only});
        if self.is_restricted {
            context["runAsNonRoot"] = json!(true);
            context["allowPrivilegeEscalation"] = json!(false);
            context["capabilities"] = json!({"drop": ["ALL"]});
            context["seccompProfile"] = json!({"type": "RuntimeDefault"});
        }
        context
    }
}

fn whole(volume: &str) -> Value {
    json!({"name": volume, "mountPath": mount_point(volume)})
}

/// The kubelet expands `$(NAME)`, and reads `$$` as `$`.
fn literal(words: impl IntoIterator<Item = String>) -> Vec<String> {
    words.into_iter().map(|word| word.replace('$', "$$")).collect()
}
