//! Joins the pods' totals with what else is known of them, and groups them into workloads.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use model::identity::ContainerRef;
use model::record::{LargePod, ObservationRecord, SteadyGrowth, time_between};
use units::{Bytes, Span};

use super::client::Prometheus;
use super::cluster_facts;
use super::error::PrometheusError;
use super::exporters::{Exporter, KNOWN_EXPORTERS};
use super::lives::Lives;
use super::pod_facts::PodFacts;
use super::query::Windows;
use super::series::PodKey;
use super::totals::{PodTotal, Totals};
use crate::observe::cluster_facts::ClusterFacts;
use crate::observe::evictions::Eviction;
use crate::observe::grouping::{Siblings, guess_owner, is_named_like_a_cron_jobs_pod};
use crate::observe::growth::steady_growth;
use crate::observe::observation::Observation;
use crate::observe::pod_peaks::{Missed, PodPeaks, PodSettings};
use crate::observe::selector::Requirement;
use crate::observe::snapshot::Snapshot;
use crate::observe::tally::{CURVE_LENGTH, REACH_OF_A_READING, Tally};
use crate::observe::{RunningPod, Scope};

/// A container's logs grow to about this size before the kubelet rotates the oldest away.
const GROWTH_OF_LOGS: Bytes = Bytes::mib(64);

