//! Joins the pods' totals with what else is known of them, and groups them into workloads.

use std::collections::HashSet;

use jiff::Timestamp;

use super::client::Prometheus;
use super::error::PrometheusError;
use super::exporters::{Exporter, KNOWN_EXPORTERS};
use super::pod_facts::PodFacts;
use super::query::Windows;
use super::selector::Requirement;
use super::series::PodKey;
use super::totals::{PodTotal, Totals};
use crate::observe::Scope;
use crate::observe::grouping::Group;
use crate::observe::observation::Observation;
use crate::observe::tally::{Fate, PodPeaks, Tally};
use crate::record::ObservationRecord;
use crate::units::Span;

pub struct HistoryRequest<'a> {
    pub scope: &'a Scope,
    pub since: Span,
    pub metric: Option<&'a str>,
    pub group_by: Option<&'a str>,
}

impl HistoryRequest<'_> {
    pub async fn read(&self, prometheus: &Prometheus) -> Result<Observation, PrometheusError> {
        let selector = Requirement::parse_all(self.scope.labels.as_deref().unwrap_or_default())?;
        // A trivial query comes first. A server that cannot answer even that is down, and splitting
        // the real queries into smaller ones would not help.
        prometheus.ask("query", &[("query", "vector(1)".into())]).await?;
        let seconds = self.since.0.div_ceil(1000).cast_signed();
        let time = Windows::covering(Timestamp::now().as_second(), seconds, 1);
        let mut gaps = Vec::new();
        let mut totals = self.find_exporter(prometheus, time, &mut gaps).await?;

        let labels = selector.iter().map(|term| term.label.as_str()).chain(self.group_by);
        let labels: Vec<_> = labels.collect();
        let namespace = self.scope.namespace.as_deref();
        let facts =
            PodFacts::fetch(prometheus, totals.exporter, namespace, time, !labels.is_empty())
                .await?;
        // A label that no pod has is an error: Prometheus may simply not keep it, which would look
        // the same.
        for label in labels {
            if totals.pods.iter().all(|(pod, total)| label_of(pod, total, &facts, label).is_none())
            {
                let [looked_for, ..] = spellings_of(label);
                return Err(PrometheusError::UnknownPodLabel { label: label.into(), looked_for });
            }
        }
        totals.pods.retain(|pod, total| {
            selector.iter().all(|term| term.allows(label_of(pod, total, &facts, &term.label)))
        });
        if totals.pods.is_empty() {
            return Err(self.no_series(&[totals.exporter]));
        }
        let drawn = totals.fetch_curves(prometheus, self.scope, time).await?;
        let warnings = prometheus.warnings.take();
        gaps.extend(warnings.iter().map(|warning| format!("Prometheus warns: {warning:.400}")));
        Ok(self.group(totals, &facts, drawn, gaps))
    }

    /// Returns the pods' totals from the exporter that knows the most pods. Two exporters' series
    /// cannot be joined, since not all of them give pods' UIDs.
    async fn find_exporter(
        &self,
        prometheus: &Prometheus,
        time: Windows,
        gaps: &mut Vec<String>,
    ) -> Result<Totals<'_>, PrometheusError> {
        let candidates = match self.metric {
            Some(metric) => vec![Exporter::named_by(metric)],
            None => KNOWN_EXPORTERS.to_vec(),
        };
        let mut found = Vec::new();
        for exporter in &candidates {
            found.push(Totals::fetch(prometheus, *exporter, self.scope, time).await?);
        }
        found.retain(|totals| !totals.pods.is_empty());
        found.sort_by_key(|totals| std::cmp::Reverse(totals.pods.len()));
        let mut found = found.into_iter();
        let best = found.next().ok_or_else(|| self.no_series(&candidates))?;
        for other in found {
            let metric = other.exporter.pods;
            gaps.push(format!("{metric} has series too, and was not used: --metric chooses it."));
        }
        Ok(best)
    }

    fn no_series(&self, exporters: &[Exporter]) -> PrometheusError {
        let metrics: Vec<_> = exporters.iter().map(|exporter| exporter.pods).collect();
        let scope = self.scope.to_string();
        PrometheusError::NoSeries { looked_for: metrics.join(", "), scope, since: self.since }
    }

    fn group(
        &self,
        totals: Totals,
        facts: &PodFacts,
        drawn: Windows,
        mut gaps: Vec<String>,
    ) -> Observation {
        let mut tally = Tally::over(Span::seconds((drawn.end - drawn.start()).cast_unsigned()));
        let mut running = HashSet::new();
        let mut knows_roles = true;
        let mut guessed = 0;
        let mut unlabelled = 0;
        for (pod, total) in &totals.pods {
            let known_owner = facts.top_owner(pod);
            guessed += usize::from(known_owner.is_none());
            let owner = known_owner.unwrap_or(Group::guessed_from_name(&pod.namespace, &pod.name));
            let peaks = peaks_of(pod, total, facts, &owner);
            let group = match self.group_by.map(|label| label_of(pod, total, facts, label)) {
                None => owner,
                Some(Some(value)) => Group::of_label(value),
                Some(None) => {
                    unlabelled += 1;
                    continue;
                }
            };
            knows_roles &= peaks.containers.len() <= 1 || facts.knows_roles(pod);
            total.curve.iter().for_each(|(at, size)| tally.draw(&group, *at, *size));
            if total.is_running {
                running.insert(group.clone());
            }
            tally.add(group, peaks);
        }
        tally.drop_small_past_workloads(&running.iter().collect());

        let all = totals.pods.len();
        let grouped_by = match self.group_by {
            Some(label) => format!("the label {label}"),
            None if guessed == all => "the pods' names".to_owned(),
            None => "owner".to_owned(),
        };
        if unlabelled > 0 {
            gaps.push(format!("{unlabelled} of {all} pods lack {grouped_by}, and are left out."));
        }
        if self.group_by.is_none() && guessed > 0 {
            gaps.push(format!(
                "kube-state-metrics has no owner for {guessed} of {all} pods, so those were grouped \
                 by their names, less the endings that controllers add."
            ));
        }
        if !facts.tells_evictions() {
            let gap = "Without kube_pod_status_reason from kube-state-metrics, an evicted pod looks \
                like one that ended.";
            gaps.push(gap.to_owned());
        }
        let source = format!("{} in Prometheus", totals.exporter.pods);
        Observation { tally, about: ObservationRecord { source, grouped_by, gaps }, knows_roles }
    }
}

