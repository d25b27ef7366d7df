//! One run on one Docker engine: its images, and a container for each service.

use std::cell::RefCell;
use std::collections::HashMap;

use futures_util::future::join_all;
use tokio::task::JoinHandle;

use super::api::{ContainerSpec, Engine, EngineError, Image, Role};
use super::helper::{BUNDLE, Helpers};
use super::probe::ProbeChoice;
use super::sandbox::DockerSandbox;
use super::start::{StartOrder, held};
use crate::backend::{Backend, ImageFacts, Observer, Sandbox};
use crate::record::{EngineRecord, Failure};
use crate::units::Platform;
use crate::workload::{MainProcess, Service, Workload};

#[derive(Debug)]
pub struct DockerOptions {
    /// Leave the measured containers behind.
    pub keep: bool,
    pub platform: Option<Platform>,
    pub probe: ProbeChoice,
    pub helper_image: Option<String>,
}

pub struct Docker<'a> {
    engine: &'a Engine,
    options: &'a DockerOptions,
    observer: &'a dyn Observer,
    /// By their references in the workload.
    images: HashMap<String, Image>,
    helpers: Helpers,
    /// Of the containers of services that have ended.
    removals: RefCell<Vec<JoinHandle<()>>>,
}

impl<'a> Docker<'a> {
    /// Makes sure of every image, before any container exists.
    pub async fn prepare(
        engine: &'a Engine,
        workload: &Workload,
        options: &'a DockerOptions,
        observer: &'a dyn Observer,
    ) -> Result<Self, EngineError> {
        let ensure = async |reference: &str, platform| {
            engine.ensure_image(reference, platform, &|text| observer.status(reference, text)).await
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
        Ok(Self {
            engine,
            options,
            observer,
            images,
            helpers: Helpers::new(engine.clone(), shell_image),
            removals: RefCell::default(),
        })
    }

    fn start_order(&self, service: &Service) -> StartOrder<'_> {
        let probe = self.options.probe;
        if !self.engine.facts.record.containerd_store || probe == ProbeChoice::SizeRwOnly {
            StartOrder::ProbeFirst
        } else if service.is_idle() {
            StartOrder::ContainerFirst
        } else {
            let agent = probe.allows_the_agent().then(|| self.helpers.agent().ok()).flatten();
            agent.map_or(StartOrder::Paused, StartOrder::HeldByAgent)
        }
    }

    fn spec<'s>(&'s self, service: &'s Service, order: StartOrder) -> ContainerSpec<'s> {
        let (image, mut scratch) = (&self.images[&service.image], service.empty_dirs.clone());
        let (entrypoint, args) = match (&service.main, order) {
            (MainProcess::Idle(argv), _) => (Some(argv.clone()), None),
            (MainProcess::Entrypoint { args }, StartOrder::HeldByAgent(agent)) => {
                scratch.push(BUNDLE.to_owned());
                (Some(held(agent, image, args.as_ref())), None)
            }
            (MainProcess::Entrypoint { args }, _) => (None, args.clone()),
        };
        ContainerSpec {
            service: &service.name,
            image,
            entrypoint,
            args,
            env: &service.env,
            scratch,
            role: Role::Measured {
                user: service.user.clone(),
                workdir: service.workdir.clone(),
                memory: service.policy.memory,
                network: service.network.clone(),
                runtime: service.runtime.clone(),
                keep: self.options.keep,
                has_init: service.is_idle(),
            },
        }
    }
}

impl Backend for Docker<'_> {
    fn engine(&self) -> EngineRecord {
        self.engine.facts.record.clone()
    }

    fn image_of(&self, service: &Service) -> ImageFacts {
        let Image { id, platform, bytes, layers, workdir, volumes, .. } =
            self.images[&service.image].clone();
        let runtime =
            service.runtime.as_ref().unwrap_or(&self.engine.facts.default_runtime).clone();
        ImageFacts { id, bytes, layers, platform: platform.to_string(), runtime, workdir, volumes }
    }

    async fn open<'a>(&'a self, service: &'a Service) -> Result<impl Sandbox + 'a, Failure> {
        // The disk should hold no more services at once than run at once.
        join_all(self.removals.take()).await;
        let order = self.start_order(service);
        Ok(DockerSandbox {
            container: self.engine.create(self.spec(service, order)).await?,
            service,
            helpers: self.helpers.of(&service.name, &self.images[&service.image]),
            observer: self.observer,
            probe: self.options.probe,
            order,
            is_kept: self.options.keep,
            removals: &self.removals,
            seen: Default::default(),
        })
    }
}