/// All that was read about the pods, before they are grouped.
struct Findings<'a> {
    totals: Totals<'a>,
    facts: PodFacts,
    lives: Lives,
    windows: Windows,
    /// The pods as they are now, if Prometheus was reached through a cluster.
    snapshot: Option<Snapshot>,
    /// What puts every workload in doubt.
    missed: Missed,
    about: ObservationRecord,
}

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
        let mut facts =
            PodFacts::fetch(prometheus, totals.exporter, namespace, time, self.group_by.is_some())
                .await?;
        let windows = totals.fetch_curves(prometheus, self.scope, time).await?;
        self.add_unread_pods(prometheus, &mut totals, &mut facts, windows).await?;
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
        let lives = Lives::fetch(prometheus, totals.metric(self.scope), windows).await?;
        let source = format!("{} in Prometheus", totals.exporter.pods);
        let mut about = ObservationRecord { source, gaps, ..Default::default() };
        let snapshot = self.read_the_cluster(prometheus, &mut about).await;
        if snapshot.is_none() {
            about.cluster = cluster_facts::fetch(prometheus, namespace, time).await?;
        }
        let mut missed = Missed::new();
        if let Some(warning) = prometheus.warnings.take().first() {
            missed.insert("partial", format!("Prometheus warns: {warning:.400}"));
        }
        if totals.exporter.is_per_container {
            missed.insert("metric", format!("{} leaves emptyDirs out", totals.exporter.pods));
        }
        Ok(self.group(Findings { totals, facts, lives, windows, snapshot, missed, about }))
    }

    /// Adds the pods that ran while the exporter did, and for which it has no series at all.
    async fn add_unread_pods(
        &self,
        prometheus: &Prometheus,
        totals: &mut Totals<'_>,
        facts: &mut PodFacts,
        windows: Windows,
    ) -> Result<(), PrometheusError> {
        let first = totals.pods.values().filter_map(|total| total.curve.keys().next()).min();
        let seconds = (windows.count - first.map_or(0, |first| first + 1)).max(1) * windows.length;
        let time = Windows::covering(windows.end, seconds, 1);
        let ran =
            facts.fetch_running_times(prometheus, self.scope.namespace.as_deref(), time).await?;
        // Only the exporter's series tell a pod's node.
        for pod in ran.into_iter().filter(|_| self.scope.node.is_none()) {
            let without_uid = PodKey { uid: None, ..pod.clone() };
            if !totals.pods.contains_key(&without_uid) && was_unread(facts.slots_running(&pod), 0) {
                totals.pods.entry(pod).or_default();
            }
        }
        Ok(())
    }

    async fn read_the_cluster(
        &self,
        prometheus: &Prometheus,
        about: &mut ObservationRecord,
    ) -> Option<Snapshot> {
        let cluster = prometheus.cluster()?;
        match Snapshot::take(cluster, self.scope, None).await {
            Ok(snapshot) => {
                let facts = ClusterFacts::read(cluster, self.scope, &snapshot.pods).await;
                about.cluster = facts.with(&snapshot.pods);
                about.gaps.extend(facts.gap());
                Some(snapshot)
            }
            Err(error) => {
                about
                    .gaps
                    .push(format!("What the kubelets recorded of evictions is unknown: {error}"));
                None
            }
        }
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
        found.sort_by_key(|totals| {
            (totals.exporter.is_per_container, std::cmp::Reverse(totals.pods.len()))
        });
        let mut found = found.into_iter();
        let best = found.next().ok_or_else(|| self.no_series(&candidates))?;
        for other in found.filter(|other| !other.exporter.is_per_container) {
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

    fn group(&self, mut found: Findings) -> Observation {
        let Findings { totals, facts, lives, windows, snapshot, missed, about } = &mut found;
        let mut tally = Tally::over(Span::seconds(
            (windows.length * CURVE_LENGTH.cast_signed()).cast_unsigned(),
        ));
        let known_owners: Vec<_> = totals.pods.keys().map(|pod| facts.top_owner(pod)).collect();
        let guessed = known_owners.iter().filter(|owner| owner.is_none()).count();
        let mut pods = Vec::new();
        for ((pod, total), known) in totals.pods.iter().zip(known_owners) {
            let owner = known.unwrap_or_else(|| guess_owner(&pod.namespace, &pod.name));
            lives.note(&owner, total);
            let group = match self.group_by {
                None => Some(owner.clone()),
                Some(label) => label_of(pod, total, facts, label).map(ContainerRef::named),
            };
            pods.extend(group.map(|group| (pod, total, owner, group)));
        }
        let unlabelled = totals.pods.len() - pods.len();
        let mut now = Present::of(snapshot.as_ref());
        let mut running = HashSet::new();
        let mut knows_roles = true;
        for (pod, total, owner, group) in &pods {
            let mut peaks = peaks_of(pod, total, facts, owner, *windows);
            now.add_to(pod, &mut peaks);
            peaks.missed.extend(missed.clone());
            knows_roles &= peaks.containers.len() <= 1 || facts.knows_roles(pod);
            for (number, size) in &total.curve {
                tally.draw(group, windows.end_of(*number), *size);
            }
            for (number, slots) in &total.slots {
                let longest = Span::seconds(windows.length.cast_unsigned()).max(REACH_OF_A_READING);
                let time = Span(slots.saturating_mul(REACH_OF_A_READING.0)).min(longest);
                tally.cover_at_least(group, windows.end_of(*number), time);
            }
            if let Some(last) =
                lives.end_of(owner, total, peaks.runs_to_end).filter(|_| peaks.evicted_at.is_none())
            {
                tally.count_an_end(group, windows.end_of(last));
            }
            running.extend((total.is_running || total.peak.is_none()).then_some(group));
            tally.workload(group).add(peaks);
        }
        // A pod may have been evicted before it was ever scraped.
        if !now.evictions.is_empty() {
            let named = pods
                .iter()
                .map(|(pod, _, owner, group)| (&*pod.namespace, &*pod.name, group, owner));
            let siblings = Siblings::among(named);
            for eviction in now.evictions.into_values().flatten() {
                for (group, owner) in siblings.of(&eviction.namespace, &eviction.name) {
                    let mut peaks = PodPeaks { owner: owner.clone(), ..Default::default() };
                    peaks.note_eviction(eviction);
                    tally.workload(group).add(peaks);
                }
            }
        }
        tally.drop_small_past_workloads(&running);
        about.grouped_by = match self.group_by {
            Some(label) => format!("the label {label}"),
            None if guessed == totals.pods.len() => "the pods' names".to_owned(),
            None => "owner".to_owned(),
        };
        self.note_gaps(&mut found, guessed, unlabelled);
        Observation { tally, about: found.about, knows_roles }
    }

    fn note_gaps(&self, found: &mut Findings, guessed: usize, unlabelled: usize) {
        let ObservationRecord { gaps, grouped_by, .. } = &mut found.about;
        let pods = &found.totals.pods;
        let all = pods.len();
        if unlabelled > 0 {
            gaps.push(format!("{unlabelled} of {all} pods lack {grouped_by}, and are left out."));
        }
        if self.group_by.is_none() && guessed > 0 {
            gaps.push(format!(
                "kube-state-metrics has no owner for {guessed} of {all} pods, so those were grouped \
                 by their names, less the endings that controllers add."
            ));
        }
        if !found.facts.tells_evictions() {
            gaps.push(
                "Without kube-state-metrics, an evicted pod looks like one that ended.".to_owned(),
            );
        }
        let last = pods.values().filter_map(|total| total.curve.keys().last()).max();
        if let Some(last) = last.filter(|_| !pods.values().any(|total| total.is_running)) {
            let age =
                time_between(found.windows.end_of(*last), Timestamp::now()).max(REACH_OF_A_READING);
            gaps.push(format!("These figures are not current: the newest is about {age} old."));
        }
    }
}

/// What the cluster says of its pods now, under their namespace and name.
#[derive(Default)]
struct Present<'a> {
    pods: HashMap<(&'a str, &'a str), &'a RunningPod>,
    evictions: HashMap<(&'a str, &'a str), Vec<&'a Eviction>>,
}

