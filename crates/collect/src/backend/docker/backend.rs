//! One run on one Docker engine: its images, and its pods. A pod's containers share volumes, and
//! the namespaces of a keeper.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::Ipv4Addr;

use agent::AgentCommand;
use futures_util::future::join_all;
use model::record::{EngineRecord, Failure, FailureKind};
use workload::{MainProcess, Pod, Service, Workload};

use super::api::{
    ContainerPurpose, ContainerSpec, DockerContainer, Engine, EngineError, Image, Mounted, Network,
    OwnNetwork,
};
use super::context::{DockerContext, DockerOptions};
use super::helper::{BUNDLE, Helpers, Program};
use super::image_size::size_layers;
use super::inspector::DockerInspector;
use super::sandbox::{DockerSandbox, StartOrder};
use super::toolkit::Toolkit;
use super::volumes::Volumes;
use crate::backend::{Backend, ImageFacts, PodSandbox, ProgressListener, Sandbox};

const STAY: &str = "while sleep 3600; do :; done";
/// The name that the helpers which size images are filed under. No service has a space in its name.
const SIZER: &str = "image sizes";

pub struct Docker<'a>(DockerContext<'a>);

impl<'a> Docker<'a> {
    /// Finds or pulls every image, so that a missing one fails the run before any container exists.
    pub async fn prepare(
        engine: &'a Engine,
        workload: &Workload,
        options: &'a DockerOptions,
        progress: &'a dyn ProgressListener,
    ) -> Result<Self, EngineError> {
        let ensure = async |reference: &str, platform| {
            engine.ensure_image(reference, platform, &|text| progress.status(reference, text)).await
        };
        let mut images = HashMap::new();
        for Service { image, .. } in &workload.services {
            if !images.contains_key(image) {
                images.insert(image.clone(), ensure(image, options.platform.as_ref()).await?);
            }
        }
        let shell_image = match &options.helper_image {
            Some(reference) => Some(ensure(reference, None).await?),
            None => None,
        };
        let allows_the_agent = options.probe.allows_the_agent();
        let helpers =
            Helpers::new(engine.clone(), allows_the_agent, options.agent.clone(), shell_image);
        // Only a node's capacity needs these sizes, and they cost two helpers.
        if workload.node.is_some() {
            for (reference, image) in &mut images {
                progress.status(reference, "reading its size on disk");
                match size_layers(&helpers.of(SIZER, image)).await {
                    Ok(sizes) => image.layers.on_disk = sizes,
                    Err(cause) => progress.event(reference, &format!("no size on disk: {cause}")),
                }
            }
            engine.remove_containers_of(Some(SIZER)).await?;
        }
        Ok(Self(DockerContext {
            engine,
            options,
            progress,
            images,
            helpers,
            private_network: Default::default(),
            removals: RefCell::default(),
        }))
    }
}

impl Backend for Docker<'_> {
    fn engine(&self) -> EngineRecord {
        self.0.engine.facts.record.clone()
    }

    fn image_of(&self, service: &Service) -> ImageFacts {
        let Image { id, platform, bytes, layers, workdir, volumes, .. } =
            self.0.images[&service.image].clone();
        let runtime =
            service.runtime.as_ref().unwrap_or(&self.0.engine.facts.default_runtime).clone();
        ImageFacts {
            id,
            bytes,
            layers,
            platform: platform.to_string(),
            runtime,
            workdir,
            volumes,
            node: None,
            log_rotation: None,
        }
    }

    async fn open<'a>(&'a self, pod: &'a Pod<'a>) -> Result<impl PodSandbox + 'a, Failure> {
        // Earlier pods must be gone first, or their layers would still take room on the disk.
        join_all(self.0.removals.take()).await;
        DockerPod::open(&self.0, pod).await
    }
}

struct DockerPod<'a> {
    context: &'a DockerContext<'a>,
    pod: &'a Pod<'a>,
    volumes: Volumes,
    own_network: OwnNetwork,
    /// The keeper holds the pod's namespaces and its volumes in memory, as the pause container does
    /// in Kubernetes. A lone container needs none, unless it has a volume in memory or an address
    /// that other pods know.
    keeper: Option<DockerContainer>,
}

