//! Creates containers, volumes and networks.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use bollard::models::{
    ContainerCreateBody, EndpointSettings, HealthConfig, HostConfig, HostConfigLogConfig, Mount,
    MountType, MountVolumeOptions, NetworkCreateRequest, NetworkingConfig, VolumeCreateRequest,
};
use bollard::query_parameters::{CreateContainerOptions, InspectContainerOptions};
use units::Bytes;

use super::engine::ToRemove;
use super::error::EngineFault;
use super::{
    ContainerView, DockerContainer, Engine, EngineError, EngineVolume, Image, MountSource, Mounted,
    Result,
};

/// With this option, Docker gives its own host no address on the network. Without it, a container
/// could reach whatever listens on that host.
const NO_ADDRESS_FOR_THE_HOST: &str = "com.docker.network.bridge.inhibit_ipv4";

pub struct ContainerSpec<'a> {
    /// The service that the container is removed with.
    pub service: &'a str,
    pub image: &'a Image,
    /// The entrypoint to run, or `None` to keep the image's own.
    pub entrypoint: Option<Vec<String>>,
    pub args: Option<Vec<String>>,
    pub env: &'a [(String, String)],
    pub mounts: Vec<Mounted>,
    pub network: Network<'a>,
    pub purpose: ContainerPurpose<'a>,
}

