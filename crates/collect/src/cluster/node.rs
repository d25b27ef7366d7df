//! Reads a node, and asks its kubelet through the API server's proxy.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeStatus};
use k8s_openapi::apimachinery::pkg::api::resource;
use kube::Api;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use units::{Bytes, Quantity};

use super::{Cluster, ClusterFault, Result, path_segment};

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

pub fn has_disk_pressure(status: &NodeStatus) -> bool {
    let mut conditions = status.conditions.iter().flatten();
    conditions.any(|one| one.type_ == "DiskPressure" && one.status == "True")
}

/// Reads one entry of a list of resources, such as a node's capacity or a container's requests.
pub fn amount_in(
    resources: Option<&BTreeMap<String, resource::Quantity>>,
    name: &str,
) -> Option<Bytes> {
    Some(resources?.get(name)?.0.parse::<Quantity>().ok()?.0)
}

/// The part of the kubelet's Summary API that is about storage.
#[derive(Debug, Deserialize)]
pub struct Summary {
    #[serde(default)]
    pub node: NodeStats,
    pods: Option<Vec<PodStats>>,
}

#[derive(Debug, Default, Deserialize)]
pub struct NodeStats {
    /// The filesystem that holds logs and emptyDirs.
    pub fs: Option<FsStats>,
    pub runtime: Option<RuntimeStats>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeStats {
    /// The filesystem that holds images and writable layers. Its `used_bytes` counts only those.
    pub image_fs: Option<FsStats>,
    /// The filesystem that holds writable layers, which a split image filesystem keeps apart.
    pub container_fs: Option<FsStats>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodStats {
    pub pod_ref: PodReference,
    containers: Option<Vec<ContainerStats>>,
    #[serde(default, rename = "volume")]
    pub volumes: Vec<VolumeStats>,
    /// The kubelet's own total for the pod.
    #[serde(rename = "ephemeral-storage")]
    pub ephemeral_storage: Option<FsStats>,
}

#[derive(Debug, Deserialize)]
pub struct PodReference {
    pub uid: String,
}

#[derive(Debug, Deserialize)]
pub struct ContainerStats {
    pub name: String,
    /// The disk use of the container's writable layer.
    pub rootfs: Option<FsStats>,
    pub logs: Option<FsStats>,
}

#[derive(Debug, Deserialize)]
pub struct VolumeStats {
    pub name: String,
    #[serde(flatten)]
    pub stats: FsStats,
}

/// What something uses of a filesystem, and what that filesystem has.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FsStats {
    /// When the kubelet measured these values. It caches them, so they may be older than the
    /// request.
    pub time: Option<Timestamp>,
    pub used_bytes: Option<Bytes>,
    pub available_bytes: Option<Bytes>,
    pub capacity_bytes: Option<Bytes>,
    pub inodes_used: Option<u64>,
    pub inodes_free: Option<u64>,
    pub inodes: Option<u64>,
}

// The kubelet writes `null` for a list that is empty.

impl Summary {
    pub fn pods(&self) -> &[PodStats] {
        self.pods.as_deref().unwrap_or_default()
    }
}

impl PodStats {
    pub fn containers(&self) -> &[ContainerStats] {
        self.containers.as_deref().unwrap_or_default()
    }
}
