//! One run in one cluster.

use futures_util::future::join_all;

use super::context::ClusterContext;
use super::objects::RunObjects;
use super::options::KubernetesOptions;
use super::pod::ClusterPod;
use super::refusals::{Refusal, require_supported};
use crate::agent::HOME;
use crate::backend::{Backend, Bundle, ImageFacts, PodSandbox, ProgressListener};
use crate::record::{EngineRecord, Failure, Node};
use crate::units::{Percent, Platform};
use crate::workload::{Pod, Service, Workload};

pub struct Kubernetes<'a>(ClusterContext<'a>);

impl<'a> Kubernetes<'a> {
    /// Checks that the workload can run in a cluster, and packs the executable that we will copy
    /// into its pods. Nothing is created in the cluster yet.
    pub fn prepare(
        objects: &'a RunObjects,
        workload: &'a Workload,
        options: &'a KubernetesOptions,
        progress: &'a dyn ProgressListener,
    ) -> Result<Self, Refusal> {
        require_supported(workload)?;
        let bundle = choose_agent(options).map_err(Refusal::Agent)?;
        let stated_threshold = workload.node.as_ref().map(|node| node.eviction_threshold);
        Ok(Self(ClusterContext {
            objects,
            options,
            progress,
            workload,
            eviction_threshold: stated_threshold.unwrap_or(Percent::FIFTEEN),
            agent: bundle.pack(HOME).map_err(|error| Refusal::Agent(error.to_string()))?,
            platform: bundle.platform,
            images: Default::default(),
            node: Default::default(),
            removals: Default::default(),
        }))
    }
}

fn choose_agent(options: &KubernetesOptions) -> Result<Bundle, String> {
    let wanted = options.platform.clone().unwrap_or(Platform::new("linux", std::env::consts::ARCH));
    let Some(path) = &options.agent else {
        return Bundle::for_engine(&wanted)
            .map_err(|cause| format!("{cause}: name a build for it with --agent"));
    };
    let bundle =
        Bundle::of_file(path).map_err(|error| format!("--agent {}: {error}", path.display()))?;
    if options.platform.is_some() && bundle.platform != wanted {
        return Err(format!("--agent is for {}, and --platform is {wanted}", bundle.platform));
    }
    Ok(bundle)
}

impl Backend for Kubernetes<'_> {
    fn engine(&self) -> EngineRecord {
        EngineRecord {
            name: Some("Kubernetes".to_owned()),
            version: self.0.objects.cluster.version.clone(),
            // The driver can be stated without asking, since outside gVisor we refuse to measure a
            // container whose root is not an overlay.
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

    async fn open<'a>(&'a self, pod: &'a Pod<'a>) -> Result<impl PodSandbox + 'a, Failure> {
        // Earlier pods must be gone first, or they would still count against a quota.
        join_all(self.0.removals.take()).await;
        ClusterPod::open(&self.0, pod).await
    }
}
