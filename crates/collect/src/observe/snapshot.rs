//! The pods of a scope at one moment, with the evictions that they and their events tell of.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Pod;

use super::evictions::{Cause, Eviction, EvictionFinder};
use super::{RunningPod, Scope};
use crate::cluster::{Cluster, ClusterError, Selection};

pub struct Snapshot {
    /// These include the pods that have ended.
    pub pods: Vec<RunningPod>,
    /// These include those of pods that are gone, whose labels are unknown.
    pub evictions: Vec<Eviction>,
    /// The UIDs of the pods that a kubelet evicted for a cause that it does not name.
    pub unexplained: HashSet<String>,
    pub why_no_events: Option<ClusterError>,
}

impl Snapshot {
    /// A pod that has the annotation `group_by`, and no such label, gets it as a label.
    pub async fn take(
        cluster: &Cluster,
        scope: &Scope,
        group_by: Option<&str>,
    ) -> Result<Self, ClusterError> {
        let mut finder = EvictionFinder::default();
        let of_evictions = Selection {
            namespace: scope.namespace.clone(),
            labels: None,
            fields: Some("reason=Evicted".into()),
        };
        let events =
            cluster.list("list events", &of_evictions, |event| finder.add_event(event)).await;
        let mut pods = Vec::new();
        let keep = |mut pod: Pod| {
            let annotations = pod.metadata.annotations.as_ref();
            if let Some((name, value)) = group_by.and_then(|name| annotations?.get_key_value(name))
            {
                pod.metadata
                    .labels
                    .get_or_insert_default()
                    .entry(name.clone())
                    .or_insert(value.clone());
            }
            pods.push(finder.add_pod(pod));
        };
        cluster.list("list pods", &scope.selection_of_pods()?, keep).await?;
        let past = finder.finish(&Scope { labels: None, ..scope.clone() });
        let mut evictions = past.evictions;
        // A pod that was refused never ran, and so says nothing of its size.
        evictions.retain(|eviction| eviction.cause != Cause::Rejected);
        Ok(Self { pods, evictions, unexplained: past.unexplained, why_no_events: events.err() })
    }
}
