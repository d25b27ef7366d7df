//! Creates a run's objects, and removes them: at its end, or later for a run that was killed.
//!
//! A pod, its Secret and its NetworkPolicy all have the same name.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use indexmap::IndexMap;
use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tokio::time::{Instant, sleep};

use super::options::KubernetesOptions;
use crate::backend::owner::{Claim, Leftover, RUN};
use crate::cluster::{Cluster, NamespacedKind, Result};

/// This label holds a pod's own name, so that its NetworkPolicy can select it and no other.
pub const POD_LABEL: &str = "layersize.pod";

/// All that one run has created in a cluster. It is cheap to clone.
#[derive(Clone)]
pub struct RunObjects {
    pub cluster: Cluster,
    pub(super) claim: Arc<Claim>,
    /// The pods that are still to be removed, by name.
    to_remove: Arc<Mutex<HashMap<String, CreatedPod>>>,
}

/// A pod of ours, together with the objects that belong to it.
#[derive(Clone)]
pub struct CreatedPod {
    pub(super) name: String,
    pub(super) has_policy: bool,
}

impl fmt::Display for CreatedPod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pod {}", self.name)
    }
}

impl RunObjects {
    pub fn for_a_new_run(cluster: Cluster) -> Self {
        Self { cluster, claim: Claim::for_a_new_run().into(), to_remove: Arc::default() }
    }

    /// Returns the metadata that marks an object as this run's, with the user's labels and
    /// annotations.
    pub(super) fn metadata(&self, name: &str, options: &KubernetesOptions) -> ObjectMeta {
        let own_labels = [(RUN, self.claim.id.as_str()), (POD_LABEL, name)];
        let own_labels = own_labels.map(|(key, value)| (key.to_owned(), value.to_owned()));
        // A label's value is too short for the name of a host, so the owner is in annotations.
        let own_annotations = self.claim.labels(options.keep);
        ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(options.labels.iter().cloned().chain(own_labels).collect()),
            annotations: Some(options.annotations.iter().cloned().chain(own_annotations).collect()),
            ..ObjectMeta::default()
        }
    }

    /// Creates an object. The call runs to its end even if the caller is dropped.
    pub(super) async fn create<Kind: NamespacedKind>(
        &self,
        purpose: &'static str,
        object: Kind,
    ) -> Result<()> {
        let cluster = self.cluster.clone();
        self.claim.shielded(async move { cluster.create(purpose, &object).await }).await
    }

    /// Notes a pod for clean-up. Call this before creating the pod, since the reply to that may be
    /// lost.
    pub(super) fn remember(&self, pod: CreatedPod) {
        self.pods_to_remove().insert(pod.name.clone(), pod);
    }

    /// Lists what any run of layersize has left in the namespace.
    pub async fn leftovers(&self) -> Result<Vec<Leftover<CreatedPod>>> {
        let policies = match self.labelled::<NetworkPolicy>("list NetworkPolicies", true).await {
            // A user who runs only pods with a network needs no right to NetworkPolicies.
            Err(error) if error.status() == Some(403) => Vec::new(),
            other => other?,
        };
        let pods = self.labelled::<Pod>("list pods", false).await?;
        let mut by_name = IndexMap::new();
        for leftover in pods.into_iter().chain(policies) {
            by_name.insert(leftover.item.name.clone(), leftover);
        }
        Ok(by_name.into_values().collect())
    }

    async fn labelled<Kind: NamespacedKind>(
        &self,
        purpose: &'static str,
        has_policy: bool,
    ) -> Result<Vec<Leftover<CreatedPod>>> {
        let mut leftovers = Vec::new();
        for metadata in self.cluster.list_metadata::<Kind>(purpose, RUN).await? {
            let pod = CreatedPod { name: metadata.name.unwrap_or_default(), has_policy };
            let annotations = metadata.annotations.into_iter().flatten().collect();
            let leftover = self.claim.owner.leftover(pod, &annotations);
            // Someone's copy of our pod has its labels too, but has another name.
            if leftover.item.name.starts_with(&format!("layersize-{}-", leftover.run)) {
                leftovers.push(leftover);
            }
        }
        Ok(leftovers)
    }

    pub async fn remove(&self, CreatedPod { name, has_policy }: &CreatedPod) -> Result<()> {
        let cluster = &self.cluster;
        // The pod owns its Secret, so if this call fails, the cluster removes the Secret later.
        let _ = cluster.delete::<Secret>("delete a Secret", name, None).await;
        cluster.delete::<Pod>("delete a pod", name, None).await?;
        // Until the pod is gone its workload may still run, and must stay cut off.
        let deadline = Instant::now() + cluster.timeout;
        while cluster.exists::<Pod>("see a pod go", name).await? {
            if Instant::now() > deadline {
                // A node that is lost never reports that the pod has stopped.
                cluster.delete::<Pod>("delete a pod", name, Some(0)).await?;
                break;
            }
            sleep(Duration::from_millis(250)).await;
        }
        if *has_policy {
            cluster.delete::<NetworkPolicy>("delete a NetworkPolicy", name, None).await?;
        }
        self.pods_to_remove().remove(name);
        Ok(())
    }

    /// Removes one of this run's pods, unless it is to be kept.
    pub(super) async fn remove_own(&self, name: String) -> Result<()> {
        let Some(pod) = self.pods_to_remove().get(&name).cloned() else { return Ok(()) };
        self.remove(&pod).await
    }

    pub async fn clean_up(&self) -> Result<()> {
        self.claim.wait_for_creations().await;
        let names: Vec<_> = self.pods_to_remove().keys().cloned().collect();
        join_all(names.into_iter().map(|name| self.remove_own(name))).await.into_iter().collect()
    }

    fn pods_to_remove(&self) -> MutexGuard<'_, HashMap<String, CreatedPod>> {
        self.to_remove.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
