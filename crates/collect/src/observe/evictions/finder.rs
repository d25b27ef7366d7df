//! Joins pods and events into one eviction for each pod.
//!
//! Neither is enough alone. A pod that exits 0 when it is evicted says only `Succeeded`, and a
//! StatefulSet's is deleted at once. Events, in turn, are gone after an hour.

use std::collections::HashSet;

use indexmap::IndexMap;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Pod, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Serialize;
use units::Bytes;

use super::cause::{Cause, Explanation, names_another_resource};
use super::node_events::NodeEvent;
use crate::cluster::{Cluster, ClusterError, Selection};
use crate::observe::pod::timestamp_of;
use crate::observe::{RunningPod, Scope};

const EVICTED: &str = "Evicted";

#[derive(Clone, Debug, Serialize)]
pub struct Eviction {
    pub namespace: String,
    pub name: String,
    #[serde(skip)]
    pub uid: String,
    pub node: Option<String>,
    pub time: Option<Timestamp>,
    pub cause: Cause,
    /// The container or the emptyDir that passed its limit.
    pub part: Option<String>,
    pub used_bytes: Option<Bytes>,
    /// Whether the pod may have had emptyDirs, which the kubelet leaves out of `used_bytes`.
    pub leaves_out_empty_dirs: bool,
    #[serde(skip)]
    pub use_of_containers: Vec<(String, Bytes)>,
    pub request_bytes: Option<Bytes>,
    pub limit_bytes: Option<Bytes>,
    /// Where the limit came from, if the pod is still there to tell.
    pub limit_from: Option<LimitOrigin>,
    pub message: String,
    pub next_step: String,
    /// The pod, if it still exists.
    #[serde(skip)]
    pub pod: Option<RunningPod>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitOrigin {
    Spec,
    LimitRange,
}

#[derive(Debug)]
pub struct PastEvictions {
    /// The evictions, oldest first.
    pub evictions: Vec<Eviction>,
    pub node_events: Vec<NodeEvent>,
    /// The UIDs of the pods that a kubelet evicted for a cause that it does not name.
    pub unexplained: HashSet<String>,
    /// The time of the oldest event of any kind. An earlier eviction is known only if its pod still
    /// exists and its status says so.
    pub events_since: Option<Timestamp>,
    /// How many pods in scope say that they were evicted, for a cause that is not storage or that we
    /// cannot read.
    pub other_evictions: usize,
    /// Whether we lack the right to list events.
    pub lacks_events: bool,
}

/// A pod's namespace, name and id. A StatefulSet uses a name again, so only the id tells two apart.
type PodKey = (String, String, String);

#[derive(Default)]
pub struct EvictionFinder {
    /// The evicted pods that still exist, each with what its own status says of that.
    pods: IndexMap<PodKey, (RunningPod, Option<Notice>)>,
    events: IndexMap<PodKey, Notice>,
    evicted_otherwise: Vec<RunningPod>,
    unexplained: HashSet<String>,
    node_events: IndexMap<(String, String), NodeEvent>,
    /// The kubeconfig's context, if the user named one.
    pub context: Option<String>,
    events_since: Option<Timestamp>,
    lacks_events: bool,
}

/// What a pod's status or an event says of an eviction.
struct Notice {
    message: String,
    explanation: Explanation,
    time: Option<Timestamp>,
    node: Option<String>,
}

impl EvictionFinder {
    pub async fn in_cluster(cluster: &Cluster, scope: &Scope) -> Result<Self, ClusterError> {
        let mut finder = Self::default();
        // The events come first, so that each pod can be kept or dropped as it is listed.
        let selection = Selection { namespace: scope.namespace.clone(), ..Selection::default() };
        match cluster.list("list events", &selection, |event| finder.add_event(event)).await {
            Err(error) if error.status() == Some(403) => finder.lacks_events = true,
            outcome => outcome?,
        }
        // A node's events are in `default`, which a user of another namespace may not be allowed to read.
        if scope.namespace.as_ref().is_some_and(|namespace| namespace != "default") {
            let fields = Some("involvedObject.kind=Node".into());
            let of_nodes = Selection { namespace: Some("default".into()), labels: None, fields };
            match cluster.list("list events", &of_nodes, |event| finder.add_event(event)).await {
                Err(error) if error.status() == Some(403) => {}
                outcome => outcome?,
            }
        }
        let keep = |pod| drop(finder.add_pod(pod));
        cluster.list("list pods", &scope.selection_of_pods()?, keep).await?;
        Ok(finder)
    }

    pub fn add_event(&mut self, event: Event) {
        let exact_time = event.event_time.map(|time| Time(time.0));
        let first_time = event.first_timestamp.or(exact_time).as_ref().map(timestamp_of);
        let last_time = event.last_timestamp.as_ref().map(timestamp_of).or(first_time);
        self.events_since = [self.events_since, last_time].into_iter().flatten().min();

        let subject = event.involved_object;
        if subject.kind.as_deref() == Some("Node") {
            return self.add_node_event(NodeEvent {
                node: subject.name.unwrap_or_default(),
                reason: event.reason.unwrap_or_default(),
                message: event.message.unwrap_or_default(),
                count: event.count.map_or(1, |count| count.unsigned_abs().into()),
                time: last_time,
            });
        }
        if event.reason.as_deref() != Some(EVICTED) {
            return;
        }
        // Karpenter and others that drain a node use this reason too, and say so in their message.
        if event.message.is_none() {
            self.unexplained.extend(subject.uid.clone());
        }
        let node = event.source.and_then(|source| source.host).or(event.reporting_instance);
        let Some(notice) = Notice::of(event.message, first_time.or(last_time), node) else {
            return;
        };
        let namespace = subject.namespace.or(event.metadata.namespace).unwrap_or_default();
        let key = (namespace, subject.name.unwrap_or_default(), subject.uid.unwrap_or_default());
        // The kubelet reports an eviction again for as long as the pod has not stopped.
        if self.events.get(&key).is_none_or(|known| notice.time < known.time) {
            self.events.insert(key, notice);
        }
    }

