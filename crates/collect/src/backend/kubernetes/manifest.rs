//! Writes the objects that one pod needs, with its resources and its deadline.

use std::collections::BTreeMap;
use std::time::Duration;

use agent::{AgentCommand, HOME, SignalFile};
use k8s_openapi::api::core::v1 as api;
use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::api::resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use model::record::Role;
use units::{Bytes, Quantity, Span};
use workload::{
    Action, Group, LONGEST_WAIT_FOR_QUIET, MainProcess, Pod, Service, Step, Tail, VolumeKind,
};

use super::layout::{
    ContainerUser, FILES_VOLUME, HOSTS_FILE, Layout, OUR_VOLUME, SETUP_CONTAINER, mount_point,
};
use super::options::KubernetesOptions;
use crate::backend::Bundle;

/// These ask autoscalers not to move the pod in mid-run, and meshes not to add a proxy to it.
const OPT_OUT_ANNOTATIONS: [(&str, &str); 4] = [
    ("karpenter.sh/do-not-disrupt", "true"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ("linkerd.io/inject", "disabled"),
    ("consul.hashicorp.com/connect-inject", "false"),
];
const OPT_OUT_LABELS: [(&str, &str); 3] = [
    ("sidecar.istio.io/inject", "false"),
    ("istio.io/dataplane-mode", "none"),
    ("kuma.io/sidecar-injection", "disabled"),
];
/// This script waits until the file `$0` exists.
const WAIT_FOR_FILE: &str = r#"until [ -e "$0" ]; do sleep 0.1 || sleep 1 || exit; done"#;

/// By default each container requests only this much storage, so that a measurement takes no room
/// from others.
const STORAGE_REQUEST: Bytes = Bytes::mib(16);
/// The memory limit of the setup container in a pod that states none.
const DEFAULT_SETUP_MEMORY: Bytes = Bytes::mib(256);
/// The memory that the setup container needs besides the room for the agent's files.
const SETUP_WORKING_MEMORY: Bytes = Bytes::mib(32);

/// The deadline leaves this much time for our own work around the steps.
const SPARE_TIME: Duration = Duration::from_secs(900);
/// The kubelet waits at most this long before it starts a container again.
pub const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
/// The deadline allows for this many restarts of a server that ends before the others are ready.
const EARLY_RESTARTS: u32 = 10;

pub struct Manifest<'a> {
    pub layout: &'a Layout<'a>,
    pub options: &'a KubernetesOptions,
    /// The agent, for each architecture of node that may be used.
    pub agents: &'a [Bundle],
    /// The names and values of the workload's secret variables.
    pub secrets: &'a [(String, String)],
    pub deadline_seconds: i32,
    /// Whether to meet the `restricted` Pod Security Standard, which rules out root and sudo.
    pub is_restricted: bool,
    /// Whether `--cpu` is a limit as well as a request.
    pub limits_cpu: bool,
}

/// The values that must stay out of the pod's spec, by their keys in the pod's Secret.
pub type SecretData = BTreeMap<String, String>;

/// Writes a Secret that the pod of the same name owns, so that it goes when the pod does.
pub fn secret(mut metadata: ObjectMeta, pod_uid: &str, data: SecretData) -> api::Secret {
    metadata.owner_references = Some(vec![OwnerReference {
        api_version: "v1".to_owned(),
        kind: "Pod".to_owned(),
        name: metadata.name.clone().unwrap_or_default(),
        uid: pod_uid.to_owned(),
        ..Default::default()
    }]);
    api::Secret { metadata, immutable: Some(true), string_data: Some(data), ..Default::default() }
}

