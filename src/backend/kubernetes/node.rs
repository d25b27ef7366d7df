//! What the node and its kubelet tell a user who may ask. Most may not, and lose nothing by it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node as ApiNode;
use kube::Api;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::cluster::Cluster;
use super::exec::Container;
use crate::agent::{Plan, PodCommand, Reading};
use crate::record::{KubeletFigure, Node};
use crate::sizing::agrees_with_kubelet;
use crate::units::{Bytes, Percent, Quantity};

/// A kubelet reads a layer about every 10 s, and under CRI-O every minute.
const TIME_FOR_A_FRESH_FIGURE: Duration = Duration::from_secs(75);

/// The node as the API has it.
pub struct NodeStatus(Value);

impl Cluster {
    pub(super) async fn node(&self, name: &str) -> Option<NodeStatus> {
        let nodes = Api::<ApiNode>::all(self.client.clone());
        Some(NodeStatus(json!(self.call("read the node", || nodes.get(name)).await.ok()?.status)))
    }

    async fn kubelet_summary(&self, node: &str) -> Option<Value> {
        let path = format!("/api/v1/nodes/{node}/proxy/stats/summary");
        let request =
            || hyper::Request::get(&path).body(Vec::new()).expect("a node's name fits a URL");
        self.call("ask the kubelet", || self.client.request(request())).await.ok()
    }
}

impl NodeStatus {
    pub fn container_runtime(&self) -> Option<&str> {
        self.0["nodeInfo"]["containerRuntimeVersion"].as_str()
    }

    /// A node does not tell its eviction threshold, so that is the kubelet's default for layers.
    pub fn for_capacity(&self) -> Option<Node> {
        let amount =
            |list: &str, name: &str| Some(self.0[list][name].as_str()?.parse::<Quantity>().ok()?.0);
        Some(Node {
            disk: amount("capacity", "ephemeral-storage")?,
            allocatable_disk: amount("allocatable", "ephemeral-storage")?,
            allocatable_memory: amount("allocatable", "memory")?,
            // A node lists only its images' compressed sizes, which are no measure of disk use.
            images: None,
            pins: None,
            disk_setting: None,
            eviction_threshold: Percent::FIFTEEN,
            samples: 1,
            max_pods: amount("allocatable", "pods")?.0.try_into().ok()?,
            inodes: None,
        })
    }
}

/// The kubelet's figures are cached, so only one that was taken from now on counts. A server may
/// go on writing meanwhile, and so it is held to all that we read while we wait.
pub async fn kubelet_figure(
    container: &Container,
    plan: Plan,
    say: impl Fn(&str),
) -> Option<KubeletFigure> {
    let node = container.state.borrow().node().to_owned();
    container.cluster.kubelet_summary(&node).await?;
    say("waiting for the kubelet's own figure");
    let read = async || {
        container.ask::<Reading>("read the layer", PodCommand::Read(plan.clone())).await.ok()
    };
    let first = read().await?;
    let (since, deadline) =
        (first.began_at?.whole_seconds(), Instant::now() + TIME_FOR_A_FRESH_FIGURE);
    let (mut lowest, mut highest, mut figure) = (first.bytes, first.bytes, None::<KubeletFigure>);
    while Instant::now() < deadline && !figure.is_some_and(agrees_with_kubelet) {
        sleep(Duration::from_secs(2)).await;
        let (Some(summary), Some(Reading { bytes, .. })) =
            (container.cluster.kubelet_summary(&node).await, read().await)
        else {
            break;
        };
        (lowest, highest) = (lowest.min(bytes), highest.max(bytes));
        let fresh = layer_in(&summary, container).filter(|(taken_at, _)| *taken_at > since);
        figure = fresh
            .map(|(_, layer)| KubeletFigure { layer, ours: layer.clamp(lowest, highest) })
            .or(figure);
    }
    figure
}

/// When it was read, in seconds on the node's clock, and its size.
fn layer_in(summary: &Value, container: &Container) -> Option<(i128, Bytes)> {
    let uid = container.state.borrow().uid().to_owned();
    let pod = summary["pods"].as_array()?.iter().find(|pod| pod["podRef"]["uid"] == uid)?;
    let layer =
        &pod["containers"].as_array()?.iter().find(|one| one["name"] == container.name)?["rootfs"];
    let taken_at: jiff::Timestamp = layer["time"].as_str()?.parse().ok()?;
    Some((taken_at.as_second().into(), Bytes(layer["usedBytes"].as_u64()?)))
}
