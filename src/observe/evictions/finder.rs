//! Joins pods and events into one eviction for each pod.
//!
//! Neither is enough alone. A pod that exits 0 when it is evicted says only `Succeeded`, and a
//! StatefulSet's is deleted at once. Events, in turn, are gone after an hour.

use indexmap::IndexMap;
use k8s_openapi::api::core::v1::{Event, Pod, PodStatus};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::cause::{Cause, Explanation};
use crate::cluster::{Cluster, ClusterError, Selection};
use crate::observe::{RunningPod, Scope};
use crate::units::Bytes;

const EVICTED: &str = "Evicted";

#[derive(Clone, Debug, Serialize)]
pub struct Eviction {
    pub namespace: String,
    pub name: String,
    pub node: Option<String>,
    pub time: Option<Timestamp>,
    pub cause: Cause,
    /// The container or the emptyDir that passed its limit.
    pub part: Option<String>,
    pub used_bytes: Option<Bytes>,
    pub request_bytes: Option<Bytes>,
    pub limit_bytes: Option<Bytes>,
    pub message: String,
    pub next_step: &'static str,
    /// The pod, if it still exists.
    #[serde(skip)]
    pub pod: Option<RunningPod>,
}

#[derive(Debug)]
pub struct PastEvictions {
    /// The evictions, oldest first.
    pub evictions: Vec<Eviction>,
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
        cluster.list("list pods", &scope.selection_of_pods()?, |pod| finder.add_pod(pod)).await?;
        Ok(finder)
    }

    pub(super) fn add_event(&mut self, event: Event) {
        let exact_time = event.event_time.map(|time| time.0);
        let first_time = event.first_timestamp.map(|time| time.0).or(exact_time);
        let last_time = event.last_timestamp.map(|time| time.0).or(first_time);
        self.events_since = [self.events_since, last_time].into_iter().flatten().min();

        let subject = event.involved_object;
        if event.reason.as_deref() != Some(EVICTED) || subject.kind.as_deref() != Some("Pod") {
            return;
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

    /// Keeps the pod if it, or an event that has been added, says that it was evicted.
    pub(super) fn add_pod(&mut self, pod: Pod) {
        let notice = pod.status.as_ref().and_then(Notice::in_status);
        let created = pod.metadata.creation_timestamp.as_ref().map(|time| time.0);
        let notice = notice.map(|notice| Notice { time: notice.time.or(created), ..notice });
        let uid = pod.metadata.uid.clone().unwrap_or_default();
        let pod = RunningPod::from(pod);
        let key = (pod.namespace.clone(), pod.name.clone(), uid);
        if notice.is_some() || self.events.contains_key(&key) {
            self.pods.insert(key, (pod, notice));
        } else if pod.was_evicted {
            self.evicted_otherwise.push(pod);
        }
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
        PastEvictions {
            evictions,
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
        Self::of(message, time.or(status.start_time.as_ref()).map(|time| time.0), None)
    }
}

impl Eviction {
    fn of((namespace, name, _): PodKey, notice: Notice, pod: Option<RunningPod>) -> Self {
        let Explanation { cause, part, limit, used, request } = notice.explanation;
        // The request in the eviction's message is preferred to the spec's, since it covers the
        // same containers as the use in that message.
        let in_spec = pod.as_ref().map(|pod| pod.request().unwrap_or_default());
        Self {
            namespace,
            name,
            node: pod.as_ref().and_then(|pod| pod.node.clone()).or(notice.node),
            time: notice.time,
            cause,
            part,
            used_bytes: used,
            request_bytes: request.or(in_spec),
            limit_bytes: limit,
            message: notice.message,
            next_step: cause.next_step(),
            pod,
        }
    }
}