fn peaks_of(pod: &PodKey, total: &PodTotal, facts: &PodFacts, owner: &Group) -> PodPeaks {
    let times = total.curve.iter().map(|(at, _)| *at);
    // Some servers move the ends of a range query, which leaves the newest pods with no points.
    // Those pods are taken to have been read just now.
    let first = times.clone().min().unwrap_or_else(Timestamp::now);
    let last = times.max().unwrap_or(first);
    let peak = total.peak.unwrap_or_default();
    let fate = if facts.was_evicted(pod) {
        Fate::Evicted
    } else if total.is_running {
        Fate::StillRunning
    } else {
        Fate::Ended
    };
    PodPeaks {
        object: owner.as_object(),
        total: peak,
        containers: facts.containers(pod, peak),
        read_between: total.peak.map(|_| (first, last)),
        request: facts.request(pod),
        fate,
    }
}

fn label_of<'a>(
    pod: &PodKey,
    total: &'a PodTotal,
    facts: &'a PodFacts,
    label: &str,
) -> Option<&'a str> {
    let spellings = spellings_of(label);
    let on_the_series = || spellings.iter().find_map(|name| total.labels.get(name));
    facts.label(pod, &[&spellings[0]]).or_else(|| on_the_series().map(String::as_str))
}

/// Spells a pod's label as kube-state-metrics does, and then as OpenTelemetry's collector may. The
/// bare name is not among them, since a series may have that from the exporter's own pod.
fn spellings_of(label: &str) -> [String; 3] {
    let plain = label.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let mut snake_case = String::new();
    let mut follows_a_word = false;
    for c in plain.chars() {
        if c.is_ascii_uppercase() && follows_a_word {
            snake_case.push('_');
        }
        follows_a_word = c.is_ascii_lowercase() || c.is_ascii_digit();
        snake_case.push(c.to_ascii_lowercase());
    }
    [
        format!("label_{snake_case}"),
        format!("k8s_pod_labels_{plain}"),
        format!("k8s_pod_label_{plain}"),
    ]
}
