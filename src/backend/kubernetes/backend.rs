//! One run in one cluster.

use futures_util::future::join_all;

use super::cluster::Cluster;
use super::error::{ClusterError, Result};
use super::host::Host;
use super::options::KubernetesOptions;
use super::pod::ClusterPod;
use super::refusals::require_supported;
use crate::agent::HOME;
use crate::backend::Bundle;
use crate::backend::{Backend, ImageFacts, Observer, PodSandbox};
use crate::record::{EngineRecord, Failure, Node};
use crate::units::{Percent, Platform};
use crate::workload::{Pod, Service, Workload};

pub struct Kubernetes<'a>(Host<'a>);

impl<'a> Kubernetes<'a> {
    /// Makes nothing in the cluster.
    pub fn prepare(
        cluster: &'a Cluster,
        workload: &'a Workload,
        options: &'a KubernetesOptions,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        require_supported(workload)?;
        let wanted =
            options.platform.clone().unwrap_or(Platform::new("linux", std::env::consts::ARCH));
        let bundle = match &options.agent {
            Some(path) => Bundle::of_file(path)
                .map_err(|error| format!("--agent {}: {error}", path.display())),
            None => Bundle::for_engine(&wanted)
                .map_err(|cause| format!("{cause}: name a build for it with --agent")),
        };
        let bundle = bundle.map_err(ClusterError::Agent)?;
        if options.platform.is_some() && bundle.platform != wanted {
            return Err(ClusterError::Agent(format!(
                "--agent is for {}, and --platform is {wanted}",
                bundle.platform
            )));
        }
        Ok(Self(Host {
            cluster,
            options,
            observer,
            secrets: &workload.secrets,
            eviction_threshold: workload
                .node
                .as_ref()
                .map_or(Percent::FIFTEEN, |node| node.eviction_threshold),
            agent: bundle.pack(HOME).map_err(|error| ClusterError::Agent(error.to_string()))?,
            platform: bundle.platform,
            images: Default::default(),
            node: Default::default(),
            removals: Default::default(),
        }))
    }
}

impl Backend for Kubernetes<'_> {
    fn engine(&self) -> EngineRecord {
        EngineRecord {
            name: Some("Kubernetes".to_owned()),
            version: self.0.cluster.version.clone(),
            // The reader refuses any other root.
            storage_driver: "overlayfs".to_owned(),
            ..EngineRecord::default()
        }
    }

    fn node(&self) -> Option<Node> {
        self.0.node.get().cloned()
    }

    fn image_of(&self, service: &Service) -> ImageFacts {
        self.0.images.borrow().get(&service.name).cloned().unwrap_or_default()
    }

    async fn open<'a>(
        &'a self,
        pod: &'a Pod<'a>,
    ) -> std::result::Result<impl PodSandbox + 'a, Failure> {
        // A quota should hold no more of our pods at once than run at once.
        join_all(self.0.removals.take()).await;
        ClusterPod::open(&self.0, pod).await
    }
}
