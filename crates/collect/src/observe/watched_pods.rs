//! Follows which pods are running, whose they are, and how each one ended.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use model::identity::ContainerRef;
use model::record::{ObservationRecord, time_between};
use units::Span;

use super::evictions::Eviction;
use super::grouping::{Parents, Siblings, guess_owner, top_owner};
use super::observation::Observation;
use super::pod_peaks::PodPeaks;
use super::snapshot::Snapshot;
use super::tally::Tally;
use super::watched_pod::WatchedPod;
use super::{PodReading, RunningPod, Scope};
use crate::cluster::PodStats;

/// A pod that started this long before the watch has hardly been read by its kubelet yet.
const HEAD_START: Span = Span::seconds(20);
/// A controller that still exists has replaced a pod within this time.
const TIME_TO_BE_REPLACED: Span = Span::seconds(300);

pub struct WatchedPods<'a> {
    scope: &'a Scope,
    pub group_by: Option<&'a str>,
    /// When the pods were first listed.
    began: Option<Timestamp>,
    /// The pods that have a node and have not ended, by UID. One that ends moves into `tally`.
    pub running: HashMap<String, WatchedPod>,
    /// The UIDs of the pods that are in `tally`, for as long as the cluster still tells of them.
    counted: HashSet<String>,
    /// The pods that were removed, under their top owner. They have ended unless it replaces them.
    removals: HashMap<ContainerRef, Vec<(ContainerRef, Timestamp)>>,
    /// What went wrong with each node since the pods were last listed.
    pub failed_nodes: HashMap<String, String>,
    pub parents: Parents,
    pub tally: Tally,
    /// The latest sentence about each kind of thing that could not be seen.
    pub gaps: BTreeMap<&'static str, String>,
}

impl<'a> WatchedPods<'a> {
    pub fn new(scope: &'a Scope, group_by: Option<&'a str>, tally: Tally) -> Self {
        Self {
            scope,
            group_by,
            began: None,
            running: HashMap::new(),
            counted: HashSet::new(),
            removals: HashMap::new(),
            failed_nodes: HashMap::new(),
            parents: Parents::new(),
            tally,
            gaps: BTreeMap::new(),
        }
    }

    /// Begins a round of readings, and returns the nodes that have a pod to be read.
    pub fn nodes_to_ask(&mut self, now: Timestamp) -> BTreeSet<String> {
        self.running.values_mut().for_each(|watched| watched.last_asked_for = Some(now));
        self.running.values().filter_map(|watched| watched.pod.node.clone()).collect()
    }

    fn note_what_was_missed(&mut self) {
        for watched in self.running.values_mut().filter(|watched| watched.pod.has_run) {
            match watched.pod.node.as_ref().and_then(|node| self.failed_nodes.get(node)) {
                Some(failure) => drop(watched.peaks.missed.insert("unread", failure.clone())),
                None => watched.note_any_silence(),
            }
        }
        self.failed_nodes.clear();
    }

    pub fn update(&mut self, snapshot: &Snapshot, now: Timestamp) {
        // A node that is taken away fails just before its pods go, and nothing of theirs is lost.
        let in_use = snapshot.pods.iter().filter(|pod| !pod.has_ended).flat_map(|pod| &pod.node);
        let in_use: HashSet<_> = in_use.collect();
        self.failed_nodes.retain(|node, _| in_use.contains(node));
        self.note_what_was_missed();
        let evicted = snapshot.evictions.iter().map(|eviction| &eviction.uid);
        let evicted: HashSet<_> = evicted.chain(&snapshot.unexplained).collect();
        for pod in snapshot.pods.iter().filter(|pod| pod.node.is_some()) {
            let is_news =
                !pod.has_ended || evicted.contains(&pod.uid) || self.saw_the_start_of(pod, now);
            if let Some(watched) = self.running.get_mut(&pod.uid) {
                watched.update(pod.clone(), now);
            } else if is_news && !self.counted.contains(&pod.uid) {
                self.follow(pod, now);
            }
        }
        self.note_evictions(snapshot, now);

        let listed: HashSet<_> = snapshot.pods.iter().map(|pod| &pod.uid).collect();
        let is_over =
            |uid: &String, one: &mut WatchedPod| one.pod.has_ended || !listed.contains(uid);
        for (uid, mut watched) in Vec::from_iter(self.running.extract_if(is_over)) {
            if let Some(error) =
                snapshot.why_no_events.as_ref().filter(|_| !watched.pod.runs_to_end)
            {
                let cause = format!("a pod that went may have been evicted: {error}");
                watched.peaks.missed.insert("events", cause);
            }
            self.counted.insert(uid);
            self.retire(watched, now);
        }
        self.counted.retain(|uid| listed.contains(uid) || evicted.contains(uid));
        self.settle_removals(&snapshot.pods, now);
        let running = self.running.values().map(|watched| &watched.group).collect();
        self.tally.drop_small_past_workloads(&running);
        self.began.get_or_insert(now);
    }

