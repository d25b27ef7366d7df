//! What `top` prints: first what fills the fullest node and which pod would go, then the pods, and
//! with `--details` their nodes' disks.

mod cause;
mod headlines;
mod tables;

use serde_json::json;
pub use tables::TopStyle;

use super::document::{Block, Document};
use collect::observe::NEEDS_NODES_PROXY;
use collect::observe::top::{DiskRole, NodeTop, PendingPod, Survey};
use model::record::to_json;
use units::Quantity;

/// Without `--details`, the table has only this many of the nodes that are nearest to evicting.
const NODES_SHOWN: usize = 10;
/// A warning about many nodes names only this many.
const NODES_NAMED: usize = 20;

pub fn top_document(survey: &Survey, style: TopStyle, context: Option<&str>) -> Document {
    if survey.nodes.is_empty() || survey.lacks_nodes_proxy {
        let mut blocks =
            Vec::from_iter(headlines::about_pending(&survey.pending).map(Block::Paragraph));
        if survey.nodes.is_empty() {
            blocks.push(Block::Paragraph(format!("No pod is running {}.", survey.scope)));
        } else {
            blocks.extend(tables::pods_with_no_request(&survey.nodes));
        }
        return Document(blocks);
    }
    let count = if style.details { usize::MAX } else { NODES_SHOWN };
    let shown = &survey.nodes[..survey.nodes.len().min(count)];
    let mut blocks = vec![Block::List(headlines::of(survey, context))];
    let (pods, pods_left_out) = tables::pods(shown, style);
    blocks.extend(pods);
    if style.details {
        blocks.push(tables::nodes(shown));
    }
    let nodes_left_out = survey.nodes.len() - shown.len();
    if nodes_left_out + pods_left_out > 0 {
        let hidden = &survey.nodes[shown.len()..];
        let pods_left_out =
            pods_left_out + hidden.iter().map(|node| node.pods.len()).sum::<usize>();
        blocks.push(Block::Paragraph(format!(
            "Not shown, since others go first: {nodes_left_out} of the nodes and {pods_left_out} of the pods. \
             --details lists all."
        )));
    }
    if !style.details {
        blocks.push(Block::Hint("For each node's disks: top --details".to_owned()));
    }
    Document(blocks)
}

pub fn top_json(survey: &Survey) -> String {
    #[derive(serde::Serialize)]
    struct TopJson<'a> {
        nodes: &'a [NodeTop],
        pending: &'a [PendingPod],
        warnings: Vec<serde_json::Value>,
    }
    let warnings = warnings_by_kind(survey).into_iter();
    let warnings = warnings.map(|(kind, message)| json!({"kind": kind, "message": message}));
    to_json(&TopJson {
        nodes: &survey.nodes,
        pending: &survey.pending,
        warnings: warnings.collect(),
    })
}

pub fn top_warnings(survey: &Survey) -> Vec<String> {
    warnings_by_kind(survey).into_iter().map(|(_, message)| message).collect()
}

/// The scheduler holds a request to the node's own disk, even where layers are on a smaller one.
fn requests_above_the_disk(node: &NodeTop) -> impl Iterator<Item = (&'static str, String)> {
    let of_layers = node.disks.iter().find(|disk| disk.holds == DiskRole::Images);
    node.pods.iter().filter_map(move |pod| {
        let capacity = of_layers?.capacity_bytes;
        let request = Quantity(pod.request_bytes.filter(|request| *request > capacity)?);
        let message = format!(
            "{} requests {request}, and the disk that its layers are on has only {capacity}",
            pod.title()
        );
        Some(("request_above_disk", message))
    })
}

fn warnings_by_kind(survey: &Survey) -> Vec<(&'static str, String)> {
    if survey.lacks_nodes_proxy {
        let refusal =
            survey.nodes.iter().find_map(|node| node.error.as_deref()).unwrap_or_default();
        return vec![("missing_right", format!("no use is known: {refusal}\n{NEEDS_NODES_PROXY}"))];
    }
    let mut warnings = Vec::new();
    if survey.lacks_other_pods {
        let message = "a rank depends on every pod of the node, and listing those takes the right to `list` \
                       `pods` in all namespaces. So a node that has others' pods gives no ranks";
        warnings.push(("missing_right", message.to_owned()));
    }
    for node in &survey.nodes {
        if let Some(error) = &node.error {
            warnings.push(("node_unread", format!("{} did not answer: {error}", node.name)));
        }
        if let Some(age) = node.stale_for() {
            warnings.push(("figures_old", format!("the figures of {} are {age} old", node.name)));
        }
    }
    warnings.extend(survey.nodes.iter().flat_map(requests_above_the_disk));
    type Holds = fn(&NodeTop) -> bool;
    let about_nodes: [(_, Holds, _); 3] = [
        (
            "thresholds_unknown",
            |node| !node.are_thresholds_known,
            "the kubelet's settings could not be read, so the distance to eviction is unknown",
        ),
        (
            "separate_image_disk",
            |node| node.disks.len() > 1,
            "images seem to have a disk of their own, so the order is less sure. The ranks are for the disk \
             that is nearer to eviction, where only what is on that disk counts",
        ),
        (
            "pods_unread",
            |node| node.unread_pods > 0,
            "some pods have not been read yet, and have no rank. Until the kubelet has read a pod, it would evict \
             that pod first",
        ),
    ];
    for (kind, holds, text) in about_nodes {
        let nodes = survey.nodes.iter().filter(|node| node.error.is_none() && holds(node));
        let mut names: Vec<_> = nodes.map(|node| node.name.clone()).collect();
        if names.len() > NODES_NAMED {
            let rest = names.split_off(NODES_NAMED);
            names.push(format!("and {} more", rest.len()));
        }
        if !names.is_empty() {
            warnings.push((kind, format!("{}: {text}", names.join(", "))));
        }
    }
    warnings
}
