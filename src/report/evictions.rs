//! What `evictions` prints: the runs of related evictions, newest first, and the next step for each
//! cause.

use indexmap::IndexSet;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::document::{Block, Document, Table, cell};
use crate::observe::evictions::{Burst, Cause, PastEvictions, bursts};
use crate::record::to_json;
use crate::units::{Bytes, Quantity};

/// The most pods that are named in the row for one run of related evictions.
const PODS_NAMED: usize = 3;

pub fn evictions_document(past: &PastEvictions) -> Document {
    let bursts = bursts(&past.evictions);
    let mut blocks = Vec::new();
    if bursts.is_empty() {
        blocks
            .push(Block::Paragraph("No pod or event tells of an eviction for storage.".to_owned()));
    } else {
        let mut table =
            Table::new(&["Time (UTC)", "Node", "Pods", "Cause", ">Used", ">Request", ">Limit"]);
        table.rows.extend(bursts.iter().rev().map(row));
        blocks.push(Block::Verdicts(table.without_empty_columns()));
        let causes: IndexSet<Cause> = past.evictions.iter().rev().map(|one| one.cause).collect();
        blocks.push(Block::List(
            causes.iter().map(|cause| format!("{cause}: {}", cause.next_step())).collect(),
        ));
    }
    if past.evictions.iter().any(|eviction| eviction.used_bytes.is_some()) {
        let text = "Used is the most that the kubelet recorded, and leaves emptyDirs out.";
        blocks.push(Block::Paragraph(text.to_owned()));
    }
    if past.other_evictions > 0 {
        let count = past.other_evictions;
        blocks.push(Block::Paragraph(format!(
            "Evicted pods whose messages name no cause of storage are left out: {count}."
        )));
    }
    blocks.push(Block::Paragraph(reach_of_events(past)));
    Document(blocks)
}

pub fn evictions_json(past: &PastEvictions) -> String {
    let bursts = bursts(&past.evictions);
    let bursts = bursts.iter().map(|Burst { workload, evictions }| {
        let first = evictions[0];
        json!({
            "namespace": first.namespace, "workload": workload, "node": first.node, "cause": first.cause,
            "from": first.time, "to": evictions[evictions.len() - 1].time, "count": evictions.len(),
        })
    });
    let bursts: Vec<_> = bursts.collect();
    to_json(
        &json!({"evictions": past.evictions, "bursts": bursts, "events_since": past.events_since}),
    )
}

fn reach_of_events(past: &PastEvictions) -> String {
    let missed = "an eviction shows only if its pod is still there, and says that it was evicted";
    match past.events_since {
        Some(time) => {
            format!("The events reach back to {} UTC. Before that, {missed}.", minute_of(time))
        }
        None if past.lacks_events => format!("You lack the right to `list` `events`, so {missed}."),
        None => {
            format!("There are no events, which a cluster keeps for about an hour. So {missed}.")
        }
    }
}

fn minute_of(time: Timestamp) -> String {
    time.strftime("%F %R").to_string()
}

fn row(Burst { workload, evictions }: &Burst) -> Vec<String> {
    let first = evictions[0];
    // The sizes are all of one pod: the one that used the most.
    let largest = evictions.iter().max_by_key(|eviction| eviction.used_bytes).unwrap_or(&first);
    let from = cell(first.time.map(minute_of));
    let to = cell(evictions[evictions.len() - 1].time.map(minute_of));
    let names: Vec<_> = evictions.iter().take(PODS_NAMED).map(|one| one.name.as_str()).collect();
    let more = if evictions.len() > PODS_NAMED { ", ..." } else { "" };
    let pods = match evictions.len() {
        1 => format!("{}/{}", first.namespace, first.name),
        count => format!("{count} of {}/{workload}: {}{more}", first.namespace, names.join(", ")),
    };
    let request = match largest.request_bytes {
        Some(Bytes::ZERO) => "none".to_owned(),
        other => cell(other.map(Quantity)),
    };
    vec![
        if from == to { from } else { format!("{from} to {to}") },
        cell(first.node.as_ref()),
        pods,
        format!("{}{}", first.cause, cell(largest.part.as_ref().map(|part| format!(" of {part}")))),
        cell(largest.used_bytes),
        request,
        cell(largest.limit_bytes.map(Quantity)),
    ]
}
