//! Polls the kubelets for a time. All that is seen lives in [`Watch`] and not in the future that
//! polls, so an interrupt drops that future and loses nothing.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{LocalBoxStream, SelectAll};
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::observation::{Observation, first_few};
use super::tally::Tally;
use super::watched_pods::WatchedPods;
use super::{NEEDS_NODES_PROXY, Scope, for_each_node};
use crate::cluster::{Cluster, ClusterError, Summary};
use crate::record::ObservationRecord;
use crate::units::Span;

/// How long one round of polling waits for its slowest node. An answer that comes later still
/// counts.
const PATIENCE: Duration = Duration::from_secs(5);
/// Nodes come and go too, so only this many of those that failed are remembered.
const MAX_FAILED_NODES: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum WatchError {
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("{0}\n{NEEDS_NODES_PROXY}. With --prometheus, no kubelet is asked")]
    Refused(String),
}

pub struct Watch<'a> {
    cluster: &'a Cluster,
    group_by: Option<&'a str>,
    time: Span,
    pods: WatchedPods<'a>,
    answers: SelectAll<LocalBoxStream<'a, (String, Result<Summary, ClusterError>)>>,
    /// The nodes whose answers are still to come. They are not asked again until then.
    awaited_nodes: HashSet<String>,
    /// The last error of each node that has ever failed.
    failed_nodes: BTreeMap<String, ClusterError>,
    has_any_node_answered: bool,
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
            group_by,
            time,
            pods: WatchedPods::new(cluster, scope, group_by, Tally::over(time)),
            answers: SelectAll::new(),
            awaited_nodes: HashSet::new(),
            failed_nodes: BTreeMap::new(),
            has_any_node_answered: false,
        }
    }

    /// Reads every node once in each `interval`, until the time is up.
    pub async fn run(&mut self, interval: Span, progress: impl Fn(&str)) -> Result<(), WatchError> {
        let started = Instant::now();
        let end = started + self.time.duration();
        let mut next_round = started + interval.duration();
        self.pods.refresh().await?;
        loop {
            self.ask_nodes();
            let _ = timeout(PATIENCE, self.take_answers()).await;
            self.require_the_right()?;
            progress(&self.status(started.elapsed().into()));
            if Instant::now() >= end {
                self.take_answers().await;
                return Ok(());
            }
            let _ = timeout_at(next_round.min(end), self.take_answers()).await;
            sleep_until(next_round.min(end)).await;
            next_round = Instant::now() + interval.duration();
            if let Err(error) = self.pods.refresh().await {
                let gap = format!("For a time, new pods could not be found: {error}");
                self.pods.gaps.insert("pods", gap);
            }
        }
    }

    fn ask_nodes(&mut self) {
        let cluster = self.cluster;
        let mut nodes = self.pods.nodes();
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
            match answer {
                Ok(summary) => {
                    self.has_any_node_answered = true;
                    self.pods.read(&summary, Timestamp::now());
                }
                Err(error) if self.failed_nodes.len() < MAX_FAILED_NODES => {
                    self.failed_nodes.insert(node, error);
                }
                Err(_) => {}
            }
        }
    }

    /// Fails if access to every node's kubelet has been forbidden, since waiting longer would show
    /// nothing.
    fn require_the_right(&self) -> Result<(), WatchError> {
        let is_refusal = |error: &ClusterError| error.status() == Some(403);
        if !self.has_any_node_answered
            && self.failed_nodes.values().all(is_refusal)
            && let Some(error) = self.failed_nodes.values().next()
        {
            return Err(WatchError::Refused(error.to_string()));
        }
        Ok(())
    }

    fn status(&self, elapsed: Span) -> String {
        let mut status = format!("{elapsed} of {}; pods: {}", self.time, self.pods.count());
        if !self.failed_nodes.is_empty() {
            status += &format!("; nodes that have failed: {}", self.failed_nodes.len());
        }
        status
    }

    pub fn finish(self) -> Observation {
        let (tally, mut gaps) = self.pods.finish();
        if let Some((node, error)) = self.failed_nodes.first_key_value() {
            gaps.push(format!(
                "These nodes failed at least once, so a peak of their pods may be missed: {}. For \
                 {node}: {error}",
                first_few(self.failed_nodes.keys().cloned().collect())
            ));
        }
        let grouped_by = self.group_by.map_or("owner".into(), |label| format!("the label {label}"));
        let about = ObservationRecord { source: "the kubelets".into(), grouped_by, gaps };
        Observation { tally, about, knows_roles: true }
    }
}