impl<'a> DockerPod<'a> {
    pub async fn open(context: &'a DockerContext<'a>, pod: &'a Pod<'a>) -> Result<Self, Failure> {
        let volumes = Volumes::create(context.engine, pod, context.options.keep).await?;
        let own_network = own_network(context, pod).await?;
        let mut opened = Self { context, pod, volumes, own_network, keeper: None };
        if pod.is_shared() || pod.is_together || !opened.volumes.in_memory().is_empty() {
            opened.keeper = Some(opened.start_keeper().await?);
        }
        Ok(opened)
    }

    /// Returns the name that the keeper is filed under for removal. It is no service's name, since
    /// the keeper outlasts every service.
    fn keepers_owner(&self) -> String {
        format!("pod {}", self.pod.name)
    }

    fn network(&self) -> Network<'_> {
        self.keeper.as_ref().map_or(Network::Own(&self.own_network), Network::Of)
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

async fn own_network(context: &DockerContext<'_>, pod: &Pod<'_>) -> Result<OwnNetwork, Failure> {
    let host_name = pod.host_name().map(String::from);
    let mut network = OwnNetwork {
        name: pod.network().map(String::from),
        aliases: Vec::from_iter(host_name.clone()),
        hosts: pod.host_aliases().into_iter().cloned().collect(),
        host_name,
        blocks_other_names: pod.is_together && !context.engine.facts.is_podman,
    };
    if pod.is_together {
        let create = || context.engine.create_private_network(context.options.keep);
        network.name = Some(context.private_network.get_or_try_init(create).await?.clone());
        network.aliases = pod.hostnames().into_iter().map(String::from).collect();
    } else if let (None, Some(own_name)) = (&network.name, &network.host_name) {
        // A pod can always look up its own name, but Docker puts that in /etc/hosts only for a
        // container with a network.
        network.hosts.push((own_name.clone(), Ipv4Addr::LOCALHOST.into()));
    }
    Ok(network)
}

impl PodSandbox for DockerPod<'_> {
    async fn open<'a>(&'a self, service: &'a Service) -> Result<impl Sandbox + 'a, Failure> {
        let context = self.context;
        let helpers = context.helpers_of(service);
        let argv = main_argv(helpers.image, &service.main)?;
        let order = StartOrder::choose(context, service, &helpers).await?;
        let mut mounts = self.volumes.prepare(service, &helpers).await?;
        let toolkit = Toolkit::choose(context, service, &helpers).await?;
        let holding_command = order.holding_command(argv);
        if holding_command.is_some() || toolkit.agent.is_some() {
            mounts.push(Mounted::scratch(BUNDLE));
        }
        let (entrypoint, args) = match (holding_command, &service.main) {
            (Some(command), _) => (Some(command), None),
            (None, MainProcess::Idle(argv)) => (Some(argv.clone()), None),
            (None, MainProcess::Entrypoint { command, args }) => (command.clone(), args.clone()),
        };
        let purpose = ContainerPurpose::Measured {
            user: service.user.clone(),
            groups: self.pod.groups(),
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
        if let Some(agent) = order.agent().or(toolkit.agent) {
            container.upload(BUNDLE, &agent.tar).await?;
        }
        let inspector = DockerInspector {
            container,
            service,
            context,
            helpers,
            step_sessions: Default::default(),
            own_script: Default::default(),
        };
        Ok(DockerSandbox::new(inspector, &self.volumes, order, toolkit))
    }

    async fn close(&self) {
        let owners = self.pod.services.iter().map(|service| service.name.clone());
        let volumes = if self.context.options.keep { Vec::new() } else { self.volumes.names() };
        self.context.remove_in_background(owners.chain([self.keepers_owner()]).collect(), volumes);
    }
}

/// Returns the whole command line of the main process, as the kubelet's runtime would make it.
fn main_argv(image: &Image, main: &MainProcess) -> Result<Vec<String>, Failure> {
    if let Some(argv) = main.argv() {
        return Ok(argv);
    }
    let args = match main {
        MainProcess::Entrypoint { args: Some(args), .. } if !args.is_empty() => args,
        _ => &image.cmd,
    };
    let argv = [image.entrypoint.as_slice(), args].concat();
    if argv.is_empty() {
        let message = "the image has no ENTRYPOINT and no CMD: give the service a `command`, or \
                       give `run` one after `--`";
        return Err(Failure::new(FailureKind::Setup, message));
    }
    Ok(argv)
}
