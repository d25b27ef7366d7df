//! Polls the kubelets for a time. All that is seen lives in [`Watch`] and not in the future that
//! polls, so an interrupt drops that future and loses nothing.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{LocalBoxStream, SelectAll};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use model::identity::ContainerRef;
use model::record::ObservedCluster;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use units::Span;

use super::cluster_facts::ClusterFacts;
use super::grouping::{Parents, controller_of};
use super::kubelets::{age_of, is_stale};
use super::observation::Observation;
use super::snapshot::Snapshot;
use super::tally::Tally;
use super::watched_pods::WatchedPods;
use super::{NEEDS_NODES_PROXY, RunningPod, Scope, for_each_node};
use crate::cluster::{Cluster, ClusterError, NamespacedKind, Selection, Summary};

/// How long one round of polling waits for its slowest node. An answer that comes later still
/// counts.
const PATIENCE: Duration = Duration::from_secs(5);
/// Nodes and their rules change slowly, and reading them may take a list of all the cluster's pods.
const LIFE_OF_THE_FACTS: Duration = Duration::from_secs(300);

const GUESSED: &str = "guessed from their names";
const NOT_FOLLOWED: &str = "not read, so none is found in a custom resource";

#[derive(Debug, thiserror::Error)]
pub enum WatchError {
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("{0}\n{NEEDS_NODES_PROXY}. With --prometheus, no kubelet is asked")]
    Refused(String),
}

pub struct Watch<'a> {
    cluster: &'a Cluster,
    scope: &'a Scope,
    time: Span,
    pods: WatchedPods<'a>,
    /// The pods' direct owners, whose own controllers have been looked for.
    known_owners: HashSet<ContainerRef>,
    facts: Option<(ClusterFacts, Instant)>,
    observed_cluster: ObservedCluster,
    answers: SelectAll<LocalBoxStream<'a, (String, Result<Summary, ClusterError>)>>,
    /// The nodes whose answers are still to come. They are not asked again until then.
    awaited_nodes: HashSet<String>,
    /// A node's refusal, for as long as every node has refused.
    refusal: Option<ClusterError>,
    is_any_node_open_to_us: bool,
    why_pods_were_not_listed: Option<ClusterError>,
}

impl<'a> Watch<'a> {
    pub fn new(
        cluster: &'a Cluster,
        scope: &'a Scope,
        group_by: Option<&'a str>,
        time: Span,
    ) -> Self {
        Self {
            cluster,
            scope,
            time,
            pods: WatchedPods::new(scope, group_by, Tally::over(time)),
            known_owners: HashSet::new(),
            facts: None,
            observed_cluster: ObservedCluster::default(),
            answers: SelectAll::new(),
            awaited_nodes: HashSet::new(),
            refusal: None,
            is_any_node_open_to_us: false,
            why_pods_were_not_listed: None,
        }
    }

    /// Reads every node once in each `interval`, until the time is up.
    pub async fn run(&mut self, interval: Span, progress: impl Fn(&str)) -> Result<(), WatchError> {
        let started = Instant::now();
        let end = started + self.time.duration();
        let mut next_round = started + interval.duration();
        self.list_pods().await?;
        loop {
            self.ask_nodes();
            let _ = timeout(PATIENCE, self.take_answers()).await;
            // If every kubelet is forbidden to us, waiting longer would show nothing.
            if let Some(refusal) = self.refusal.as_ref().filter(|_| !self.is_any_node_open_to_us) {
                return Err(WatchError::Refused(refusal.to_string()));
            }
            progress(&self.status(started.elapsed().into()));
            if Instant::now() >= end {
                self.take_answers().await;
                return Ok(());
            }
            let _ = timeout_at(next_round.min(end), self.take_answers()).await;
            sleep_until(next_round.min(end)).await;
            next_round = Instant::now() + interval.duration();
            if let Err(error) = self.list_pods().await {
                self.why_pods_were_not_listed = Some(error);
            }
        }
    }

    /// All calls come before any change to the pods, so an interrupt loses none of them.
    async fn list_pods(&mut self) -> Result<(), ClusterError> {
        let snapshot = Snapshot::take(self.cluster, self.scope, self.pods.group_by).await?;
        self.learn_parents(&snapshot.pods).await;
        if self.facts.as_ref().is_none_or(|(_, read_at)| read_at.elapsed() > LIFE_OF_THE_FACTS) {
            self.facts = Some((
                ClusterFacts::read(self.cluster, self.scope, &snapshot.pods).await,
                Instant::now(),
            ));
        }
        if let Some((facts, _)) = &self.facts {
            self.observed_cluster = facts.with(&snapshot.pods);
        }
        if let Some(error) = &snapshot.why_no_events {
            let gap = format!("An eviction that left no pod behind would go unnoticed: {error}");
            self.pods.gaps.insert("events", gap);
        }
        self.pods.update(&snapshot, Timestamp::now());
        Ok(())
    }