    fn add_node_event(&mut self, event: NodeEvent) {
        let key = (event.node.clone(), event.reason.clone());
        if event.is_about_storage()
            && self.node_events.get(&key).is_none_or(|known| known.time < event.time)
        {
            self.node_events.insert(key, event);
        }
    }

    /// Keeps a copy of the pod if it, or an event that has been added, says that it was evicted.
    pub fn add_pod(&mut self, pod: Pod) -> RunningPod {
        let message = pod.status.as_ref().and_then(|status| status.message.as_deref());
        let is_for_another_resource = message.is_some_and(names_another_resource);
        let notice = pod.status.as_ref().and_then(Notice::in_status);
        let created = pod.metadata.creation_timestamp.as_ref().map(timestamp_of);
        let notice = notice.map(|notice| Notice { time: notice.time.or(created), ..notice });
        let uid = pod.metadata.uid.clone().unwrap_or_default();
        let pod = RunningPod::from(pod);
        let key = (pod.namespace.clone(), pod.name.clone(), uid);
        if notice.is_some() || self.events.contains_key(&key) {
            self.pods.insert(key, (pod.clone(), notice));
        } else if pod.was_evicted {
            self.unexplained.extend((!is_for_another_resource).then(|| pod.uid.clone()));
            self.evicted_otherwise.push(pod.clone());
        }
        pod
    }

    /// Returns the evictions in `scope`. A pod that is gone has no labels, so a selector leaves it out.
    pub fn finish(mut self, scope: &Scope) -> PastEvictions {
        let mut evictions = Vec::new();
        for (key, (pod, own_notice)) in self.pods {
            let notice = self.events.swap_remove(&key).or(own_notice);
            evictions.extend(notice.map(|notice| Eviction::of(key, notice, Some(pod))));
        }
        if scope.labels.is_none() {
            evictions.extend(
                self.events.into_iter().map(|(key, notice)| Eviction::of(key, notice, None)),
            );
        }
        let is_in_scope = |namespace: &String, node: &Option<String>| {
            scope.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
                && (scope.node.is_none() || scope.node == *node)
        };
        evictions.retain(|eviction| is_in_scope(&eviction.namespace, &eviction.node));
        self.evicted_otherwise.retain(|pod| is_in_scope(&pod.namespace, &pod.node));
        evictions.sort_by_cached_key(|one| (one.time, one.namespace.clone(), one.name.clone()));
        for eviction in &mut evictions {
            eviction.next_step = eviction.advise(self.context.as_deref());
        }
        self.node_events
            .retain(|(node, _), _| scope.node.as_ref().is_none_or(|wanted| wanted == node));
        PastEvictions {
            evictions,
            node_events: self.node_events.into_values().collect(),
            unexplained: self.unexplained,
            other_evictions: self.evicted_otherwise.len(),
            events_since: self.events_since,
            lacks_events: self.lacks_events,
        }
    }
}

impl Notice {
    fn of(message: Option<String>, time: Option<Timestamp>, node: Option<String>) -> Option<Self> {
        let message = message?.trim().to_owned();
        let explanation = Explanation::of(&message)?;
        Some(Self { message, explanation, time, node: node.filter(|name| !name.is_empty()) })
    }

    fn in_status(status: &PodStatus) -> Option<Self> {
        let conditions = status.conditions.iter().flatten();
        let disruption = conditions.clone().find(|condition| condition.type_ == "DisruptionTarget");
        let message = if status.reason.as_deref() == Some(EVICTED) {
            status.message.clone()
        } else {
            disruption?.message.clone()
        };
        // A pod records no time for its eviction, so that of its last change of condition is taken.
        let time = match disruption {
            Some(condition) => condition.last_transition_time.as_ref(),
            None => {
                conditions.filter_map(|condition| condition.last_transition_time.as_ref()).max()
            }
        };
        Self::of(message, time.or(status.start_time.as_ref()).map(timestamp_of), None)
    }
}

impl Eviction {
    fn of((namespace, name, uid): PodKey, notice: Notice, pod: Option<RunningPod>) -> Self {
        let Explanation { cause, part, limit, used, request, use_of_containers } =
            notice.explanation;
        // The request in the eviction's message is preferred to the spec's, since it covers the
        // same containers as the use in that message.
        let in_spec = pod.as_ref().map(|pod| pod.spec.total_request().unwrap_or_default());
        let has_empty_dirs = |pod: &RunningPod| !pod.spec.empty_dirs.is_empty();
        let origin_in = |pod: &RunningPod| {
            let is_a_default = pod.has_a_limit_from_a_limit_range && cause != Cause::SizeLimit;
            if is_a_default { LimitOrigin::LimitRange } else { LimitOrigin::Spec }
        };
        Self {
            namespace,
            name,
            uid,
            leaves_out_empty_dirs: used.is_some() && pod.as_ref().is_none_or(has_empty_dirs),
            use_of_containers,
            limit_from: limit.and(pod.as_ref()).map(origin_in),
            node: pod.as_ref().and_then(|pod| pod.node.clone()).or(notice.node),
            time: notice.time,
            cause,
            part,
            used_bytes: used,
            request_bytes: request.or(in_spec),
            limit_bytes: limit,
            message: notice.message,
            next_step: String::new(),
            pod,
        }
    }
}
