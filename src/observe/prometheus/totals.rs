//! Reads each pod's total disk use from one exporter's series in Prometheus.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::client::Prometheus;
use super::error::PrometheusError;
use super::exporters::Exporter;
use super::query::{Metric, Windows};
use super::series::{CONTAINER, NAMESPACE, NODE, POD, PodKey, Series};
use crate::observe::Scope;
use crate::observe::tally::CURVE_LENGTH;
use crate::units::Bytes;

/// Prometheus itself takes a series for ended once it has had no sample for this many seconds.
const STALE_AFTER: i64 = 300;

#[derive(Default)]
pub struct PodTotal {
    /// The pod's highest total. It is `None` if the exporter never gave more than 0.
    pub peak: Option<Bytes>,
    /// The highest total in each window in which the pod ran, at that window's end.
    pub curve: Vec<(Timestamp, Bytes)>,
    pub is_running: bool,
    /// The labels of the pod's series, among which a collector may have put the pod's own.
    pub labels: BTreeMap<String, String>,
}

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
        let missing = |what, names: &[&str]| PrometheusError::MissingLabel {
            metric: exporter.pods.to_owned(),
            what,
            looked_for: names.join(", "),
        };
        let all = prometheus.highest(totals.metric(scope), time).await?;
        let mut parts = HashMap::new();
        for series in &all {
            series.label(NAMESPACE).ok_or_else(|| missing("a namespace", NAMESPACE))?;
            let pod = series.pod().ok_or_else(|| missing("a pod", POD))?;
            if let Some(node) = &scope.node
                && series.label(NODE).ok_or_else(|| missing("a node", NODE))? != node
            {
                continue;
            }
            let part = [series.label(CONTAINER), series.label(&["volume_name"])];
            let is_another_part = *parts.entry(pod.clone()).or_insert(part) != part;
            if is_another_part && !exporter.is_known() {
                return Err(PrometheusError::NotATotal(exporter.pods.to_owned()));
            }
            let total = totals.pods.entry(pod).or_default();
            total.peak = total.peak.max(series.peak());
            total.labels.extend(series.labels.clone());
        }
        Ok(totals)
    }

    /// Reads when each pod ran, and returns the time that the curves cover.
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
            let in_use = first.map_or(seconds, |first| time.end - first + windows.length);
            if in_use > seconds / 2 || seconds <= STALE_AFTER {
                break (windows, curves);
            }
            seconds = in_use;
        };
        for series in curves {
            if let Some(total) = series.pod().and_then(|pod| self.pods.get_mut(&pod)) {
                total.curve.extend(series.points());
            }
        }
        let lately = Windows::covering(time.end, STALE_AFTER, 1);
        for series in prometheus.highest(metric, lately).await? {
            if let Some(total) = series.pod().and_then(|pod| self.pods.get_mut(&pod)) {
                total.is_running = true;
            }
        }
        Ok(windows)
    }

    fn metric<'b>(&self, scope: &'b Scope) -> Metric<'b>
    where
        'a: 'b,
    {
        Metric { name: self.exporter.pods, namespace: scope.namespace.as_deref(), with: None }
    }
}
