//! What `evictions` prints: the runs of related evictions, newest first, and the next step for each
//! cause.

use collect::observe::evictions::{Burst, LimitOrigin, NodeEvent, PastEvictions, bursts};
use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use model::record::to_json;
use serde_json::json;
use units::{Bytes, Quantity};

use super::document::{Block, Document, Table, cell};

/// The most pods that are named in the row for one run of related evictions.
const PODS_NAMED: usize = 3;
const STEPS_SHOWN: usize = 12;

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
        let mut steps = IndexMap::new();
        for eviction in past.evictions.iter().rev() {
            let is_a_default = eviction.limit_from == Some(LimitOrigin::LimitRange);
            let step = format!("{}: {}", eviction.cause, eviction.next_step);
            steps.entry((eviction.cause, is_a_default, &eviction.namespace)).or_insert(step);
        }
        blocks.push(Block::List(
            steps.into_values().collect::<IndexSet<_>>().into_iter().take(STEPS_SHOWN).collect(),
        ));
    }
    blocks.extend(node_events(&past.node_events));
    if past.evictions.iter().any(|eviction| eviction.leaves_out_empty_dirs) {
        let text = "A use that is marked + leaves out the pod's emptyDirs, which the kubelet does not record.";
        blocks.push(Block::Paragraph(text.to_owned()));
    }
    if past.other_evictions > 0 {
        let count = past.other_evictions;
        blocks.push(Block::Paragraph(format!(
            "Evicted pods whose messages name no cause of storage are left out: {count}."
        )));
    }
    blocks.extend(reach_of_events(past).map(Block::Paragraph));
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
        &json!({"evictions": past.evictions, "bursts": bursts, "node_events": past.node_events, "events_since": past.events_since}),
    )
}

fn node_events(events: &[NodeEvent]) -> Vec<Block> {
    if events.is_empty() {
        return Vec::new();
    }
    let mut table = Table::new(&["Time (UTC)", "Node", "Event", ">Times", "Message"]);
    for NodeEvent { node, reason, message, count, time } in events {
        table.push([
            cell(time.map(minute_of)),
            node.clone(),
            reason.clone(),
            count.to_string(),
            message.clone(),
        ]);
    }
    let reasons: IndexSet<_> = events.iter().map(|event| event.reason.as_str()).collect();
    let reasons = Vec::from_iter(reasons).join(", ");
    let next_step = "Their disks are short of room, and `layersize top -A` shows what fills them.";
    vec![
        Block::Paragraph(format!("Nodes report {reasons}. {next_step}")),
        Block::Hint("For those events: --details".to_owned()),
        Block::Detail { summary: "Events of nodes".to_owned(), blocks: vec![table.into_block()] },
    ]
}

/// Says which evictions may be missing. Pasted text is all that the user asked about, so it needs no
/// such sentence.
fn reach_of_events(past: &PastEvictions) -> Option<String> {
    let missed = "an eviction shows only if its pod is still there, and says that it was evicted";
    let is_from_text = past.evictions.iter().any(|eviction| eviction.pod.is_none());
    Some(match past.events_since {
        Some(time) => {
            format!("The events reach back to {} UTC. Before that, {missed}.", minute_of(time))
        }
        None if past.lacks_events => format!("You lack the right to `list` `events`, so {missed}."),
        None if is_from_text => return None,
        None => {
            format!("There are no events, which a cluster keeps for about an hour. So {missed}.")
        }
    })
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
        1 if first.name.is_empty() => "not named".to_owned(),
        1 if first.namespace.is_empty() => first.name.clone(),
        1 => format!("{}/{}", first.namespace, first.name),
        count => format!("{count} of {}/{workload}: {}{more}", first.namespace, names.join(", ")),
    };
    let request = match largest.request_bytes {
        Some(Bytes::ZERO) => "none".to_owned(),
        other => cell(other.map(Quantity)),
    };
    let is_a_default = largest.limit_from == Some(LimitOrigin::LimitRange);
    vec![
        if from == to { from } else { format!("{from} to {to}") },
        cell(first.node.as_ref()),
        pods,
        format!("{}{}", first.cause, cell(largest.part.as_ref().map(|part| format!(" of {part}")))),
        cell(largest.used_bytes) + if largest.leaves_out_empty_dirs { "+" } else { "" },
        request,
        cell(largest.limit_bytes.map(Quantity))
            + if is_a_default { ", from a LimitRange" } else { "" },
    ]
}
