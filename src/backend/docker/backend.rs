//! One run on one Docker engine: its images, and its pods.

use std::cell::RefCell;
use std::collections::HashMap;

use futures_util::future::join_all;

use super::api::{Engine, EngineError, Image};
use super::helper::Helpers;
use super::host::{DockerOptions, Host};
use super::pod::DockerPod;
use crate::backend::{Backend, ImageFacts, Observer, PodSandbox};
use crate::record::{EngineRecord, Failure};
use crate::workload::{Pod, Service, Workload};

pub struct Docker<'a>(Host<'a>);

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
        Ok(Self(Host {
            engine,
            options,
            observer,
            images,
            helpers: Helpers::new(engine.clone(), options.probe.allows_the_agent(), shell_image),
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
        }
    }

    async fn open<'a>(&'a self, pod: &'a Pod<'a>) -> Result<impl PodSandbox + 'a, Failure> {
        // The disk should hold no more pods at once than run at once.
        join_all(self.0.removals.take()).await;
        DockerPod::open(&self.0, pod).await
    }
}