impl<'a> Present<'a> {
    fn of(snapshot: Option<&'a Snapshot>) -> Self {
        let mut present = Self::default();
        for pod in snapshot.iter().flat_map(|snapshot| &snapshot.pods).filter(|pod| !pod.has_ended)
        {
            present.pods.insert((&pod.namespace, &pod.name), pod);
        }
        for eviction in snapshot.iter().flat_map(|snapshot| &snapshot.evictions) {
            present
                .evictions
                .entry((&eviction.namespace, &eviction.name))
                .or_default()
                .push(eviction);
        }
        present
    }

    fn add_to(&mut self, pod: &'a PodKey, peaks: &mut PodPeaks) {
        let key = (pod.namespace.as_str(), pod.name.as_str());
        let is_this_one = |uid: &String| pod.uid.as_ref().is_none_or(|own| own == uid);
        if let Some(running) = self.pods.get(&key).filter(|running| is_this_one(&running.uid)) {
            peaks.settings =
                PodSettings { init_containers: Vec::new(), ..PodSettings::of(running) };
            (peaks.is_running, peaks.node) = (true, running.node.clone());
        }
        for eviction in self
            .evictions
            .get_mut(&key)
            .into_iter()
            .flat_map(|all| all.extract_if(.., |one| is_this_one(&one.uid)))
        {
            peaks.note_eviction(eviction);
        }
    }
}

fn peaks_of(
    pod: &PodKey,
    total: &PodTotal,
    facts: &PodFacts,
    owner: &ContainerRef,
    windows: Windows,
) -> PodPeaks {
    let curve =
        Vec::from_iter(total.curve.iter().map(|(number, size)| (windows.end_of(*number), *size)));
    // Some servers move the ends of a range query, which leaves the newest pods with no points.
    // Those pods are taken to have been read just now.
    let first = curve.first().map_or_else(Timestamp::now, |(at, _)| *at);
    let last = curve.last().map_or(first, |(at, _)| *at);
    let peak = total.peak.unwrap_or_default();
    // Without kube-state-metrics, a pod is known to have run between its first window and its last.
    let between_windows =
        time_between(first, last).0.saturating_sub(windows.length.cast_unsigned() * 1000);
    let slots_running = match facts.slots_running(pod) {
        0 => between_windows / REACH_OF_A_READING.0,
        known => known,
    };
    let mut missed = Missed::new();
    if facts.is_in_a_crash_loop(pod) {
        missed.insert(
            "crash loop",
            format!("{} is in a crash loop, and a kubelet reads only what is running", pod.name),
        );
    }
    if total.has_unusable_samples {
        missed.insert("unread", format!("the samples of {} are no sizes", pod.name));
    } else if was_unread(
        slots_running,
        total.slots.values().fold(0, |sum, slots| slots.saturating_add(sum)),
    ) {
        missed
            .insert("unread", format!("{} ran while the exporter had no figure for it", pod.name));
    }
    let is_more_than_logs = |growth: &SteadyGrowth| {
        growth.per_hour.over(growth.seen_for_ms).is_ok_and(|rise| rise > GROWTH_OF_LOGS)
    };
    PodPeaks {
        owner: owner.clone(),
        identity: Some(LargePod::named(&pod.name, facts.labels_of(pod))),
        total: peak,
        containers: facts.containers(pod, peak),
        read_between: total.peak.map(|_| (first, last)),
        settings: PodSettings { started: Some(first), ..facts.settings(pod) },
        is_running: total.is_running,
        node: total.node.clone(),
        runs_to_end: owner.is_kind("Job")
            || owner.is_kind("CronJob")
            || is_named_like_a_cron_jobs_pod(&pod.name),
        evicted_at: facts.was_evicted(pod).then_some(last),
        growth: steady_growth(&curve).filter(is_more_than_logs),
        missed,
        ..Default::default()
    }
}

/// Says whether a pod went unread for more than a tenth of its life. Two slots are lost to its start
/// and its end anyway.
fn was_unread(slots_running: u64, slots_read: u64) -> bool {
    slots_running.saturating_sub(slots_read) > (slots_running / 10).max(2)
}

fn label_of<'a>(
    pod: &PodKey,
    total: &'a PodTotal,
    facts: &'a PodFacts,
    label: &str,
) -> Option<&'a str> {
    let spellings = spellings_of(label);
    let on_the_series = || spellings.iter().find_map(|name| total.labels.get(name));
    let as_an_annotation = spellings[0].replacen("label_", "annotation_", 1);
    facts
        .label(pod, &[&spellings[0], &as_an_annotation])
        .or_else(|| on_the_series().map(String::as_str))
}

/// Spells a pod's label as kube-state-metrics does, and then as OpenTelemetry's collector may. The
/// bare name is not among them, since a series may have that from the exporter's own pod.
fn spellings_of(label: &str) -> [String; 5] {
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
        format!("k8s.pod.labels.{label}"),
        format!("k8s.pod.label.{label}"),
    ]
}
