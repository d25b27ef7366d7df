//! One run on one Docker engine: its images, and its pods.

use std::cell::RefCell;
use std::collections::HashMap;

use futures_util::future::join_all;
use model::record::{EngineRecord, Failure};
use workload::{Pod, Service, Workload};

use super::api::{Engine, EngineError, Image};
use super::context::{DockerContext, DockerOptions};
use super::helper::Helpers;
use super::pod::DockerPod;
use crate::backend::{Backend, ImageFacts, PodSandbox, ProgressListener};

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
        Ok(Self(DockerContext {
            engine,
            options,
            progress,
            images,
            helpers: Helpers::new(
                engine.clone(),
                options.probe.allows_the_agent(),
                options.agent.clone(),
                shell_image,
            ),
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
