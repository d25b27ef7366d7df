//! Removes what a run created: at its end, or later for a run that was killed.
//!
//! A pod, its Secret and its NetworkPolicy have one name.

use std::fmt;
use std::time::Duration;

use futures_util::future::join_all;
use indexmap::IndexMap;
use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams};
use tokio::time::{Instant, sleep};

use super::cluster::{Cluster, Kind};
use super::error::Result;
use crate::backend::owner::{Leftover, RUN};

pub struct Made {
    name: String,
    has_policy: bool,
}

impl fmt::Display for Made {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pod {}", self.name)
    }
}

impl Cluster {
    pub async fn leftovers(&self) -> Result<Vec<Leftover<Made>>> {
        let mut found = IndexMap::new();
        let policies = match self.labelled::<NetworkPolicy>("list NetworkPolicies", true).await {
            // A user who runs only pods with a network needs no right to them.
            Err(error) if error.status() == Some(403) => Vec::new(),
            other => other?,
        };
        for leftover in self.labelled::<Pod>("list pods", false).await?.into_iter().chain(policies)
        {
            found.insert(leftover.item.name.clone(), leftover);
        }
        Ok(found.into_values().collect())
    }

    async fn labelled<K: Kind>(
        &self,
        verb: &'static str,
        has_policy: bool,
    ) -> Result<Vec<Leftover<Made>>> {
        let (api, ours) = (self.api::<K>(), ListParams::default().labels(RUN));
        let listed =
            self.call(verb, || api.list_metadata(&ours)).await?.into_iter().map(|object| {
                let made = Made { name: object.name_any(), has_policy };
                self.claim.owner.leftover(made, &object.annotations().clone().into_iter().collect())
            });
        // Someone's copy of our pod has its labels too.
        Ok(listed
            .filter(|one| one.item.name.starts_with(&format!("layersize-{}-", one.run)))
            .collect())
    }

    pub async fn remove(&self, Made { name, has_policy }: &Made) -> Result<()> {
        // The pod owns it, so if this fails, the cluster removes it later.
        let _ = self.delete::<Secret>("delete a Secret", name, None).await;
        self.delete::<Pod>("delete a pod", name, None).await?;
        // Until the pod is gone its workload may still run, and must stay cut off.
        let (pods, deadline) = (self.api::<Pod>(), Instant::now() + self.timeout);
        while self.call("see a pod go", || pods.get_metadata_opt(name)).await?.is_some() {
            if Instant::now() > deadline {
                // A node that is lost never reports that the pod has stopped.
                self.delete::<Pod>("delete a pod", name, Some(0)).await?;
                break;
            }
            sleep(Duration::from_millis(250)).await;
        }
        if *has_policy {
            self.delete::<NetworkPolicy>("delete a NetworkPolicy", name, None).await?;
        }
        self.pods_to_remove().remove(name);
        Ok(())
    }

    async fn delete<K: Kind>(
        &self,
        verb: &'static str,
        name: &str,
        grace: Option<u32>,
    ) -> Result<()> {
        let (api, parameters) =
            (self.api::<K>(), DeleteParams { grace_period_seconds: grace, ..Default::default() });
        match self.call(verb, || api.delete(name, &parameters)).await {
            Err(error) if error.status() == Some(404) => Ok(()),
            other => other.map(drop),
        }
    }

    /// Unless it is to be kept.
    pub(super) async fn remove_own(&self, name: String) -> Result<()> {
        let Some(has_policy) = self.pods_to_remove().get(&name).copied() else { return Ok(()) };
        self.remove(&Made { name, has_policy }).await
    }

    pub async fn clean_up(&self) -> Result<()> {
        self.claim.wait_for_creations().await;
        let names: Vec<_> = self.pods_to_remove().keys().cloned().collect();
        join_all(names.into_iter().map(|name| self.remove_own(name))).await.into_iter().collect()
    }
}
