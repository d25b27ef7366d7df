//! Follows which pods are running, whose they are, and how each one ended.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::grouping::{Group, Parents, by_owner};
use super::pod::Owner;
use super::tally::{Fate, PodPeaks, Tally};
use super::watched_pod::WatchedPod;
use super::{PodReading, RunningPod, Scope};
use crate::cluster::{Cluster, ClusterError, Selection, Summary};

pub struct WatchedPods<'a> {
    cluster: &'a Cluster,
    scope: &'a Scope,
    group_by: Option<&'a str>,
    /// The pods that have a node and have not ended, by UID. One that ends moves into `tally`.
    running: HashMap<String, WatchedPod>,
    parents: Parents,
    tally: Tally,
    /// The latest sentence about each kind of thing that could not be seen.
    pub gaps: BTreeMap<&'static str, String>,
}

impl<'a> WatchedPods<'a> {
    pub fn new(
        cluster: &'a Cluster,
        scope: &'a Scope,
        group_by: Option<&'a str>,
        tally: Tally,
    ) -> Self {
        Self {
            cluster,
            scope,
            group_by,
            running: HashMap::new(),
            parents: Parents::new(),
            tally,
            gaps: BTreeMap::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.running.len()
    }

    pub fn nodes(&self) -> BTreeSet<String> {
        self.running.values().filter_map(|watched| watched.pod.node.clone()).collect()
    }

    /// Lists the pods again. All calls come before any change, so an interrupt loses no pod.
    pub async fn refresh(&mut self) -> Result<(), ClusterError> {
        let listed = self.scope.pods(self.cluster).await?;
        let (ended, mut listed): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|pod| pod.has_ended);
        listed.retain(|pod| pod.node.is_some());
        self.learn_parents(&listed).await;

        let uids: HashSet<_> = listed.iter().map(|pod| &pod.uid).collect();
        let gone: Vec<_> = self.running.keys().filter(|uid| !uids.contains(uid)).cloned().collect();
        let mut evicted = if gone.is_empty() { HashSet::new() } else { self.evictions().await };
        evicted.extend(ended.into_iter().filter(|pod| pod.was_evicted).map(|pod| pod.uid));
        for uid in gone {
            let Some(watched) = self.running.remove(&uid) else { continue };
            let fate = if evicted.contains(&uid) { Fate::Evicted } else { Fate::Ended };
            self.tally.add(watched.group, PodPeaks { fate, ..watched.peaks });
        }
        listed.into_iter().for_each(|pod| self.follow(pod));
        let running = self.running.values().map(|watched| &watched.group).collect();
        self.tally.drop_small_past_workloads(&running);
        Ok(())
    }

    fn follow(&mut self, pod: RunningPod) {
        if let Some(watched) = self.running.get_mut(&pod.uid) {
            watched.pod = pod;
            return;
        }
        let of_owner = by_owner(&pod.namespace, &pod.name, pod.owner.as_ref(), &self.parents);
        let object = of_owner.as_object();
        let group = match self.group_by {
            None => of_owner,
            Some(label) => match pod.labels.get(label).filter(|value| !value.is_empty()) {
                Some(value) => Group::of_label(value),
                None => {
                    let gap = format!(
                        "Pods without the label {label}, such as {}, are left out.",
                        pod.name
                    );
                    self.gaps.entry("label").or_insert(gap);
                    return;
                }
            },
        };
        let peaks = PodPeaks { object, request: pod.request(), ..Default::default() };
        self.running.insert(pod.uid.clone(), WatchedPod { pod, group, peaks });
    }

    /// Takes in a kubelet's statistics. A pod that we have not listed yet is skipped until the next
    /// round of polling.
    pub fn read(&mut self, summary: &Summary, at: Timestamp) {
        for stats in summary.pods() {
            let Some(watched) = self.running.get_mut(&stats.pod_ref.uid) else { continue };
            let had_a_figure = watched.peaks.read_between.is_some();
            let reading = PodReading::of(&watched.pod, stats);
            if watched.read(&reading, at) {
                // The first point of a pod's curve is its peak so far, so that it covers the
                // earlier readings, which lacked some part of the pod.
                let size = if had_a_figure { reading.total } else { watched.peaks.total };
                self.tally.draw(&watched.group, at, size);
            }
        }
    }

    pub fn finish(mut self) -> (Tally, Vec<String>) {
        if self.running.is_empty() && self.tally.workloads.is_empty() {
            self.gaps.insert("scope", format!("No pod was found running {}.", self.scope));
        }
        for watched in self.running.into_values() {
            self.tally.add(watched.group, watched.peaks);
        }
        (self.tally, self.gaps.into_values().collect())
    }

    /// Reads the controllers of the ReplicaSets and Jobs that own `pods`, if any is new, and forgets
    /// all others.
    async fn learn_parents(&mut self, pods: &[RunningPod]) {
        let key = |pod: &RunningPod| Some((pod.namespace.clone(), pod.owner.clone()?));
        let new_pods = pods.iter().filter(|pod| !self.running.contains_key(&pod.uid));
        let unknown = new_pods.filter_map(key).filter(|key| !self.parents.contains_key(key));
        let kinds: HashSet<_> = unknown.map(|(_, owner)| owner.kind).collect();
        let selection = Selection { namespace: self.scope.namespace.clone(), ..Default::default() };
        for kind in ["ReplicaSet", "Job"].into_iter().filter(|kind| kinds.contains(*kind)) {
            let mut keep = |metadata| remember_parent(&mut self.parents, kind, metadata);
            let listed = if kind == "Job" {
                self.cluster.list("list jobs", &selection, |one: Job| keep(one.metadata)).await
            } else {
                let keep = |one: ReplicaSet| keep(one.metadata);
                self.cluster.list("list replicasets", &selection, keep).await
            };
            if let Err(error) = listed {
                let gap = format!(
                    "The owners of {kind}s were guessed from their names. To know them takes the \
                     right to `list` `{}s`: {error}",
                    kind.to_lowercase()
                );
                self.gaps.insert(kind, gap);
            }
        }
        let in_use: HashSet<_> = pods.iter().filter_map(key).collect();
        self.parents.retain(|key, _| in_use.contains(key));
    }

    /// Returns the UIDs of the pods that events call evicted. A StatefulSet's evicted pod is deleted
    /// at once, and one that exits with 0 says `Succeeded`, so a pod's status is not enough.
    async fn evictions(&mut self) -> HashSet<String> {
        let selection = Selection {
            namespace: self.scope.namespace.clone(),
            labels: None,
            fields: Some("reason=Evicted".into()),
        };
        let mut uids = HashSet::new();
        let keep = |event: Event| uids.extend(event.involved_object.uid);
        if let Err(error) = self.cluster.list("list events", &selection, keep).await {
            let gap = format!("A pod that went may have been evicted unnoticed: {error}");
            self.gaps.insert("events", gap);
        }
        uids
    }
}

fn remember_parent(parents: &mut Parents, kind: &str, metadata: ObjectMeta) {
    let mut owners = metadata.owner_references.into_iter().flatten();
    let controller = owners.find(|owner| owner.controller == Some(true));
    let child = Owner { kind: kind.to_owned(), name: metadata.name.unwrap_or_default() };
    let parent = controller.map(|owner| Owner { kind: owner.kind, name: owner.name });
    parents.insert((metadata.namespace.unwrap_or_default(), child), parent);
}
