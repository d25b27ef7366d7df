//! A pod made of Docker containers, which share volumes and the namespaces of one keeper.

use super::api::{ContainerPurpose, ContainerSpec, DockerContainer, Mounted, Network};
use super::context::DockerContext;
use super::helper::{BUNDLE, Program};
use super::inspector::DockerInspector;
use super::sandbox::DockerSandbox;
use super::start::StartOrder;
use super::volumes::Volumes;
use crate::agent::AgentCommand;
use crate::backend::{PodSandbox, Sandbox};
use crate::record::Failure;
use crate::workload::{MainProcess, Pod, Service};

const STAY: &str = "while sleep 3600; do :; done";

pub struct DockerPod<'a> {
    context: &'a DockerContext<'a>,
    pod: &'a Pod<'a>,
    volumes: Volumes,
    /// The container that keeps the pod's namespaces and its volumes in memory alive, as the pause
    /// container does in Kubernetes. A lone container with no volume in memory needs none.
    keeper: Option<DockerContainer>,
}

impl<'a> DockerPod<'a> {
    pub async fn open(context: &'a DockerContext<'a>, pod: &'a Pod<'a>) -> Result<Self, Failure> {
        let volumes = Volumes::create(context.engine, pod, context.options.keep).await?;
        let mut opened = Self { context, pod, volumes, keeper: None };
        if pod.is_shared() || !opened.volumes.in_memory().is_empty() {
            opened.keeper = Some(opened.start_keeper().await?);
        }
        Ok(opened)
    }

    /// Returns the name under which the keeper is removed. No service owns it, since it outlasts all.
    fn keepers_owner(&self) -> String {
        format!("pod {}", self.pod.name)
    }

    fn network(&self) -> Network<'_> {
        let own = Network::Own { name: self.pod.network(), host_name: self.pod.host_name() };
        self.keeper.as_ref().map_or(own, Network::Of)
    }

    async fn start_keeper(&self) -> Result<DockerContainer, Failure> {
        let owner = self.keepers_owner();
        let image = &self.context.images[&self.pod.services[0].image];
        let helpers = self.context.helpers.of(&owner, image);
        let mut launch = helpers.launch(match helpers.shared.agent() {
            Ok(_) => Program::Agent(AgentCommand::Stay),
            Err(_) => Program::Shell(STAY, Vec::new()),
        });
        launch.mounts = self.volumes.in_memory();
        launch.network = self.network();
        let keeper = launch.create(ContainerPurpose::Keeper).await?;
        keeper.start().await?;
        Ok(keeper)
    }
}

impl PodSandbox for DockerPod<'_> {
    async fn open<'a>(&'a self, service: &'a Service) -> Result<impl Sandbox + 'a, Failure> {
        let context = self.context;
        let helpers = context.helpers_of(service);
        let order = StartOrder::choose(context, service, &helpers).await?;
        let mut mounts = self.volumes.prepare(service, &helpers).await?;
        let holding_command = order.holding_command(helpers.image, &service.main);
        let (entrypoint, args) = match (holding_command, &service.main) {
            (Some(command), _) => {
                mounts.push(Mounted::scratch(BUNDLE));
                (Some(command), None)
            }
            (None, MainProcess::Idle(argv)) => (Some(argv.clone()), None),
            (None, MainProcess::Entrypoint { command, args }) => (command.clone(), args.clone()),
        };
        let purpose = ContainerPurpose::Measured {
            user: service.user.clone(),
            workdir: service.workdir.clone(),
            memory: service.policy.memory,
            is_read_only: service.is_read_only,
            runtime: service.runtime.clone(),
            keep: context.options.keep,
            has_init: service.is_idle(),
        };
        let spec = ContainerSpec {
            service: &service.name,
            image: helpers.image,
            entrypoint,
            args,
            env: &service.env,
            mounts,
            network: self.network(),
            purpose,
        };
        let container = context.engine.create(spec).await?;
        let inspector = DockerInspector {
            container,
            service,
            context,
            helpers,
            step_sessions: Default::default(),
        };
        Ok(DockerSandbox::new(inspector, &self.volumes, order))
    }

    async fn close(&self) {
        let owners = self.pod.services.iter().map(|service| service.name.clone());
        let volumes = if self.context.options.keep { Vec::new() } else { self.volumes.names() };
        self.context.remove_in_background(owners.chain([self.keepers_owner()]).collect(), volumes);
    }
}
