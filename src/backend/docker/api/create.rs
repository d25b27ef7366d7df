//! Creates the two kinds of container: the measured one, and a helper.

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType,
    MountVolumeOptions,
};
use bollard::query_parameters::{CreateContainerOptions, InspectContainerOptions};

use super::error::Fault;
use super::{Container, Engine, Image, Mounted, Result};
use crate::units::Bytes;

pub struct ContainerSpec<'a> {
    /// The service that the container is removed with.
    pub service: &'a str,
    pub image: &'a Image,
    /// `None` keeps the image's own.
    pub entrypoint: Option<Vec<String>>,
    pub args: Option<Vec<String>>,
    pub env: &'a [(String, String)],
    /// Where to mount new, empty volumes, which go with the container.
    pub scratch: Vec<String>,
    pub role: Role<'a>,
}

pub enum Role<'a> {
    Measured {
        user: Option<String>,
        workdir: Option<String>,
        memory: Option<Bytes>,
        network: Option<String>,
        runtime: Option<String>,
        keep: bool,
        /// An idle command reaps no orphans. An entrypoint is process 1 itself, as in a pod.
        has_init: bool,
    },
    /// No network, a read-only root, and only the capability to read any file.
    Helper { read_only: &'a [Mounted], pids_of: Option<&'a Container> },
}

pub fn env_strings(env: &[(String, String)]) -> Vec<String> {
    env.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

impl Engine {
    pub async fn create(&self, spec: ContainerSpec<'_>) -> Result<Container> {
        let keep = matches!(spec.role, Role::Measured { keep: true, .. });
        let is_foreign = spec.image.platform != self.facts.platform;
        let options = CreateContainerOptions {
            name: Some(self.container_name(&spec)),
            platform: if is_foreign { spec.image.platform.to_string() } else { String::new() },
        };
        let (engine, service, body) =
            (self.clone(), spec.service.to_owned(), self.body(spec, keep));
        self.shielded(async move {
            let create = || engine.create_or_find(options.clone(), body.clone());
            let id = engine.call("create a container", create).await?;
            if !keep {
                engine.containers_to_remove().push((service, id.clone()));
            }
            Ok(Container { engine, id })
        })
        .await
    }

    /// The name is unique, so a conflict means that an earlier try worked and its reply was lost.
    async fn create_or_find(
        &self,
        options: CreateContainerOptions,
        body: ContainerCreateBody,
    ) -> std::result::Result<String, Fault> {
        let name = options.name.clone().unwrap_or_default();
        match self.docker.create_container(Some(options), body).await.map_err(Fault::from) {
            Err(Fault::Status { status: 409, .. }) => {
                let existing =
                    self.docker.inspect_container(&name, None::<InspectContainerOptions>).await;
                existing.ok().and_then(|found| found.id).ok_or(Fault::Lacking("no id yet"))
            }
            other => other.map(|created| created.id),
        }
    }

    fn container_name(&self, spec: &ContainerSpec) -> String {
        let service = spec.service.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let role = if matches!(spec.role, Role::Helper { .. }) { "-helper" } else { "" };
        format!("layersize-{}-{service:.40}{role}-{:06x}", self.claim.id, fastrand::u32(..1 << 24))
    }

    fn body(&self, spec: ContainerSpec, keep: bool) -> ContainerCreateBody {
        let labels = self.labels(keep);
        let scratch = spec.scratch.iter().map(|path| Mount {
            typ: Some(MountType::VOLUME),
            target: Some(path.clone()),
            volume_options: Some(MountVolumeOptions {
                no_copy: Some(true),
                labels: Some(labels.clone()),
                ..Default::default()
            }),
            ..Default::default()
        });
        let mut mounts: Vec<Mount> = scratch.collect();
        let mut host = HostConfig {
            network_mode: Some("none".to_owned()),
            // We count the output as it goes by; Docker need not fill its disk with it.
            log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
            ..Default::default()
        };
        let mut body = ContainerCreateBody {
            // By id: the tag could move while we run.
            image: Some(spec.image.id.clone()),
            entrypoint: spec.entrypoint,
            cmd: spec.args,
            env: Some(env_strings(spec.env)),
            labels: Some(labels),
            // Kubernetes runs no HEALTHCHECK, and one may write.
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".to_owned()]),
                ..Default::default()
            }),
            ..Default::default()
        };
        match spec.role {
            Role::Measured { user, workdir, memory, network, runtime, has_init, .. } => {
                (body.user, body.working_dir) = (user, workdir);
                host.init = Some(has_init);
                host.runtime = runtime;
                host.network_mode = network.or(host.network_mode);
                host.memory = memory.and_then(|limit| limit.0.try_into().ok());
                // A pod has no swap.
                host.memory_swap = host.memory;
            }
            Role::Helper { read_only, pids_of } => {
                (body.user, body.working_dir) = (Some("0:0".to_owned()), Some("/".to_owned()));
                // Its input closes when we go, even by SIGKILL, and then it ends.
                (body.open_stdin, body.stdin_once) = (Some(true), Some(true));
                host.readonly_rootfs = Some(true);
                host.cap_drop = Some(vec!["ALL".to_owned()]);
                host.cap_add = Some(vec!["DAC_READ_SEARCH".to_owned()]);
                host.security_opt =
                    Some(["no-new-privileges", "label=disable"].map(String::from).into());
                host.pid_mode = pids_of.map(|container| format!("container:{}", container.id));
                mounts.extend(read_only.iter().map(|mounted| Mount {
                    typ: Some(MountType::BIND),
                    source: Some(mounted.source.clone()),
                    target: Some(mounted.path.clone()),
                    read_only: Some(true),
                    ..Default::default()
                }));
            }
        }
        ContainerCreateBody {
            host_config: Some(HostConfig { mounts: Some(mounts), ..host }),
            ..body
        }
    }
}
