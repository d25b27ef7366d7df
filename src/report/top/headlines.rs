//! The sentences that open `top`'s output: what fills the fullest node, and which pod goes first.

use collect::observe::top::{Disk, NearLimit, NodeTop, PendingPod, Shortage, Survey};
use deploy::sources::listed_out_of;
use units::{Bytes, Quantity, Span};

use super::cause;
use crate::report::document::cell;

/// At most this many pods that are near a limit get a sentence.
const LIMITS_NAMED: usize = 3;
/// The kubelet usually reads a layer at least this often.
const NOTABLE_AGE: Span = Span::seconds(20);

pub fn of(survey: &Survey, context: Option<&str>) -> Vec<String> {
    let nodes = &survey.nodes;
    let mut lines = Vec::new();
    if let Some(node) = nodes.first()
        && let Some(disk) = node.tightest_disk()
    {
        lines.push(about_node(node, disk, nodes.len() > 1));
        lines.extend(cause::of(node, context));
        lines.extend(about_first_pod(node));
    }
    let pressed = nodes.iter().skip(1).filter(|node| node.has_pressure == Some(true));
    if let count @ 1.. = pressed.clone().count() {
        let names = listed_out_of(count, pressed.map(|node| node.name.clone()));
        lines.push(format!("Other nodes under DiskPressure: {names}."));
    }
    lines.extend(about_pending(&survey.pending));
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

pub fn about_pending(pods: &[PendingPod]) -> Option<String> {
    let name = |pod: &PendingPod| {
        let request = pod.request_bytes.map(|bytes| format!(" ({})", Quantity(bytes)));
        format!("{}/{}{}", pod.namespace, pod.name, request.unwrap_or_default())
    };
    let names = listed_out_of(pods.len(), pods.iter().map(name));
    (!pods.is_empty()).then(|| format!("Pending for want of ephemeral storage: {names}."))
}

/// Says how much of the node's allocatable storage its pods request.
pub fn reserved(node: &NodeTop) -> Option<String> {
    let (reserved, allocatable) = node.reserved_bytes.zip(node.allocatable_bytes)?;
    Some(format!("{reserved} of {allocatable}"))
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
    let has_pressure = node.has_pressure == Some(true);
    let state = match distance {
        Some((..0, amount)) => format!("is {amount} past its eviction threshold"),
        Some((_, amount)) if has_pressure => {
            format!("is {amount} short of its eviction threshold again")
        }
        Some((_, amount)) if node.has_nothing_to_free => format!("evicts after {amount} more"),
        Some((_, amount)) => format!("has room for {amount} more before pressure starts"),
        None => format!("has {} free", disk.available_bytes),
    };
    let pressure = if has_pressure { ", and is under DiskPressure" } else { "" };
    let reserved = reserved(node).map(|share| format!(" Pods reserve {share} allocatable."));
    let age = node.age_ms.filter(|age| *age >= NOTABLE_AGE);
    let age = age.map(|age| format!(" The kubelet's figures are {age} old."));
    format!("{subject} {state}{pressure}.{}{}", cell(reserved), cell(age))
}

fn about_first_pod(node: &NodeTop) -> Option<String> {
    let pod = node.pods.first()?;
    let used = pod.used_bytes?;
    let place = match pod.rank? {
        1 => "goes first".to_owned(),
        rank => format!("is the first of these pods to go, at rank {rank}"),
    };
    let reason = match (node.ranked_by, pod.request_bytes.map(Quantity)) {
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
    let unread = match node.unread_pods {
        0 => "",
        _ => "the pods that the kubelet has not read go before all. Of the others, ",
    };
    Some(format!("If it evicts, {unread}{} {place}: {reason}.", pod.title()))
}
