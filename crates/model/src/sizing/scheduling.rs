//! Works out whether the nodes of an observed cluster have room for larger requests.
//!
//! Selectors and affinities are not followed: a pod may go to its own node, or to any with no taint.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use units::Bytes;

use crate::record::{ObservedNode, ObservedPods, Record};

/// The pods of one workload, with the request that each of them would get.
#[derive(Clone, Copy)]
pub struct ScheduledPods<'a> {
    pub seen: &'a ObservedPods,
    pub count: u64,
    pub request: Bytes,
    /// Whether each pod must stay on its node, as a DaemonSet's must.
    pub is_bound: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Unscheduled {
    pub pods: u64,
    /// How much more the nodes would have to allocate.
    pub lacking: Bytes,
}

impl ScheduledPods<'_> {
    pub fn as_they_are(self) -> Self {
        Self {
            request: self.seen.requested_bytes.unwrap_or_default(),
            count: self.seen.running(),
            ..self
        }
    }

    /// Returns how much more these pods would reserve than they do.
    pub fn increase(self) -> u64 {
        let total = |pods: Self| pods.request.0.saturating_mul(pods.count);
        total(self).saturating_sub(total(self.as_they_are()))
    }
}

/// Returns what the workload's node can allocate, or else the largest node that was observed.
pub fn most_that_a_node_allocates(record: &Record) -> Option<Bytes> {
    let observed = record.observation().into_iter().flat_map(|about| about.cluster.nodes.values());
    let stated = record.node.as_ref().map(|node| node.allocatable_disk);
    stated.or_else(|| observed.map(|node| node.allocatable_bytes).max())
}

/// Takes the pods of `workloads` off their nodes, and schedules them again with their new requests.
pub fn unscheduled(
    nodes: &BTreeMap<String, ObservedNode>,
    workloads: &[ScheduledPods],
) -> Unscheduled {
    let mut room = Room::without(nodes, workloads);
    let mut workloads = workloads.to_vec();
    workloads.sort_by_key(|replicas| (!replicas.is_bound, Reverse(replicas.request)));
    let mut unscheduled = Unscheduled::default();
    for ScheduledPods { seen, count, request, is_bound } in workloads {
        let mut own_nodes = seen.running_on.iter().flat_map(|(node, pods)| {
            (0..*pods).map(move |_| nodes.get_key_value(node).map(|(name, _)| name.as_str()))
        });
        for _ in 0..count.min(MOST_PODS) {
            let own = own_nodes.next().flatten();
            let node = match own {
                Some(own) if is_bound || room.free[own] >= request => Some(own),
                _ => own.into_iter().chain(room.emptiest()).max_by_key(|node| room.free[node]),
            };
            let lacking = node.map_or(Bytes::ZERO, |node| room.reserve(node, request));
            unscheduled.pods += u64::from(lacking > Bytes::ZERO);
            unscheduled.lacking = Bytes::saturating_total([unscheduled.lacking, lacking]);
        }
    }
    unscheduled
}

/// Kubernetes supports no more pods than this in one cluster, whatever a file asks for.
const MOST_PODS: u64 = 150_000;

/// What each node has left to allocate.
struct Room<'a> {
    free: BTreeMap<&'a str, Bytes>,
    /// The nodes that take any pod, from the fullest to the emptiest.
    open: BTreeSet<(Bytes, &'a str)>,
}

impl<'a> Room<'a> {
    fn without(nodes: &'a BTreeMap<String, ObservedNode>, workloads: &[ScheduledPods]) -> Self {
        let mut reserved: BTreeMap<_, _> =
            nodes.iter().map(|(name, node)| (name, node.reserved_bytes)).collect();
        for replicas in workloads {
            for (node, pods) in &replicas.seen.running_on {
                let released = Bytes(replicas.as_they_are().request.0.saturating_mul(*pods));
                if let Some(reserved) = reserved.get_mut(node) {
                    *reserved = reserved.above(released);
                }
            }
        }
        let are_all_tainted = nodes.values().all(|node| node.is_tainted);
        let mut room = Self { free: BTreeMap::new(), open: BTreeSet::new() };
        for (name, node) in nodes {
            let free = node.allocatable_bytes.above(reserved[name]);
            room.free.insert(name, free);
            if are_all_tainted || !node.is_tainted {
                room.open.insert((free, name));
            }
        }
        room
    }

    fn emptiest(&self) -> Option<&'a str> {
        self.open.last().map(|(_, node)| *node)
    }

    /// Reserves as much of `request` as the node has, and returns the rest.
    fn reserve(&mut self, node: &'a str, request: Bytes) -> Bytes {
        let before = self.free[node];
        self.free.insert(node, before.above(request));
        if self.open.remove(&(before, node)) {
            self.open.insert((before.above(request), node));
        }
        request.above(before)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_moves_to_an_open_node_and_a_daemon_does_not() {
        let node = |allocatable, reserved, is_tainted| ObservedNode {
            allocatable_bytes: Bytes(allocatable),
            reserved_bytes: Bytes(reserved),
            is_tainted,
        };
        let nodes = BTreeMap::from([
            ("small".into(), node(10, 6, false)),
            ("large".into(), node(20, 0, false)),
            ("master".into(), node(99, 0, true)),
        ]);
        let seen = ObservedPods {
            running_on: [("small".into(), 1)].into(),
            requested_bytes: Some(Bytes(2)),
            ..Default::default()
        };
        let lacking = |count, request, is_bound| {
            let replicas = ScheduledPods { seen: &seen, count, request: Bytes(request), is_bound };
            let Unscheduled { pods, lacking } = unscheduled(&nodes, &[replicas]);
            (pods, lacking.0)
        };
        assert_eq!(lacking(1, 6, true), (0, 0));
        assert_eq!(lacking(1, 9, true), (1, 3));
        assert_eq!(lacking(2, 9, false), (0, 0));
        assert_eq!(lacking(3, 9, false), (1, 3));
    }
}