#[derive(Clone, Copy)]
pub enum Network<'a> {
    /// The container has no network, and no /etc/hosts either. Only containers of our own get this.
    None,
    Own(&'a OwnNetwork),
    /// The container shares this other container's network namespace, loopback included.
    Of(&'a DockerContainer),
}

/// The settings of a container that has a network namespace of its own.
pub struct OwnNetwork {
    /// The Docker network that the container joins, if any.
    pub name: Option<String>,
    pub host_name: Option<String>,
    /// The names under which others on that network find the container.
    pub aliases: Vec<String>,
    /// Further entries for the container's /etc/hosts.
    pub hosts: Vec<(String, IpAddr)>,
    /// Whether the engine must be kept from passing on names that it cannot look up itself. Docker
    /// before 26 would do so even from a network with no way out.
    pub blocks_other_names: bool,
}

pub enum ContainerPurpose<'a> {
    Measured {
        user: Option<String>,
        groups: Vec<u32>,
        workdir: Option<String>,
        memory: Option<Bytes>,
        is_read_only: bool,
        runtime: Option<String>,
        keep: bool,
        /// Whether the engine's init runs as process 1. An idle command needs that, since it reaps
        /// no orphans. A real entrypoint is process 1 itself, as in a pod.
        has_init: bool,
    },
    /// A helper has a read-only root, and only the capability to read any file.
    Helper { pids: Pids<'a> },
    /// A container that keeps a pod's namespaces and in-memory volumes alive while the pod's other
    /// containers come and go.
    Keeper,
    /// A container that is never started. It is a way to put files in volumes that others mount
    /// read-only.
    Unstarted,
}

/// The processes that a helper sees.
#[derive(Clone, Copy)]
pub enum Pids<'a> {
    Own,
    Of(&'a ContainerView),
    OfTheHost,
}

pub fn env_strings(env: &[(String, String)]) -> Vec<String> {
    env.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

impl Engine {
    pub async fn create(&self, spec: ContainerSpec<'_>) -> Result<DockerContainer> {
        let keep = matches!(spec.purpose, ContainerPurpose::Measured { keep: true, .. });
        let goes_first = matches!(spec.purpose, ContainerPurpose::Helper { .. })
            && spec.mounts.iter().any(|mounted| matches!(mounted.source, MountSource::Volume(_)));
        let is_foreign = spec.image.platform != self.facts.platform;
        let options = CreateContainerOptions {
            name: Some(self.container_name(&spec)),
            platform: if is_foreign { spec.image.platform.to_string() } else { String::new() },
        };
        let engine = self.clone();
        let service = spec.service.to_owned();
        let body = self.body(spec, keep);
        self.claim
            .shielded(async move {
                let create = || engine.create_or_find(options.clone(), body.clone());
                let id = engine.call("create a container", create).await?;
                if !keep {
                    let entry = ToRemove {
                        service,
                        id: id.clone(),
                        goes_first,
                        removed: Default::default(),
                    };
                    engine.containers_to_remove().push(entry.into());
                }
                Ok(DockerContainer { engine, id, pause_lock: Default::default() })
            })
            .await
    }

    /// Creates a container and returns its id. The name is unique, so a conflict means that an
    /// earlier try worked and its reply was lost; that container's id is then returned.
    async fn create_or_find(
        &self,
        options: CreateContainerOptions,
        body: ContainerCreateBody,
    ) -> std::result::Result<String, EngineFault> {
        let name = options.name.clone().unwrap_or_default();
        match self.docker.create_container(Some(options), body).await.map_err(EngineFault::from) {
            // Podman reports a name conflict with status 500, so the message is checked too.
            Err(EngineFault::Status { status, message })
                if status == 409 || message.contains("is already in use") =>
            {
                let existing =
                    self.docker.inspect_container(&name, None::<InspectContainerOptions>).await;
                existing.ok().and_then(|found| found.id).ok_or(EngineFault::Lacking("no id yet"))
            }
            other => other.map(|created| created.id),
        }
    }

    fn container_name(&self, spec: &ContainerSpec) -> String {
        let service = spec.service.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let purpose =
            if matches!(spec.purpose, ContainerPurpose::Measured { .. }) { "" } else { "-helper" };
        format!(
            "layersize-{}-{service:.40}{purpose}-{:06x}",
            self.claim.id,
            fastrand::u32(..1 << 24)
        )
    }

    fn body(&self, spec: ContainerSpec, keep: bool) -> ContainerCreateBody {
        let labels = self.claim.labels(keep);
        let mut host = HostConfig {
            mounts: Some(spec.mounts.iter().map(|mounted| mount(mounted, &labels)).collect()),
            // We count the output as it goes by; Docker need not fill its disk with it.
            log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
            ..Default::default()
        };
        let mut body = ContainerCreateBody {
            // The image is named by its id, since the tag could move while we run.
            image: Some(spec.image.id.clone()),
            entrypoint: spec.entrypoint,
            cmd: spec.args,
            env: Some(env_strings(spec.env)),
            labels: Some(labels),
            // Without a timeout of 0, Podman gives a container ten seconds to stop, even when it is
            // removed by force.
            stop_timeout: Some(0),
            // The image's HEALTHCHECK is turned off, since Kubernetes runs none and it may write to
            // the layer.
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".to_owned()]),
                ..Default::default()
            }),
            ..Default::default()
        };
        set_network(spec.network, &mut body, &mut host);
        match spec.purpose {
            ContainerPurpose::Measured {
                user,
                groups,
                workdir,
                memory,
                is_read_only,
                runtime,
                has_init,
                ..
            } => {
                body.user = user;
                host.group_add = Some(groups.iter().map(u32::to_string).collect());
                body.working_dir = workdir;
                host.init = Some(has_init);
                host.runtime = runtime;
                host.readonly_rootfs = Some(is_read_only);
                host.memory = memory.and_then(|limit| limit.0.try_into().ok());
                // A limit on memory plus swap that equals the memory limit allows no swap, as in a
                // pod.
                host.memory_swap = host.memory;
                if let Network::Of(namespace_owner) = spec.network {
                    host.ipc_mode = Some(format!("container:{}", namespace_owner.id));
                }
            }
            ContainerPurpose::Helper { pids } => {
                confine(&mut body, &mut host);
                // With these settings the container's stdin closes when we exit, even by SIGKILL,
                // and the agent in it then ends.
                body.open_stdin = Some(true);
                body.stdin_once = Some(true);
                host.cap_add = Some(vec!["DAC_READ_SEARCH".to_owned()]);
                host.pid_mode = match pids {
                    Pids::Own => None,
                    Pids::Of(container) => Some(format!("container:{}", container.id)),
                    Pids::OfTheHost => Some("host".to_owned()),
                };
            }
            ContainerPurpose::Keeper => {
                confine(&mut body, &mut host);
                host.ipc_mode = Some("shareable".to_owned());
            }
            ContainerPurpose::Unstarted => {}
        }
        ContainerCreateBody { host_config: Some(host), ..body }
    }
}

fn confine(body: &mut ContainerCreateBody, host: &mut HostConfig) {
    body.user = Some("0:0".to_owned());
    body.working_dir = Some("/".to_owned());
    host.readonly_rootfs = Some(true);
    host.cap_drop = Some(vec!["ALL".to_owned()]);
    host.security_opt = Some(["no-new-privileges", "label=disable"].map(String::from).into());
}

fn set_network(network: Network, body: &mut ContainerCreateBody, host: &mut HostConfig) {
    match network {
        Network::None => {
            host.network_mode = Some("none".to_owned());
            // The namespace stays empty either way. This skips Docker's hook that sets one up,
            // which takes over half of a container's start.
            body.network_disabled = Some(true);
        }
        Network::Of(other) => host.network_mode = Some(format!("container:{}", other.id)),
        Network::Own(own) => set_own_network(own, body, host),
    }
}

