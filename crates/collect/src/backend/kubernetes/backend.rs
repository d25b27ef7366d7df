//! One run in one cluster.

use futures_util::future::join_all;
use model::record::{EngineRecord, Failure, Node};
use units::{Percent, Platform};
use workload::{Pod, Service, Workload};

use super::context::ClusterContext;
use super::objects::RunObjects;
use super::options::KubernetesOptions;
use super::pod::ClusterPod;
use super::refusals::{Refusal, require_supported};
use crate::backend::{Backend, Bundle, ImageFacts, PodSandbox, ProgressListener};

pub struct Kubernetes<'a>(ClusterContext<'a>);

impl<'a> Kubernetes<'a> {
    /// Checks that the workload can run in a cluster, and chooses the executable that we will copy
    /// into its pods. Nothing is created in the cluster yet.
    pub fn prepare(
        objects: &'a RunObjects,
        workload: &'a Workload,
        options: &'a KubernetesOptions,
        progress: &'a dyn ProgressListener,
    ) -> Result<Self, Refusal> {
        require_supported(workload)?;
        let stated_threshold = workload.node.as_ref().map(|node| node.eviction_threshold);
        Ok(Self(ClusterContext {
            objects,
            options,
            progress,
            workload,
            eviction_threshold: stated_threshold.unwrap_or(Percent::FIFTEEN),
            agents: choose_agents(options).map_err(Refusal::Agent)?,
            images: Default::default(),
            node: Default::default(),
            removals: Default::default(),
        }))
    }
}

/// Returns an agent for each architecture of node that a pod may be scheduled on.
fn choose_agents(options: &KubernetesOptions) -> Result<Vec<Bundle>, String> {
    let given = options.agent.as_deref();
    if let Some(platform) = &options.platform {
        return Ok(vec![Bundle::of_agent(platform, given)?]);
    }
    if let Some(path) = given {
        return Ok(vec![Bundle::of_file(path)?]);
    }
    let embedded = Bundle::embedded()?;
    if !embedded.is_empty() {
        return Ok(embedded);
    }
    Ok(vec![Bundle::of_agent(&Platform::new("linux", std::env::consts::ARCH), None)?])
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
