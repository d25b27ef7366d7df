//! The tables of nodes and of pods.

use collect::observe::top::{DiskRole, NodeTop, PodTop};
use units::Quantity;

use super::headlines::{magnitude, reserved, share_of};
use crate::report::document::{Block, Table, cell};
use crate::report::verdicts::request_cell;

/// Without `--details`, each node shows only this many of its pods, and those that are near a limit.
const PODS_SHOWN: usize = 20;
const UNKNOWN: &str = "unknown";

#[derive(Clone, Copy)]
pub struct TopStyle {
    /// Whether each pod's layers, logs and emptyDirs get rows of their own.
    pub containers: bool,
    /// Whether every pod is listed, and every node's disks.
    pub details: bool,
}

pub fn nodes(nodes: &[NodeTop]) -> Block {
    let mut table = Table::new(&[
        "Node",
        ">Disk",
        ">Until pressure",
        ">Used by pods",
        ">Images",
        ">Other",
        ">Inodes until pressure",
        ">Reserved",
        "Note",
    ]);
    for node in nodes {
        if node.disks.is_empty() {
            let mut row = vec![node.name.clone(), UNKNOWN.to_owned()];
            row.resize(table.columns.len(), String::new());
            table.push(row);
        }
        let no_threshold = if node.are_thresholds_known { "never" } else { UNKNOWN };
        for disk in &node.disks {
            let name = match disk.holds {
                DiskRole::All => node.name.clone(),
                DiskRole::Node => format!("{} (logs, emptyDirs)", node.name),
                DiskRole::Pods => format!("{} (pods)", node.name),
                DiskRole::OnlyImages => format!("{} (images)", node.name),
                DiskRole::Images => format!("{} (images, layers)", node.name),
            };
            let bytes = match disk.until_eviction_bytes {
                Some(bytes @ ..0) => format!("{} past", magnitude(bytes)),
                Some(bytes) => magnitude(bytes).to_string(),
                None => no_threshold.to_owned(),
            };
            let inodes = match (disk.until_eviction_inodes, disk.inodes_free) {
                (Some(count), _) => count.to_string(),
                (None, Some(free)) => format!("{no_threshold}; {free} free"),
                (None, None) => UNKNOWN.to_owned(),
            };
            table.push([
                name,
                disk.capacity_bytes.to_string(),
                bytes,
                disk.pods_bytes.to_string(),
                disk.images_bytes.map_or(UNKNOWN.to_owned(), |bytes| bytes.to_string()),
                disk.other_bytes.to_string(),
                inodes,
                cell(
                    reserved(node)
                        .filter(|_| !matches!(disk.holds, DiskRole::Images | DiskRole::OnlyImages)),
                ),
                cell((node.has_pressure == Some(true)).then_some("DiskPressure")),
            ]);
        }
    }
    Block::Verdicts(table.without_empty_columns())
}

/// Returns one table of the pods of all `nodes`, and how many pods it leaves out.
pub fn pods(nodes: &[NodeTop], style: TopStyle) -> (Option<Block>, usize) {
    let mut table =
        Table::new(&["Node", ">Rank", "Pod", ">Used", ">Request", ">Limit", "?Inodes", "Note"]);
    let mut left_out = 0;
    for node in nodes {
        // The headline names the only node.
        let node_cell = cell((nodes.len() > 1).then_some(&node.name));
        for (index, pod) in node.pods.iter().enumerate() {
            if index >= PODS_SHOWN && pod.near_limits.is_empty() && !style.details {
                left_out += 1;
                continue;
            }
            table.push(pod_row(node_cell.clone(), pod));
            if style.containers {
                table.rows.extend(part_rows(pod));
            }
        }
    }
    let has_rows = !table.rows.is_empty();
    (has_rows.then(|| Block::Verdicts(table.without_empty_columns())), left_out)
}

fn pod_row(node: String, pod: &PodTop) -> [String; 8] {
    let mut notes: Vec<_> = pod.near_limits.iter().map(share_of).collect();
    if pod.exempt {
        notes.push("exempt".to_owned());
    } else if pod.request_ignored {
        notes.push("request overlooked".to_owned());
    } else if pod.request_bytes.is_some() && pod.above_request == Some(true) {
        notes.push("above its request".to_owned());
    }
    if pod.priority != 0 && !pod.exempt {
        notes.push(format!("priority {}", pod.priority));
    }
    [
        node,
        cell(pod.rank),
        pod.title(),
        pod.used_bytes.map_or(UNKNOWN.to_owned(), |used| used.to_string()),
        request_cell(pod.request_bytes),
        cell(pod.limit_bytes.map(Quantity)),
        cell(pod.inodes),
        notes.join("; "),
    ]
}

fn part_rows(pod: &PodTop) -> impl Iterator<Item = Vec<String>> {
    pod.parts.iter().map(|part| {
        let name = format!("- {} {}", part.kind, part.name);
        let limit = cell(part.limit_bytes.map(Quantity));
        let blank = String::new;
        vec![blank(), blank(), name, part.used_bytes.to_string(), blank(), limit, blank(), blank()]
    })
}

/// Lists the pods that request no storage, which is all that can be shown to a user who may not
/// read the kubelets.
pub fn pods_with_no_request(nodes: &[NodeTop]) -> Vec<Block> {
    let mut table = Table::new(&["Pod", "Node"]);
    for node in nodes {
        for pod in node.pods.iter().filter(|pod| pod.request_bytes.is_none() && !pod.exempt) {
            table.push([pod.title(), node.name.clone()]);
        }
    }
    if table.rows.is_empty() {
        let text = "Every pod that can be evicted has a request. Whether it is enough is unknown.";
        return vec![Block::Paragraph(text.to_owned())];
    }
    let text = "These pods request no ephemeral storage, so they are the first to go when a disk runs short.";
    vec![Block::Paragraph(text.to_owned()), Block::Verdicts(table)]
}
