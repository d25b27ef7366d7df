//! Reads a node, and asks its kubelet through the API server's proxy.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::api::resource;
use kube::Api;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use units::{Bytes, Quantity};

use super::{Cluster, ClusterFault, Result, Summary, path_segment};

/// The part of a kubelet's configuration that is about storage.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KubeletSettings {
    pub container_log_max_size: Option<String>,
    pub container_log_max_files: Option<u32>,
    /// Each threshold is a quantity or a percentage, under the name of its signal.
    pub eviction_hard: Option<BTreeMap<String, String>>,
    #[serde(default)]
    pub eviction_soft: BTreeMap<String, String>,
    /// How far past each threshold the kubelet goes on, once it has begun to evict.
    #[serde(default)]
    pub eviction_minimum_reclaim: BTreeMap<String, String>,
}

impl Cluster {
    pub async fn node(&self, name: &str) -> Result<Node> {
        let nodes = Api::<Node>::all(self.client.clone());
        self.call("read the node", || nodes.get(name)).await
    }

    /// Fetches the kubelet's usage statistics for a node and its pods. The user needs RBAC access
    /// to `nodes/proxy`.
    pub async fn kubelet_summary(&self, node: &str) -> Result<Summary> {
        self.ask_kubelet(node, "stats/summary").await
    }

    /// Fetches the settings that a node's kubelet runs with. The user needs RBAC access to
    /// `nodes/proxy`.
    pub async fn kubelet_settings(&self, node: &str) -> Result<KubeletSettings> {
        #[derive(Deserialize)]
        struct Configz {
            kubeletconfig: KubeletSettings,
        }
        Ok(self.ask_kubelet::<Configz>(node, "configz").await?.kubeletconfig)
    }

    async fn ask_kubelet<T: DeserializeOwned>(&self, node: &str, page: &str) -> Result<T> {
        let path = format!("/api/v1/nodes/{}/proxy/{page}", path_segment(node)?);
        let ask = || async {
            // A kubelet that is silent once is most likely stuck, and is not waited for again.
            let answer = timeout(self.timeout, self.get_json_once(&path)).await;
            answer.unwrap_or(Err(ClusterFault::SilentKubelet(self.timeout.into())))
        };
        self.call_within(self.timeout * 2, "ask the kubelet", ask).await
    }
}

/// Reads one entry of a list of resources, such as a node's capacity or a container's requests.
pub fn amount_in(
    resources: Option<&BTreeMap<String, resource::Quantity>>,
    name: &str,
) -> Option<Bytes> {
    Some(resources?.get(name)?.0.parse::<Quantity>().ok()?.0)
}
