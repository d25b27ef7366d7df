//! Reads what a cluster allows: its nodes' room, its LimitRanges and its quotas.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::{LimitRange, Node, Pod, ResourceQuota};
use model::record::{ObservedCluster, ObservedNode};
use serde::Serialize;
use serde_json::{Value, json};
use units::Bytes;

use super::{RunningPod, Scope};
use crate::cluster::{Cluster, Selection, amount_in};
use model::pod::EPHEMERAL_STORAGE;

#[derive(Default)]
pub struct ClusterFacts {
    /// Its nodes' reserved storage is only that of the pods outside the scope.
    cluster: ObservedCluster,
    /// The kinds of object that could not be listed.
    unread: Vec<&'static str>,
}

impl ClusterFacts {
    /// Reads as much as we may. `in_scope` are the pods that the caller has listed already.
    pub async fn read(cluster: &Cluster, scope: &Scope, in_scope: &[RunningPod]) -> Self {
        let mut facts = Self::default();
        let ObservedCluster { nodes, rules } = &mut facts.cluster;
        let namespace = Selection { namespace: scope.namespace.clone(), ..Selection::default() };
        let everything = Selection::default();

        let keep = |one: LimitRange| rules.extend(storage_rule(one));
        let limit_ranges = cluster.list("list limitranges", &namespace, keep).await;
        let keep = |one: ResourceQuota| rules.extend(storage_rule(one));
        let quotas = cluster.list("list resourcequotas", &namespace, keep).await;
        let all_nodes =
            cluster.list("list nodes", &everything, |node| nodes.extend(room_of(node))).await;
        let mut other_pods = Ok(());
        if !nodes.is_empty() && (!scope.has_whole_nodes() || scope.node.is_some()) {
            let listed: HashSet<_> = in_scope.iter().map(|pod| &pod.uid).collect();
            let keep = |pod: Pod| {
                let pod = RunningPod::from(pod);
                if !listed.contains(&pod.uid) {
                    reserve(nodes, &pod);
                }
            };
            other_pods = cluster.list("list all pods", &everything, keep).await;
        }
        let outcomes = [
            ("limitranges", limit_ranges),
            ("resourcequotas", quotas),
            ("nodes", all_nodes),
            ("the pods of all namespaces", other_pods),
        ];
        facts
            .unread
            .extend(outcomes.iter().filter(|(_, outcome)| outcome.is_err()).map(|(kind, _)| kind));
        facts
    }

    /// Returns the cluster as it is with these pods of the scope.
    pub fn with<'a>(&self, in_scope: impl IntoIterator<Item = &'a RunningPod>) -> ObservedCluster {
        let mut cluster = self.cluster.clone();
        in_scope.into_iter().for_each(|pod| reserve(&mut cluster.nodes, pod));
        cluster
    }

    pub fn gap(&self) -> Option<String> {
        let kinds = self.unread.join(", ");
        (!kinds.is_empty())
            .then(|| format!("We could not list {kinds}, so an edit is not held to those."))
    }
}

fn reserve(nodes: &mut BTreeMap<String, ObservedNode>, pod: &RunningPod) {
    if let Some(node) =
        pod.node.as_ref().filter(|_| !pod.has_ended).and_then(|name| nodes.get_mut(name))
    {
        node.reserved_bytes = Bytes::saturating_total([
            node.reserved_bytes,
            pod.spec.total_request().unwrap_or_default(),
        ]);
    }
}

/// A node has this taint only until it has made room again.
pub const PASSING_TAINT: &str = "node.kubernetes.io/disk-pressure";

fn room_of(node: Node) -> Option<(String, ObservedNode)> {
    let allocatable_bytes = amount_in(node.status?.allocatable.as_ref(), EPHEMERAL_STORAGE)?;
    let spec = node.spec.unwrap_or_default();
    let mut taints = spec.taints.iter().flatten();
    let is_tainted = spec.unschedulable == Some(true)
        || taints.any(|taint| taint.effect != "PreferNoSchedule" && taint.key != PASSING_TAINT);
    Some((
        node.metadata.name?,
        ObservedNode { allocatable_bytes, reserved_bytes: Bytes::ZERO, is_tainted },
    ))
}

/// Returns the manifest of a rule that names ephemeral storage, with no label and no annotation.
fn storage_rule(rule: impl Serialize) -> Option<Value> {
    let mut rule = serde_json::to_value(rule).ok()?;
    let metadata = rule["metadata"].take();
    rule["metadata"] = json!({"name": metadata["name"], "namespace": metadata["namespace"]});
    rule["spec"].to_string().contains(EPHEMERAL_STORAGE).then_some(rule)
}
