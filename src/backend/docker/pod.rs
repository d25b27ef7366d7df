//! A pod made of containers: volumes that they share, and a holder whose namespaces they join.

use super::api::{Container, ContainerSpec, Mounted, Network, Role};
use super::helper::{BUNDLE, Program};
use super::host::Host;
use super::sandbox::DockerSandbox;
use super::start::StartOrder;
use super::volumes::Volumes;
use crate::agent::AgentCommand;
use crate::backend::{PodSandbox, Sandbox};
use crate::record::Failure;
use crate::workload::{MainProcess, Pod, Service};

const STAY: &str = "while sleep 3600; do :; done";

pub struct DockerPod<'a> {
    host: &'a Host<'a>,
    pod: &'a Pod<'a>,
    volumes: Volumes,
    /// A lone container with nothing in memory needs none.
    holder: Option<Container>,
}

impl<'a> DockerPod<'a> {
    pub async fn open(host: &'a Host<'a>, pod: &'a Pod<'a>) -> Result<Self, Failure> {
        let volumes = Volumes::create(host.engine, pod, host.options.keep).await?;
        let mut opened = Self { host, pod, volumes, holder: None };
        if pod.is_shared() || !opened.volumes.in_memory().is_empty() {
            opened.holder = Some(opened.start_holder().await?);
        }
        Ok(opened)
    }

    /// What the holder is removed with. It must outlast every service.
    fn holder_owner(&self) -> String {
        format!("pod {}", self.pod.name)
    }

    fn network(&self) -> Network<'_> {
        let own = Network::Own { name: self.pod.network(), host_name: self.pod.host_name() };
        self.holder.as_ref().map_or(own, Network::Of)
    }

    async fn start_holder(&self) -> Result<Container, Failure> {
        let (owner, image) = (self.holder_owner(), &self.host.images[&self.pod.services[0].image]);
        let helpers = self.host.helpers.of(&owner, image);
        let mut launch = helpers.launch(match helpers.shared.agent() {
            Ok(_) => Program::Agent(AgentCommand::Stay),
            Err(_) => Program::Shell(STAY, Vec::new()),
        });
        (launch.mounts, launch.network) = (self.volumes.in_memory(), self.network());
        let holder = launch.create(Role::Holder).await?;
        holder.start().await?;
        Ok(holder)
    }
}

impl PodSandbox for DockerPod<'_> {
    async fn open<'a>(&'a self, service: &'a Service) -> Result<impl Sandbox + 'a, Failure> {
        let (host, helpers) = (self.host, self.host.helpers_of(service));
        let order = StartOrder::choose(host, service, &helpers).await?;
        let mut mounts = self.volumes.prepare(service, &helpers).await?;
        let (entrypoint, args) = match (&service.main, order.held(helpers.image, &service.main)) {
            (_, Some(held)) => {
                mounts.push(Mounted::scratch(BUNDLE));
                (Some(held), None)
            }
            (MainProcess::Idle(argv), None) => (Some(argv.clone()), None),
            (MainProcess::Entrypoint { command, args }, None) => (command.clone(), args.clone()),
        };
        let role = Role::Measured {
            user: service.user.clone(),
            workdir: service.workdir.clone(),
            memory: service.policy.memory,
            is_read_only: service.is_read_only,
            runtime: service.runtime.clone(),
            keep: host.options.keep,
            has_init: service.is_idle(),
        };
        let (image, env, network) = (helpers.image, &service.env, self.network());
        let spec = ContainerSpec {
            service: &service.name,
            image,
            entrypoint,
            args,
            env,
            mounts,
            network,
            role,
        };
        let container = host.engine.create(spec).await?;
        Ok(DockerSandbox {
            container,
            service,
            host,
            volumes: &self.volumes,
            helpers,
            order,
            seen: Default::default(),
        })
    }

    async fn close(&self) {
        let owners = self.pod.services.iter().map(|service| service.name.clone());
        let volumes = if self.host.options.keep { Vec::new() } else { self.volumes.names() };
        self.host.remove_in_background(owners.chain([self.holder_owner()]).collect(), volumes);
    }
}