    /// Reads the controllers of all that owns `pods`, where any is new, and forgets all others.
    async fn learn_parents(&mut self, pods: &[RunningPod]) {
        let mut in_use: HashSet<_> = pods.iter().filter_map(|pod| pod.owner.clone()).collect();
        let of_replica_sets = self.controllers_of::<ReplicaSet>(&in_use, GUESSED).await;
        let of_jobs = self.controllers_of::<Job>(&in_use, GUESSED).await;
        self.pods.parents.extend(of_replica_sets.into_iter().chain(of_jobs));
        self.pods.parents.retain(|child, _| in_use.contains(child));

        in_use.extend(self.pods.parents.values().flatten().cloned());
        if self.pods.group_by.is_none() {
            let all = [
                self.controllers_of::<Deployment>(&in_use, NOT_FOLLOWED).await,
                self.controllers_of::<StatefulSet>(&in_use, NOT_FOLLOWED).await,
                self.controllers_of::<DaemonSet>(&in_use, NOT_FOLLOWED).await,
                self.controllers_of::<CronJob>(&in_use, NOT_FOLLOWED).await,
            ];
            let Tally { custom_owners, workloads, .. } = &mut self.pods.tally;
            custom_owners.extend(
                all.into_iter().flatten().filter_map(|(child, owner)| Some((child, owner?))),
            );
            custom_owners
                .retain(|child, _| in_use.contains(child) || workloads.contains_key(child));
        }
        self.known_owners = in_use;
    }

    /// Lists the objects of one kind, if one that is `in_use` is new. `consequence` says what follows
    /// if we may not.
    async fn controllers_of<Kind: NamespacedKind + k8s_openapi::Resource>(
        &mut self,
        in_use: &HashSet<ContainerRef>,
        consequence: &str,
    ) -> Parents {
        let kind = Kind::KIND;
        let mut parents = Parents::new();
        if !in_use.iter().any(|owner| owner.is_kind(kind) && !self.known_owners.contains(owner)) {
            return parents;
        }
        let keep = |metadata: ObjectMeta| {
            let [namespace, name] = [&metadata.namespace, &metadata.name]
                .map(|text| text.as_deref().unwrap_or_default());
            parents.insert(ContainerRef::new(namespace, kind, name), controller_of(&metadata));
        };
        let selection = Selection { namespace: self.scope.namespace.clone(), ..Default::default() };
        if let Err(error) =
            self.cluster.list_only_metadata::<Kind>("list owners", &selection, keep).await
        {
            let gap = format!(
                "The owners of {kind}s were {consequence}. To know them takes the right to `list` `{}s`: {error}",
                kind.to_lowercase()
            );
            self.pods.gaps.insert(kind, gap);
        }
        parents
    }

    fn ask_nodes(&mut self) {
        let cluster = self.cluster;
        let mut nodes = self.pods.nodes_to_ask(Timestamp::now());
        nodes.retain(|node| self.awaited_nodes.insert(node.clone()));
        let answers = for_each_node(nodes, move |node| async move {
            let summary = cluster.kubelet_summary(&node).await;
            (node, summary)
        });
        self.answers.push(answers.boxed_local());
    }

    async fn take_answers(&mut self) {
        while let Some((node, answer)) = self.answers.next().await {
            self.awaited_nodes.remove(&node);
            let is_refusal = answer.as_ref().is_err_and(|error| error.status() == Some(403));
            self.is_any_node_open_to_us |= !is_refusal;
            let now = Timestamp::now();
            let failure = match answer {
                Ok(summary) => {
                    summary.pods().iter().for_each(|stats| self.pods.read(stats, now));
                    age_of(&summary, now)
                        .filter(is_stale)
                        .map(|age| format!("the figures of the node {node} were {age} old"))
                }
                Err(error) => {
                    let failure = format!("the node {node} failed: {error}");
                    self.refusal = is_refusal.then_some(error);
                    Some(failure)
                }
            };
            self.pods.failed_nodes.extend(failure.map(|failure| (node, failure)));
        }
    }

    fn status(&self, elapsed: Span) -> String {
        let mut status = format!("{elapsed} of {}; pods: {}", self.time, self.pods.running.len());
        if !self.pods.failed_nodes.is_empty() {
            status += &format!("; nodes that fail: {}", self.pods.failed_nodes.len());
        }
        status
    }

    pub fn finish(self) -> Observation {
        let mut observation = self.pods.finish();
        observation.about.cluster = self.observed_cluster;
        observation.about.gaps.extend(self.facts.and_then(|(facts, _)| facts.gap()));
        if let Some(error) = self.why_pods_were_not_listed {
            for workload in observation.tally.workloads.values_mut() {
                workload
                    .missed
                    .insert("list", format!("for a time, new pods could not be found: {error}"));
            }
        }
        observation
    }
}
