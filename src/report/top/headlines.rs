//! The sentences that open `top`'s output: which pod would be evicted next, and why.

use collect::observe::top::{Disk, NearLimit, NodeTop, PodTop, Shortage};
use units::{Bytes, Quantity};

/// At most this many pods that are near a limit get a sentence.
const LIMITS_NAMED: usize = 3;

/// Returns the sentences on the fullest node, and on the pods that are near a limit. `nodes` must
/// have the one nearest to evicting first.
pub fn of(nodes: &[NodeTop]) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(node) = nodes.first()
        && let Some(disk) = node.tightest_disk()
    {
        lines.push(about_node(node, disk, nodes.len() > 1));
        lines.extend(node.pods.first().and_then(|pod| about_first_pod(pod, node.ranked_by)));
        if node.ranked_by == Shortage::Bytes
            && disk.pods_bytes.0 < disk.used_bytes.0 / 4
            && is_tight(node)
        {
            lines.push(format!(
                "Pods hold only {} of the {} in use there, so no request can help much: images and other files \
                 fill the disk.",
                disk.pods_bytes, disk.used_bytes
            ));
        }
    }
    let pods = nodes.iter().flat_map(|node| &node.pods);
    let mut near: Vec<_> = pods.filter_map(|pod| Some((pod, pod.near_limits.first()?))).collect();
    near.sort_by_key(|(_, limit)| std::cmp::Reverse(limit.percent()));
    for (pod, limit) in near.iter().take(LIMITS_NAMED) {
        lines.push(format!(
            "{} is at {}, which evicts it even from an empty node.",
            pod.title(),
            share_of(limit)
        ));
    }
    if near.len() > LIMITS_NAMED {
        lines.push(format!("In all, {} pods are near a limit.", near.len()));
    }
    lines
}

pub fn share_of(limit: &NearLimit) -> String {
    format!("{}% of {} ({})", limit.percent(), limit.limit, Quantity(limit.limit_bytes))
}

/// Returns the absolute value of a signed number of bytes.
pub fn magnitude(distance: i128) -> Bytes {
    Bytes(distance.unsigned_abs().try_into().unwrap_or(u64::MAX))
}

/// Says whether less than a fifth of the node's disk may still be filled.
fn is_tight(node: &NodeTop) -> bool {
    node.room.is_some_and(|thousandths| thousandths < 200)
}

fn about_node(node: &NodeTop, disk: &Disk, is_one_of_several: bool) -> String {
    let subject = if is_one_of_several {
        format!("The fullest node, {},", node.name)
    } else {
        format!("The node {}", node.name)
    };
    let distance = match node.ranked_by {
        Shortage::Bytes => {
            disk.until_eviction_bytes.map(|bytes| (bytes, magnitude(bytes).to_string()))
        }
        Shortage::Inodes => {
            disk.until_eviction_inodes.map(|count| (count, format!("{} inodes", count.abs())))
        }
    };
    match distance {
        Some((..0, amount)) => format!("{subject} is {amount} past its eviction threshold."),
        Some((_, amount)) => format!("{subject} evicts after {amount} more."),
        None => format!("{subject} has {} free.", disk.available_bytes),
    }
}

fn about_first_pod(pod: &PodTop, shortage: Shortage) -> Option<String> {
    let used = pod.used_bytes?;
    let place = match pod.rank? {
        1 => "goes first".to_owned(),
        rank => format!("is the first of these pods to go, at rank {rank}"),
    };
    let reason = match (shortage, pod.request_bytes.map(Quantity)) {
        (Shortage::Inodes, _) => {
            format!("it has {} inodes, and a priority of {}", pod.inodes?, pod.priority)
        }
        (_, None) => format!("it uses {used} and has no request"),
        (_, Some(_)) if pod.request_ignored => {
            format!(
                "it uses {used}, and its pod-level `resources` make the kubelet overlook its request"
            )
        }
        (_, Some(request)) if pod.above_request? => {
            format!("it uses {used}, above its request of {request}")
        }
        (_, Some(request)) => {
            format!("it uses {used} of its {request}, and no pod after it is above its request")
        }
    };
    Some(format!("{} {place}: {reason}.", pod.title()))
}
