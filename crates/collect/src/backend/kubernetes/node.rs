//! Reads a node and its kubelet, if the user has the right to. Most users do not, and the
//! measurement works without it.

use std::time::Duration;

use agent::{ReadLayer, ReadingPlan};
use k8s_openapi::api::core::v1::NodeStatus;
use model::record::{KubeletFigure, LogRotation, Node};
use model::sizing::agrees_with_kubelet;
use tokio::time::{Instant, sleep};
use units::{Bytes, Percent};

use super::container::PodContainer;
use crate::backend::AgentLink;
use crate::cluster::{Cluster, Summary, amount_in};

/// How long to wait for the kubelet to read a layer again. It does so about every 10 s, but under
/// CRI-O only every minute.
const TIME_FOR_A_FRESH_FIGURE: Duration = Duration::from_secs(75);
const TIME_BETWEEN_SUMMARIES: Duration = Duration::from_secs(2);

/// Describes a real node, for working out how many pods fit on it.
pub fn for_capacity(status: &NodeStatus) -> Option<Node> {
    let allocatable = |name| amount_in(status.allocatable.as_ref(), name);
    Some(Node {
        disk: amount_in(status.capacity.as_ref(), "ephemeral-storage")?,
        allocatable_disk: allocatable("ephemeral-storage")?,
        allocatable_memory: allocatable("memory")?,
        // A node lists only its images' compressed sizes, which are no measure of disk use.
        images: None,
        pins: None,
        keeps_compressed: Node::keeps_compressed_by_default(),
        disk_setting: None,
        // A node does not tell its eviction threshold, so this is the kubelet's default for layers.
        eviction_threshold: Percent::FIFTEEN,
        samples: 1,
        max_pods: allocatable("pods")?.0.try_into().ok()?,
        inodes: None,
    })
}

/// Reads how the kubelet of `node` rotates logs.
pub async fn log_rotation(cluster: &Cluster, node: &str) -> Option<LogRotation> {
    let settings = cluster.kubelet_settings(node).await.ok()?;
    let max_size = settings.container_log_max_size?.parse().ok()?;
    let rotation = LogRotation { max_size, max_files: settings.container_log_max_files? };
    rotation.is_within_limits().then_some(rotation)
}

/// Waits for the kubelet to report the size of the container's layer, and pairs that with our own
/// reading.
///
/// The kubelet caches its sizes, so only one that it took from now on counts. A server may go on
/// writing meanwhile, so the kubelet's size is compared with the nearest that we read while
/// waiting.
pub async fn kubelet_figure(
    container: &PodContainer,
    plan: ReadingPlan,
    say: impl Fn(&str),
) -> Option<KubeletFigure> {
    let node = container.state.borrow().node().to_owned();
    container.cluster.kubelet_summary(&node).await.ok()?;
    say("waiting for the kubelet's own figure");
    let first = container.ask(ReadLayer(plan.clone())).await.ok()?;
    let asked_at_second = first.began_at?.whole_seconds();
    let deadline = Instant::now() + TIME_FOR_A_FRESH_FIGURE;
    let mut lowest = first.bytes;
    let mut highest = first.bytes;
    let mut figure = None;
    while Instant::now() < deadline && !figure.is_some_and(agrees_with_kubelet) {
        sleep(TIME_BETWEEN_SUMMARIES).await;
        let Ok(summary) = container.cluster.kubelet_summary(&node).await else { break };
        let Ok(reading) = container.ask(ReadLayer(plan.clone())).await else { break };
        lowest = lowest.min(reading.bytes);
        highest = highest.max(reading.bytes);
        if let Some(layer) = layer_read_after(asked_at_second, &summary, container) {
            figure = Some(KubeletFigure { layer, ours: layer.clamp(lowest, highest) });
        }
    }
    figure
}

/// Returns the layer's size, if the kubelet read it later than `second` on the node's clock.
fn layer_read_after(second: i128, summary: &Summary, container: &PodContainer) -> Option<Bytes> {
    let uid = container.state.borrow().uid().to_owned();
    let pod = summary.pods().iter().find(|pod| pod.pod_ref.uid == uid)?;
    let layer = pod.containers().iter().find(|one| one.name == container.name)?.rootfs.as_ref()?;
    if i128::from(layer.time?.as_second()) > second { layer.used_bytes } else { None }
}