impl Manifest<'_> {
    /// Returns the pod, and what its Secret must hold.
    pub fn pod(&self, metadata: ObjectMeta) -> (api::Pod, SecretData) {
        let Self { layout, options, .. } = self;
        let mut secret_data = SecretData::new();
        let mut init_containers = vec![self.setup_container()];
        let mut containers = Vec::new();
        for service in &layout.pod.services {
            let list = if service.role.is_main() { &mut containers } else { &mut init_containers };
            list.push(self.container(service, &mut secret_data));
        }
        let pull_secrets = options
            .pull_secrets
            .iter()
            .map(|name| api::LocalObjectReference { name: name.clone() });
        let may_restart = layout.pod.services.iter().any(|service| layout.pod.may_restart(service));
        let host_aliases = layout.pod.host_aliases().into_iter().map(|(name, address)| {
            api::HostAlias { ip: address.to_string(), hostnames: Some(vec![name.to_lowercase()]) }
        });
        let spec = api::PodSpec {
            restart_policy: Some(if may_restart { "Always" } else { "Never" }.to_owned()),
            active_deadline_seconds: Some(self.deadline_seconds.into()),
            termination_grace_period_seconds: Some(1),
            automount_service_account_token: Some(false),
            enable_service_links: Some(false),
            hostname: layout.host_name(),
            host_aliases: Some(host_aliases.collect()),
            security_context: Some(api::PodSecurityContext {
                fs_group: layout.pod.fs_group().map(i64::from),
                supplemental_groups: Some(layout.pod.groups().into_iter().map(i64::from).collect()),
                ..Default::default()
            }),
            runtime_class_name: layout.pod.runtime_class().map(String::from),
            node_selector: Some(self.node_selector()),
            tolerations: Some(options.tolerations.iter().map(|one| one.0.clone()).collect()),
            image_pull_secrets: Some(pull_secrets.collect()),
            init_containers: Some(init_containers),
            containers,
            volumes: Some(self.volumes()),
            ..Default::default()
        };
        (
            api::Pod { metadata: with_opt_outs(metadata), spec: Some(spec), status: None },
            secret_data,
        )
    }

    fn node_selector(&self) -> BTreeMap<String, String> {
        let mut selector = BTreeMap::from([("kubernetes.io/os".to_owned(), "linux".to_owned())]);
        if let [only] = self.agents {
            selector.insert("kubernetes.io/arch".to_owned(), only.platform.architecture.clone());
        }
        selector.extend(self.options.node_selector.iter().cloned());
        selector
    }

    fn volumes(&self) -> Vec<api::Volume> {
        let mut volumes = Vec::new();
        for volume in self.layout.pod.volumes() {
            volumes.push(empty_dir(&self.layout.volume(volume), volume.kind == VolumeKind::Memory));
        }
        volumes.extend([empty_dir(OUR_VOLUME, true), empty_dir(FILES_VOLUME, false)]);
        volumes
    }

    /// Writes the setup container, which waits while we copy our executable and the workload's
    /// files into their volumes.
    fn setup_container(&self) -> api::Container {
        let pod = self.layout.pod;
        let user = if self.is_restricted {
            let mut users = pod.services.iter().map(|service| ContainerUser::of(service));
            let numbered = users.find(|user| matches!(user, ContainerUser::Numbers { .. }));
            numbered.unwrap_or(ContainerUser::OfImage)
        } else {
            ContainerUser::Numbers { uid: 0, gid: None }
        };
        let mut mounts = Vec::new();
        for volume in pod.volumes() {
            if matches!(volume.kind, VolumeKind::Tree(_)) {
                mounts.push(mount_for_the_agent(&self.layout.volume(volume)));
            }
        }
        mounts.extend([OUR_VOLUME, FILES_VOLUME].map(mount_for_the_agent));
        let until = SignalFile::Proceed.path(SETUP_CONTAINER).display().to_string();
        api::Container {
            name: SETUP_CONTAINER.to_owned(),
            image: Some(
                self.options.helper_image.as_ref().unwrap_or(&pod.services[0].image).clone(),
            ),
            image_pull_policy: Some("IfNotPresent".to_owned()),
            command: Some(["sh", "-c", WAIT_FOR_FILE, &until].map(escape).into()),
            working_dir: Some("/".to_owned()),
            resources: Some(self.resources(Some(setup_memory(pod, self.options, &self.agents[0])))),
            security_context: Some(self.security_context(user, true)),
            volume_mounts: Some(mounts),
            ..Default::default()
        }
    }

    fn container(&self, service: &Service, secret_data: &mut SecretData) -> api::Container {
        let name = self.layout.container(service);
        let user = ContainerUser::of(service);
        let mut container = api::Container {
            name: name.clone(),
            image: Some(service.image.clone()),
            image_pull_policy: Some("IfNotPresent".to_owned()),
            working_dir: service.workdir.clone(),
            resources: Some(self.resources(service.policy.memory)),
            security_context: Some(self.security_context(user, service.is_read_only)),
            volume_mounts: Some(self.mounts(service)),
            ..Default::default()
        };
        let mut variables = service.env.clone();
        if !service.main.uses_image_entrypoint() {
            container.command =
                Some(self.agent_argv(&AgentCommand::Main { container: name.clone() }));
        } else if let MainProcess::Entrypoint { args: Some(args), .. } = &service.main {
            container.args = Some(self.without_secrets(args, &mut variables));
        }
        let from_secret = |(name, value)| self.variable_from_secret(name, value, secret_data);
        container.env = Some(variables.into_iter().map(from_secret).collect());
        if service.role == Role::Sidecar {
            // The kubelet starts the next container once this probe passes.
            let command = Some(self.agent_argv(&AgentCommand::MayProceed { container: name }));
            container.restart_policy = Some("Always".to_owned());
            container.startup_probe = Some(api::Probe {
                exec: Some(api::ExecAction { command }),
                period_seconds: Some(1),
                timeout_seconds: Some(10),
                failure_threshold: Some(self.deadline_seconds),
                ..Default::default()
            });
        }
        container
    }

    fn agent_argv(&self, command: &AgentCommand) -> Vec<String> {
        self.agents[0]
            .argv(HOME)
            .iter()
            .chain(&command.arguments())
            .map(|word| escape(word))
            .collect()
    }

    /// Moves each argument that holds a secret into a new variable, which the kubelet then expands.
    fn without_secrets(
        &self,
        args: &[String],
        variables: &mut Vec<(String, String)>,
    ) -> Vec<String> {
        let mut secrets = self.secrets.iter().map(|(_, value)| value).collect::<Vec<_>>();
        secrets.retain(|secret| !secret.is_empty());
        let mut words = Vec::new();
        for (index, word) in args.iter().enumerate() {
            if secrets.iter().any(|secret| word.contains(*secret)) {
                let variable = format!("LAYERSIZE_ARGUMENT_{index}");
                words.push(format!("$({variable})"));
                variables.push((variable, word.clone()));
            } else {
                words.push(escape(word));
            }
        }
        words
    }

    fn variable_from_secret(
        &self,
        name: String,
        value: String,
        data: &mut SecretData,
    ) -> api::EnvVar {
        let key = data.len().to_string();
        data.insert(key.clone(), value);
        let selector =
            api::SecretKeySelector { name: self.layout.name.clone(), key, optional: None };
        let source = api::EnvVarSource { secret_key_ref: Some(selector), ..Default::default() };
        api::EnvVar { name, value: None, value_from: Some(source) }
    }

    fn mounts(&self, service: &Service) -> Vec<api::VolumeMount> {
        let mut mounts = vec![mount_for_the_agent(OUR_VOLUME)];
        // Each emptyDir is mounted a second time for measuring, at a path where nothing is mounted
        // on top of it.
        for directory in &service.watched {
            mounts.push(mount_for_the_agent(&self.layout.volume(&directory.volume)));
        }
        for mount in &service.mounts {
            mounts.push(api::VolumeMount {
                name: self.layout.volume(&mount.volume),
                mount_path: mount.path.clone(),
                sub_path: mount.sub_path.clone(),
                read_only: Some(matches!(mount.volume.kind, VolumeKind::Tree(_))),
                ..Default::default()
            });
        }
        for (index, file) in service.files.iter().enumerate() {
            let (volume, name) = self.layout.file(service, index, file);
            mounts.push(api::VolumeMount {
                name: volume.to_owned(),
                mount_path: file.path.clone(),
                sub_path: Some(name),
                read_only: Some(true),
                ..Default::default()
            });
        }
        let has_own_hosts = mounts.iter().any(|mount| mount.mount_path == "/etc/hosts");
        if self.layout.pod.is_together && !has_own_hosts {
            mounts.push(api::VolumeMount {
                name: OUR_VOLUME.to_owned(),
                mount_path: "/etc/hosts".to_owned(),
                sub_path: Some(HOSTS_FILE.to_owned()),
                ..Default::default()
            });
        }
        mounts
    }

    fn resources(&self, memory_limit: Option<Bytes>) -> api::ResourceRequirements {
        requirements(self.options, memory_limit, self.limits_cpu)
    }

    fn security_context(&self, user: ContainerUser, is_read_only: bool) -> api::SecurityContext {
        let mut context = api::SecurityContext {
            read_only_root_filesystem: Some(is_read_only),
            ..Default::default()
        };
        match user {
            ContainerUser::OfImage => {}
            ContainerUser::Named(_) => context.run_as_user = Some(0),
            ContainerUser::Numbers { uid, gid } => {
                context.run_as_user = Some(uid.into());
                context.run_as_group = gid.map(i64::from);
            }
        }
        if self.is_restricted {
            context.run_as_non_root = Some(true);
            context.allow_privilege_escalation = Some(false);
            context.capabilities =
                Some(api::Capabilities { add: None, drop: Some(vec!["ALL".to_owned()]) });
            context.seccomp_profile =
                Some(api::SeccompProfile { type_: "RuntimeDefault".into(), ..Default::default() });
        }
        context
    }
}

