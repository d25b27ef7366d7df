//! Reads each pod's total disk use from one exporter's series in Prometheus.

use std::collections::{BTreeMap, HashMap};

use units::Bytes;

use super::client::Prometheus;
use super::error::PrometheusError;
use super::exporters::Exporter;
use super::query::{Metric, Question, Windows};
use super::series::{PodKey, Series};
use crate::observe::Scope;
use crate::observe::tally::CURVE_LENGTH;

#[derive(Default)]
pub struct PodTotal {
    /// The pod's highest total. It is `None` if the exporter never gave more than 0.
    pub peak: Option<Bytes>,
    /// The highest total in each window in which the pod was read, under the window's number.
    pub curve: BTreeMap<i64, Bytes>,
    /// In how many slots of each window the pod was read.
    pub slots: BTreeMap<i64, u64>,
    pub is_running: bool,
    pub has_unusable_samples: bool,
    pub node: Option<String>,
    /// The labels of the pod's series, among which a collector may have put the pod's own.
    pub labels: BTreeMap<String, String>,
}

/// A value for each container of a pod, or one under `None` for the whole pod.
type ByPart<'a> = BTreeMap<Option<&'a str>, Bytes>;

pub struct Totals<'a> {
    pub exporter: Exporter<'a>,
    pub pods: BTreeMap<PodKey, PodTotal>,
}

impl<'a> Totals<'a> {
    /// Reads the peak of each pod in the namespace and on the node of `scope`. Its label selector
    /// is applied later.
    ///
    /// The peaks come from an instant query, since some servers move the ends of a range query.
    pub async fn fetch(
        prometheus: &Prometheus,
        exporter: Exporter<'a>,
        scope: &Scope,
        time: Windows,
    ) -> Result<Self, PrometheusError> {
        let mut totals = Self { exporter, pods: BTreeMap::new() };
        let names = exporter.labels;
        let missing = |what, names: &[&str]| PrometheusError::MissingLabel {
            metric: exporter.pods.to_owned(),
            what,
            looked_for: names.join(", "),
        };
        let mut parts = HashMap::<_, HashMap<_, Bytes>>::new();
        for mut series in prometheus.highest(totals.metric(scope), time).await? {
            series.label(names.namespace).ok_or_else(|| missing("a namespace", names.namespace))?;
            let pod = series.pod(names).ok_or_else(|| missing("a pod", names.pod))?;
            let node = series.label(names.node).map(String::from);
            if let Some(wanted) = &scope.node
                && node.as_ref().ok_or_else(|| missing("a node", names.node))? != wanted
            {
                continue;
            }
            let part = [totals.part_of(&series), series.label(&["volume_name"])]
                .map(|name| name.map(String::from));
            let own_parts = parts.entry(pod.clone()).or_default();
            let highest = own_parts.entry(part).or_default();
            *highest = series.peak().unwrap_or_default().max(*highest);
            if own_parts.len() > 1 && !exporter.is_per_container {
                return Err(PrometheusError::NotATotal(exporter.pods.to_owned()));
            }
            let total = totals.pods.entry(pod).or_default();
            total.peak = Some(Bytes::saturating_total(own_parts.values().copied()))
                .filter(|sum| *sum > Bytes::ZERO);
            total.has_unusable_samples |= series.infinite_points().next().is_some();
            total.node = node;
            if exporter.has_its_pods_labels() {
                total.labels.extend(series.labels);
            }
        }
        Ok(totals)
    }

    /// Names the container that a series is for, unless the exporter is known to give whole pods.
    fn part_of<'s>(&self, series: &'s Series) -> Option<&'s str> {
        let gives_whole_pods = self.exporter.is_known() && !self.exporter.is_per_container;
        series.label(self.exporter.labels.container).filter(|_| !gives_whole_pods)
    }

    /// Reads when each pod was read, and returns the windows of the curves.
    pub async fn fetch_curves(
        &mut self,
        prometheus: &Prometheus,
        scope: &Scope,
        time: Windows,
    ) -> Result<Windows, PrometheusError> {
        let metric = self.metric(scope);
        let mut seconds = time.length;
        let (windows, curves) = loop {
            let windows = Windows::covering(time.end, seconds, CURVE_LENGTH.cast_signed());
            let curves = prometheus.highest(metric, windows).await?;
            // A history that is much shorter than was asked for is read again, in finer steps.
            let first = curves.iter().flat_map(Series::points).map(|(at, _)| at.as_second()).min();
            let in_use = first.map_or(seconds, |first| time.end - first + 2 * windows.length);
            if in_use > seconds / 2 || seconds <= time.lately().length {
                break (windows, curves);
            }
            seconds = in_use;
        };
        for (pod, by_window) in self.by_window(&curves, windows, Ord::max) {
            let Some(total) = self.pods.get_mut(&pod) else { continue };
            let sums = by_window
                .into_iter()
                .map(|(number, parts)| (number, Bytes::saturating_total(parts.into_values())));
            total.curve = sums.collect();
        }
        drop(curves);
        let slots = prometheus.answers(Question::Slots, metric, windows).await?;
        for (pod, by_window) in
            self.by_window(&slots, windows, |a, b| Bytes::saturating_total([a, b]))
        {
            let Some(total) = self.pods.get_mut(&pod) else { continue };
            let most =
                |(number, parts): (i64, ByPart)| Some((number, parts.into_values().max()?.0));
            total.slots = by_window.into_iter().filter_map(most).collect();
        }
        for series in prometheus.highest(metric, time.lately()).await? {
            if let Some(total) =
                series.pod(self.exporter.labels).and_then(|pod| self.pods.get_mut(&pod))
            {
                total.is_running = true;
            }
        }
        Ok(windows)
    }

    /// Gives, for each pod and window, a value for each of its parts. `join` joins the answers for
    /// the pieces of a window that had to be split.
    fn by_window<'s>(
        &self,
        all: &'s [Series],
        windows: Windows,
        join: fn(Bytes, Bytes) -> Bytes,
    ) -> HashMap<PodKey, BTreeMap<i64, ByPart<'s>>> {
        let mut by_pod = HashMap::<_, BTreeMap<_, ByPart>>::new();
        for series in all {
            let Some(pod) = series.pod(self.exporter.labels) else { continue };
            let own = by_pod.entry(pod).or_default();
            for (at, value) in series.points() {
                let known = own
                    .entry(windows.number_of(at))
                    .or_default()
                    .entry(self.part_of(series))
                    .or_default();
                *known = join(*known, value);
            }
        }
        by_pod
    }

    pub fn metric<'b>(&self, scope: &'b Scope) -> Metric<'b>
    where
        'a: 'b,
    {
        Metric {
            name: self.exporter.pods,
            labels: self.exporter.labels,
            namespace: scope.namespace.as_deref(),
            with: None,
        }
    }
}
