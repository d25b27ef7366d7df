//! Fetches the selected pods, the other pods on their nodes, and those nodes' storage statistics.

use std::collections::{BTreeMap, HashSet};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, Pod};
use serde::Serialize;
use units::Bytes;

use super::cause::LocalClaims;
use super::node::{NodeObjects, NodeTop};
use super::thresholds::Thresholds;
use crate::cluster::{Cluster, ClusterError, Selection, has_disk_pressure};
use crate::observe::{RunningPod, Scope, for_each_node};

const FORBIDDEN: Option<u16> = Some(403);

#[derive(Debug, Default)]
pub struct Survey {
    pub scope: Scope,
    /// The nodes that are in scope, or have a pod that is. The one nearest to evicting is first.
    pub nodes: Vec<NodeTop>,
    pub pending: Vec<PendingPod>,
    /// Whether we lack the right to read any of the kubelets.
    pub lacks_nodes_proxy: bool,
    /// Whether we lack the right to list the pods of other namespaces.
    pub lacks_other_pods: bool,
}

/// A pod that no node takes for want of ephemeral storage.
#[derive(Debug, Serialize)]
pub struct PendingPod {
    pub namespace: String,
    pub name: String,
    pub request_bytes: Option<Bytes>,
}

type Nodes = BTreeMap<String, NodeObjects>;

pub async fn survey(cluster: &Cluster, scope: &Scope) -> Result<Survey, ClusterError> {
    let mut survey = Survey { scope: scope.clone(), ..Survey::default() };
    let mut nodes = Nodes::new();
    let mut pods = scope.pods(cluster).await?;
    if let Some(node) = &scope.node {
        nodes.entry(node.clone()).or_default();
        let fields = Some("status.phase=Pending".to_owned());
        let pending = Selection { fields, ..scope.selection_of_pods()? };
        let keep =
            |pod: Pod| pods.extend(Some(RunningPod::from(pod)).filter(|pod| pod.node.is_none()));
        cluster.list("list pending pods", &pending, keep).await?;
    }
    for pod in pods {
        if let Some(node) = pod.node.clone() {
            nodes.entry(node).or_default().in_scope.push(pod);
        } else if pod.waits_for_storage {
            let request_bytes = pod.spec.total_request();
            survey.pending.push(PendingPod {
                namespace: pod.namespace,
                name: pod.name,
                request_bytes,
            });
        }
    }
    // A node that only held pods which ran to their end has no bearing on those in scope.
    nodes.retain(|name, node| {
        scope.node.as_ref() == Some(name)
            || node.in_scope.iter().any(|pod| !pod.has_ended || pod.was_evicted)
            || scope.has_whole_nodes()
    });
    add_statuses(cluster, scope, &mut nodes).await;
    match add_other_pods(cluster, scope, &mut nodes).await {
        Err(error) if error.status() == FORBIDDEN => survey.lacks_other_pods = true,
        outcome => outcome?,
    }
    let local_claims = local_claims(cluster, &nodes).await;

    let mut refusals = 0;
    let mut tops = for_each_node(nodes, |(name, objects)| {
        read_node(cluster, name, objects, local_claims.as_ref())
    });
    while let Some((node, is_refused)) = tops.next().await {
        refusals += usize::from(is_refused);
        survey.nodes.push(node);
    }
    survey.lacks_nodes_proxy = refusals > 0 && refusals == survey.nodes.len();
    survey.nodes.sort_by_cached_key(|node| (node.room.is_none(), node.room, node.name.clone()));
    Ok(survey)
}

/// Adds each node's status, if we may list nodes, and drops the nodes that are gone.
async fn add_statuses(cluster: &Cluster, scope: &Scope, nodes: &mut Nodes) {
    let fields = scope.node.as_ref().map(|node| format!("metadata.name={node}"));
    let keep = |node: Node| {
        let name = node.metadata.name.unwrap_or_default();
        if scope.has_whole_nodes() || nodes.contains_key(&name) {
            nodes.entry(name).or_default().status = node.status;
        }
    };
    let _ = cluster.list("list nodes", &Selection { fields, ..Selection::default() }, keep).await;
    nodes.retain(|name, node| {
        node.status.is_some()
            || scope.node.as_ref() == Some(name)
            || node.in_scope.iter().any(|pod| !pod.has_ended)
    });
}

/// Adds the pods on `nodes` that the command did not select, since they count in the order of
/// eviction too.
async fn add_other_pods(
    cluster: &Cluster,
    scope: &Scope,
    nodes: &mut Nodes,
) -> Result<(), ClusterError> {
    let mut others = BTreeMap::<String, Vec<RunningPod>>::new();
    if !scope.has_whole_nodes() && !nodes.is_empty() {
        let in_scope: HashSet<_> =
            nodes.values().flat_map(|node| &node.in_scope).map(|pod| &pod.uid).collect();
        // The API server goes through all pods for each list call, so several nodes share one call
        // with no filter.
        let node = if nodes.len() == 1 { nodes.keys().next().cloned() } else { None };
        let selection = Scope { node, ..Scope::default() }.selection_of_pods()?;
        let keep = |pod: Pod| {
            let pod = RunningPod::from(pod);
            if let Some(node) = pod.node.clone().filter(|node| nodes.contains_key(node))
                && !in_scope.contains(&pod.uid)
            {
                others.entry(node).or_default().push(pod);
            }
        };
        cluster.list("list the other pods of those nodes", &selection, keep).await?;
    }
    for (name, node) in nodes {
        node.others = Some(others.remove(name).unwrap_or_default());
    }
    Ok(())
}

/// Returns `None` if we may not list volumes.
async fn local_claims(cluster: &Cluster, nodes: &Nodes) -> Option<LocalClaims> {
    let mut claims = LocalClaims::new();
    let mut pods =
        nodes.values().flat_map(|node| node.in_scope.iter().chain(node.others.iter().flatten()));
    if pods.any(|pod| !pod.on_node.claims.is_empty()) {
        let keep = |volume: PersistentVolume| {
            let local = volume.spec.filter(|spec| spec.local.is_some() || spec.host_path.is_some());
            let claim = local.and_then(|spec| spec.claim_ref).unwrap_or_default();
            claims.extend(claim.namespace.zip(claim.name));
        };
        cluster.list("list volumes", &Selection::default(), keep).await.ok()?;
    }
    Some(claims)
}

/// Returns the node's rows, and whether we were refused the right to read it.
async fn read_node(
    cluster: &Cluster,
    name: String,
    objects: NodeObjects,
    local_claims: Option<&LocalClaims>,
) -> (NodeTop, bool) {
    let (summary, settings) =
        tokio::join!(cluster.kubelet_summary(&name), cluster.kubelet_settings(&name));
    let is_refused = summary.as_ref().is_err_and(|error| error.status() == FORBIDDEN);
    let has_pressure = objects.status.as_ref().is_some_and(has_disk_pressure);
    let thresholds = settings.ok().map(|settings| Thresholds::of(settings, has_pressure));
    let summary = summary.as_ref().map_err(ToString::to_string);
    (NodeTop::of(name, objects, local_claims, summary, thresholds.as_ref()), is_refused)
}