fn set_own_network(own: &OwnNetwork, body: &mut ContainerCreateBody, host: &mut HostConfig) {
    let name = own.name.as_deref().unwrap_or("none");
    host.network_mode = Some(name.to_owned());
    // Another container's network comes with its own hosts, and both it and the host's network come
    // with a host name.
    if name.starts_with("container:") {
        return;
    }
    let entries = own.hosts.iter().map(|(name, address)| format!("{name}:{address}"));
    host.extra_hosts = Some(entries.collect());
    if name == "host" {
        return;
    }
    body.hostname = own.host_name.clone();
    if own.blocks_other_names {
        // No DNS server listens on localhost, so a lookup of an outside name fails at once.
        host.dns = Some(vec![Ipv4Addr::LOCALHOST.to_string()]);
    }
    // Docker's built-in networks do not look names up, so only another network gets aliases.
    if !matches!(name, "none" | "default" | "bridge") && !own.aliases.is_empty() {
        let aliases = Some(own.aliases.clone());
        let endpoint = (name.to_owned(), EndpointSettings { aliases, ..Default::default() });
        body.networking_config =
            Some(NetworkingConfig { endpoints_config: Some([endpoint].into()) });
    }
}

fn mount(mounted: &Mounted, labels: &HashMap<String, String>) -> Mount {
    let volume = Some(MountVolumeOptions {
        // A volume starts empty, and not with what the image has at its path.
        no_copy: Some(true),
        // A named volume needs the labels too: if an interrupt has just removed it, the engine
        // makes it anew.
        labels: Some(labels.clone()),
        ..Default::default()
    });
    let (typ, source, volume_options) = match &mounted.source {
        MountSource::Scratch => (MountType::VOLUME, None, volume),
        MountSource::Volume(name) => (MountType::VOLUME, Some(name.clone()), volume),
        MountSource::Host(path) => (MountType::BIND, Some(path.clone()), None),
    };
    let target = Some(mounted.path.clone());
    let read_only = Some(mounted.is_read_only);
    Mount { typ: Some(typ), source, target, read_only, volume_options, ..Default::default() }
}

impl Engine {
    /// Creates a volume. One that is in memory holds its files only while a container that mounts
    /// it is running. The caller gives it to `group` when it fills it, if there is one.
    pub async fn create_volume(
        &self,
        is_in_memory: bool,
        group: Option<u32>,
        keep: bool,
    ) -> Result<EngineVolume> {
        let mut options = HashMap::new();
        let mut mount_options = Vec::new();
        if is_in_memory {
            options.extend(["type", "device"].map(|key| (key.to_owned(), "tmpfs".to_owned())));
            mount_options.push("mode=1777".to_owned());
        }
        // Podman gives an empty volume back to root, unless it was made with an owner.
        if let Some(group) = group
            && self.facts.is_podman
        {
            mount_options.push(format!("gid={group}"));
        }
        if !mount_options.is_empty() {
            options.insert("o".to_owned(), mount_options.join(","));
        }
        let request = VolumeCreateRequest {
            name: Some(format!("layersize-{}-{:08x}", self.claim.id, fastrand::u32(..))),
            driver_opts: Some(options),
            labels: Some(self.claim.labels(keep)),
            ..Default::default()
        };
        let engine = self.clone();
        let create = async move {
            engine.call("create a volume", || engine.docker.create_volume(request.clone())).await
        };
        let volume = self.claim.shielded(create).await?;
        Ok(EngineVolume { name: volume.name, on_host: volume.mountpoint })
    }
}

impl Engine {
    /// Creates a network with no route to any other, and returns its name.
    pub async fn create_private_network(&self, keep: bool) -> Result<String> {
        let name = format!("layersize-{}", self.claim.id);
        let mut request = NetworkCreateRequest {
            name: name.clone(),
            internal: Some(true),
            labels: Some(self.claim.labels(keep)),
            ..Default::default()
        };
        // Podman refuses options that it does not know.
        if !self.facts.is_podman {
            request.options =
                Some([(NO_ADDRESS_FOR_THE_HOST.to_owned(), "true".to_owned())].into());
        }
        let engine = self.clone();
        let create = async move {
            engine.call("create a network", || engine.docker.create_network(request.clone())).await
        };
        match self.claim.shielded(create).await {
            // The name is unique, so an earlier try worked and its reply was lost.
            Ok(_)
            | Err(EngineError::Call { fault: EngineFault::Status { status: 409, .. }, .. }) => {
                Ok(name)
            }
            Err(error) => Err(error),
        }
    }
}
