//! Tells the pods that were seen from their start to their end from those whose series only stop.

use std::collections::{HashMap, HashSet};

use model::identity::ContainerRef;

use super::client::Prometheus;
use super::error::PrometheusError;
use super::query::{Metric, Question, Windows};
use super::totals::PodTotal;

#[derive(Default)]
pub struct Lives {
    /// The numbers of the windows in which the exporter gave any series, under their node. The
    /// present counts as the window after the last.
    exported: HashMap<Option<String>, HashSet<i64>>,
    exported_anywhere: HashSet<i64>,
    /// The last window in which each top owner had a pod.
    last_of_owner: HashMap<ContainerRef, i64>,
}

impl Lives {
    pub async fn fetch(
        prometheus: &Prometheus,
        metric: Metric<'_>,
        windows: Windows,
    ) -> Result<Self, PrometheusError> {
        let mut lives = Self::default();
        let metric = Metric { namespace: None, ..metric };
        for (asked, number) in [(windows, None), (windows.lately(), Some(windows.count))] {
            for series in prometheus.answers(Question::SeriesOnEachNode, metric, asked).await? {
                let numbers = Vec::from_iter(
                    series.points().map(|(at, _)| number.unwrap_or(windows.number_of(at))),
                );
                let node = series.label(metric.labels.node).map(String::from);
                lives.exported.entry(node).or_default().extend(&numbers);
                lives.exported_anywhere.extend(numbers);
            }
        }
        Ok(lives)
    }

    pub fn note(&mut self, owner: &ContainerRef, total: &PodTotal) {
        let last =
            if total.is_running { Some(i64::MAX) } else { total.curve.keys().last().copied() };
        let known = self.last_of_owner.entry(owner.clone()).or_default();
        *known = last.unwrap_or_default().max(*known);
    }

    /// Returns the window in which the pod ended, if the exporter was at work on both sides of its
    /// life, and no other pod took its place.
    pub fn end_of(&self, owner: &ContainerRef, total: &PodTotal, runs_to_end: bool) -> Option<i64> {
        let (first, last) = total.curve.keys().next().zip(total.curve.keys().last())?;
        let on_its_node = self.exported.get(&total.node).or(self.exported.get(&None))?;
        let was_watched =
            self.exported_anywhere.contains(&(first - 1)) && on_its_node.contains(&(last + 1));
        let was_replaced = !runs_to_end && self.last_of_owner[owner] > *last;
        (was_watched && !was_replaced && !total.is_running).then_some(*last)
    }
}