    fn saw_the_start_of(&self, pod: &RunningPod, now: Timestamp) -> bool {
        match pod.started {
            Some(started) => time_between(started, self.began.unwrap_or(now)) <= HEAD_START,
            None => self.began.is_some(),
        }
    }

    fn owner_of(&self, pod: &RunningPod) -> ContainerRef {
        top_owner(&pod.namespace, &pod.name, pod.owner.as_ref(), &self.parents)
    }

    fn follow(&mut self, pod: &RunningPod, now: Timestamp) {
        let owner = self.owner_of(pod);
        let group = match self.group_by {
            None => owner.clone(),
            Some(label) => match pod.labels.get(label).filter(|value| !value.is_empty()) {
                Some(value) => ContainerRef::named(value),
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
        let mut watched = WatchedPod::new(pod.clone(), owner, group, now);
        watched.is_seen_from_its_start = self.saw_the_start_of(pod, now);
        self.running.insert(pod.uid.clone(), watched);
    }

    fn note_evictions(&mut self, snapshot: &Snapshot, now: Timestamp) {
        for uid in &snapshot.unexplained {
            if let Some(watched) = self.running.get_mut(uid) {
                watched.peaks.evicted_at.get_or_insert(now);
            }
        }
        let mut of_unseen_pods = Vec::new();
        for eviction in &snapshot.evictions {
            match self.running.get_mut(&eviction.uid) {
                Some(watched) => {
                    let time = eviction.time.or(Some(now));
                    watched.peaks.note_eviction(&Eviction {
                        pod: Some(watched.pod.clone()),
                        time,
                        ..eviction.clone()
                    })
                }
                None if eviction.pod.is_none() && self.counted.insert(eviction.uid.clone()) => {
                    of_unseen_pods.push(eviction);
                }
                None => {}
            }
        }
        if !of_unseen_pods.is_empty() {
            self.trace_by_name(&of_unseen_pods);
        }
    }

    /// Counts the evictions of pods that were gone before we listed them. Only its name tells whose
    /// such a pod was.
    fn trace_by_name(&mut self, evictions: &[&Eviction]) {
        let named =
            self.running.values().map(|one| (&*one.pod.namespace, &*one.pod.name, &one.group, one));
        let siblings = Siblings::among(named);
        for eviction in evictions {
            let guess = guess_owner(&eviction.namespace, &eviction.name);
            let with_siblings = siblings.of(&eviction.namespace, &eviction.name);
            let mut groups: Vec<_> =
                with_siblings.map(|(group, one)| (group.clone(), Some(one))).collect();
            // Its name does not tell whether the pod had the labels that were asked for.
            let is_in_scope = self.scope.labels.is_none();
            if groups.is_empty() {
                let running = self.running.values().map(|watched| &watched.group);
                let is_its_group = |group: &&ContainerRef| match self.group_by {
                    None => guess.selects(group),
                    Some(_) => is_in_scope && guess.name.ends_with(&format!("-{}", group.name)),
                };
                let known: HashSet<_> =
                    self.tally.workloads.keys().chain(running).filter(is_its_group).collect();
                groups.extend(known.into_iter().map(|group| (group.clone(), None)));
            }
            if groups.is_empty() && is_in_scope {
                if self.group_by.is_none() {
                    groups.push((guess.clone(), None));
                } else {
                    let gap = format!(
                        "{} was evicted and is gone, so its labels are unknown.",
                        eviction.name
                    );
                    self.gaps.insert("untraced", gap);
                }
            }
            for (group, sibling) in groups {
                let owner = sibling.map_or(&guess, |one| &one.peaks.owner).clone();
                let mut peaks = PodPeaks { owner, ..Default::default() };
                peaks.note_eviction(&Eviction {
                    pod: sibling.map(|one| one.pod.clone()),
                    ..(*eviction).clone()
                });
                self.tally.workload(&group).add(peaks);
            }
        }
    }

    fn retire(&mut self, watched: WatchedPod, now: Timestamp) {
        let WatchedPod { pod, group, peaks, .. } = &watched;
        let was_read = peaks.read_between.is_some();
        let ended_well =
            peaks.evicted_at.is_none() && !pod.was_evicted && !(pod.has_failed && pod.runs_to_end);
        if !was_read && peaks.evicted_at.is_none() && (!pod.has_run || pod.was_evicted) {
            return;
        }
        if !was_read && ended_well && pod.runs_to_end {
            self.tally.workload(group).brief_pods += 1;
        } else if was_read && ended_well && watched.is_seen_from_its_start {
            if pod.runs_to_end {
                self.tally.count_an_end(group, now);
            } else {
                self.removals.entry(peaks.owner.clone()).or_default().push((group.clone(), now));
            }
        }
        self.tally.workload(&group.clone()).add(watched.into_peaks(false));
    }

    /// Forgets the removals whose owner still has a pod, and counts those that are old enough as ends.
    fn settle_removals(&mut self, listed: &[RunningPod], now: Timestamp) {
        for pod in listed.iter().filter(|pod| !pod.has_ended) {
            if self.removals.is_empty() {
                return;
            }
            self.removals.remove(&self.owner_of(pod));
        }
        self.count_removals(|at| time_between(at, now) > TIME_TO_BE_REPLACED);
    }

    fn count_removals(&mut self, is_final: impl Fn(Timestamp) -> bool) {
        let settled =
            self.removals.extract_if(|_, removals| removals.iter().all(|(_, at)| is_final(*at)));
        for (group, at) in settled.flat_map(|(_, removals)| removals) {
            if self.tally.workloads.contains_key(&group) {
                self.tally.count_an_end(&group, at);
            }
        }
    }

    /// Takes in a kubelet's statistics. A pod that we have not listed yet is skipped until the next
    /// round.
    pub fn read(&mut self, stats: &PodStats, at: Timestamp) {
        let Some(watched) = self.running.get_mut(&stats.pod_ref.uid) else { return };
        let had_a_figure = watched.peaks.read_between.is_some();
        let reading = PodReading::of(&watched.pod, stats);
        let is_whole = watched.read(&reading, at);
        if is_whole || had_a_figure {
            // The first point of a pod's curve is its peak so far, so that it covers the earlier
            // readings, which lacked some part of the pod.
            let size = if had_a_figure { reading.total } else { watched.peaks.total };
            self.tally.draw(&watched.group, at, size);
        }
        if is_whole {
            self.tally.cover_until(&watched.group, at);
        }
    }

    pub fn finish(mut self) -> Observation {
        self.note_what_was_missed();
        if self.running.is_empty() && self.tally.workloads.is_empty() {
            self.gaps.insert("scope", format!("No pod was found running {}.", self.scope));
        }
        self.count_removals(|_| true);
        let (begun, waiting): (Vec<_>, Vec<_>) =
            self.running.into_values().partition(|one| one.pod.has_run);
        for watched in begun {
            self.tally.workload(&watched.group.clone()).add(watched.into_peaks(true));
        }
        // A pod that has not run has no figure to miss, but its request is reserved.
        for watched in waiting {
            if let Some(workload) = self.tally.workloads.get_mut(&watched.group) {
                workload.add(watched.into_peaks(true));
            }
        }
        let about = ObservationRecord {
            source: "the kubelets".into(),
            grouped_by: self.group_by.map_or("owner".into(), |label| format!("the label {label}")),
            gaps: self.gaps.into_values().collect(),
            ..Default::default()
        };
        Observation { tally: self.tally, about, knows_roles: true }
    }
}