/// Adds each label and annotation that opts out, unless the user has given it another value.
pub fn with_opt_outs(mut metadata: ObjectMeta) -> ObjectMeta {
    for (entries, opt_outs) in [
        (&mut metadata.labels, &OPT_OUT_LABELS[..]),
        (&mut metadata.annotations, &OPT_OUT_ANNOTATIONS[..]),
    ] {
        for (key, value) in opt_outs {
            entries.get_or_insert_default().entry((*key).to_owned()).or_insert((*value).to_owned());
        }
    }
    metadata
}

fn empty_dir(name: &str, is_in_memory: bool) -> api::Volume {
    let medium = is_in_memory.then(|| "Memory".to_owned());
    let source = api::EmptyDirVolumeSource { medium, ..Default::default() };
    api::Volume { name: name.to_owned(), empty_dir: Some(source), ..Default::default() }
}

fn mount_for_the_agent(volume: &str) -> api::VolumeMount {
    let mount_path = mount_point(volume);
    api::VolumeMount { name: volume.to_owned(), mount_path, ..Default::default() }
}

/// Keeps the kubelet from expanding `$(NAME)` in a word of a command. It reads `$$` as `$`.
fn escape(word: &str) -> String {
    word.replace('$', "$$")
}

/// `limits_cpu` says whether `--cpu` is a limit too, as some admission rules demand.
pub fn requirements(
    options: &KubernetesOptions,
    memory_limit: Option<Bytes>,
    limits_cpu: bool,
) -> ResourceRequirements {
    let storage_request = options.storage_request.unwrap_or(STORAGE_REQUEST).min(options.max_size);
    let memory_request = [memory_limit, options.memory_request].into_iter().flatten().min();
    let mut requests = resource_list(storage_request, memory_request);
    let mut limits = resource_list(options.max_size, memory_limit);
    if let Some(cpu) = &options.cpu {
        requests.insert("cpu".to_owned(), resource::Quantity(cpu.0.clone()));
        if limits_cpu {
            limits.insert("cpu".to_owned(), resource::Quantity(cpu.0.clone()));
        }
    }
    ResourceRequirements { requests: Some(requests), limits: Some(limits), claims: None }
}

