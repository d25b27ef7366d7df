//! Fetches the selected pods, the other pods on their nodes, and those nodes' storage statistics.

use std::collections::{BTreeMap, HashSet};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Pod;

use super::node::{NodePods, NodeTop};
use super::thresholds::Thresholds;
use crate::cluster::{Cluster, ClusterError};
use crate::observe::{RunningPod, Scope, for_each_node};

const FORBIDDEN: Option<u16> = Some(403);

#[derive(Debug, Default)]
pub struct Survey {
    /// The nodes that have a pod in scope. The one nearest to evicting is first.
    pub nodes: Vec<NodeTop>,
    /// Whether we lack the right to read any of the kubelets.
    pub lacks_nodes_proxy: bool,
    /// Whether we lack the right to list the pods of other namespaces.
    pub lacks_other_pods: bool,
}

pub async fn survey(cluster: &Cluster, scope: &Scope) -> Result<Survey, ClusterError> {
    let mut survey = Survey::default();
    let mut nodes = BTreeMap::<String, NodePods>::new();
    for pod in scope.pods(cluster).await?.into_iter().filter(|pod| !pod.has_ended) {
        if let Some(node) = pod.node.clone() {
            nodes.entry(node).or_default().in_scope.push(pod);
        }
    }
    if let Some(node) = &scope.node {
        nodes.entry(node.clone()).or_default();
    }
    match add_other_pods(cluster, scope, &mut nodes).await {
        Err(error) if error.status() == FORBIDDEN => survey.lacks_other_pods = true,
        outcome => outcome?,
    }

    let mut refusals = 0;
    let mut tops = for_each_node(nodes, |(name, pods)| read_node(cluster, name, pods));
    while let Some((node, is_refused)) = tops.next().await {
        refusals += usize::from(is_refused);
        survey.nodes.push(node);
    }
    survey.lacks_nodes_proxy = refusals > 0 && refusals == survey.nodes.len();
    survey.nodes.sort_by_cached_key(|node| (node.room.is_none(), node.room, node.name.clone()));
    Ok(survey)
}

/// Adds the pods on `nodes` that the command did not select, since they count in the order of
/// eviction too.
async fn add_other_pods(
    cluster: &Cluster,
    scope: &Scope,
    nodes: &mut BTreeMap<String, NodePods>,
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
                && !pod.has_ended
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

/// Returns the node's rows, and whether we were refused the right to read it.
async fn read_node(cluster: &Cluster, name: String, pods: NodePods) -> (NodeTop, bool) {
    let (summary, settings) =
        tokio::join!(cluster.kubelet_summary(&name), cluster.kubelet_settings(&name));
    let is_refused = summary.as_ref().is_err_and(|error| error.status() == FORBIDDEN);
    let mut thresholds = settings.ok().map(Thresholds::of);
    if let Some(thresholds) = thresholds.as_mut().filter(|one| one.reclaim_past_the_threshold()) {
        let status = cluster.node(&name).await.ok().and_then(|node| node.status);
        let mut conditions = status.into_iter().flat_map(|status| status.conditions).flatten();
        thresholds.has_pressure =
            conditions.any(|one| one.type_ == "DiskPressure" && one.status == "True");
    }
    let summary = summary.as_ref().map_err(ToString::to_string);
    (NodeTop::of(name, pods, summary, thresholds.as_ref()), is_refused)
}