/// Returns the memory limit of the setup container. It follows the workload's own, so that a
/// LimitRange which admits those admits it too. The agent is copied into a volume in memory, so it
/// is never too small for that.
fn setup_memory(pod: &Pod, options: &KubernetesOptions, agent: &Bundle) -> Bytes {
    let stated = pod.services.iter().filter_map(|service| service.policy.memory).max();
    let files =
        agent.files.iter().map(|(_, file)| Bytes(file.length.next_multiple_of(Bytes::MIB.0)));
    let least = Bytes::saturating_total(files.chain([SETUP_WORKING_MEMORY]));
    stated
        .unwrap_or(DEFAULT_SETUP_MEMORY.max(options.memory_request.unwrap_or_default()))
        .max(least)
}

fn resource_list(storage: Bytes, memory: Option<Bytes>) -> BTreeMap<String, resource::Quantity> {
    let quantity = |size| resource::Quantity(Quantity(size).to_string());
    let mut list = BTreeMap::from([("ephemeral-storage".to_owned(), quantity(storage))]);
    list.extend(memory.map(|size| ("memory".to_owned(), quantity(size))));
    list
}

/// Returns the `activeDeadlineSeconds` for the pods in `group`. They share one deadline, since all
/// of them run until the last step of any. It is longer than the measurement can take, so it ends a
/// pod only if layersize was killed.
pub fn deadline_seconds(group: &Group, pod_timeout: Span) -> i32 {
    let mut total = SPARE_TIME;
    for pod in &group.pods {
        total += pod_timeout.duration();
        for service in &pod.services {
            total += longest_life(pod, service, pod_timeout.duration());
        }
    }
    total.as_secs().try_into().unwrap_or(i32::MAX)
}

fn longest_life(pod: &Pod, service: &Service, time_to_open: Duration) -> Duration {
    let first_life = time_to_open + service.all_steps().map(longest_time).sum::<Duration>();
    let after_restart = service.start_up.iter().chain(service.steps.first()).map(longest_time);
    let later_life = LONGEST_BACK_OFF + LONGEST_WAIT_FOR_QUIET.duration() + after_restart.sum();
    let in_tails: u32 = service.tails.iter().filter_map(Tail::restarts).sum();
    let early =
        if pod.serves_others() { LONGEST_BACK_OFF * EARLY_RESTARTS } else { Duration::ZERO };
    first_life + later_life * in_tails + early
}

fn longest_time(step: &Step) -> Duration {
    if let Action::Wait(time) = step.action { time.duration() } else { step.timeout.duration() }
}
