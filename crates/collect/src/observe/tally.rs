//! Adds up what was seen of each workload, in memory that does not grow with the number of its pods.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use indexmap::IndexMap;
use jiff::Timestamp;
use model::identity::ContainerRef;
use model::record::{History, LargePod, SteadyGrowth, StorageLimit, time_between};
use units::{Bytes, Span};

use super::distribution::Distribution;
use super::pod_peaks::{ContainerPeak, Missed, PodPeaks, PodSettings};

/// The number of equal stretches into which an observation's time is divided.
pub const CURVE_LENGTH: u64 = 120;
/// The most workloads that are kept after all their pods have gone. Where each pod has an owner of
/// its own, their number would otherwise grow without end.
pub const MAX_PAST_WORKLOADS: usize = 500;
/// A reading speaks for the time since the one before it, up to this long. Prometheus takes a sample
/// for current for just as long.
pub const REACH_OF_A_READING: Span = Span::seconds(300);

const LARGEST_NAMED: usize = 5;
const MAX_IMAGES: usize = 100;

#[derive(Debug)]
pub struct Tally {
    /// Each is under its pods' top owner, or under the value of the label that they are grouped by.
    pub workloads: BTreeMap<ContainerRef, WorkloadTally>,
    /// The custom resource that controls each of those owners, if one does.
    pub custom_owners: BTreeMap<ContainerRef, ContainerRef>,
    /// The number of past workloads that were dropped, and the highest peak among them.
    pub dropped: (u64, Bytes),
    stretch_ms: i64,
}

#[derive(Debug, Default)]
pub struct WorkloadTally {
    /// The peaks of the pods whose size is known.
    pub peaks: Distribution,
    /// The most that any pod was seen to hold, even in a reading that lacked some part of it.
    pub highest: Bytes,
    /// The pods with the highest peaks, from the highest down.
    pub largest: Vec<LargePod>,
    pub named_volumes: BTreeSet<String>,
    /// The distinct images of the containers on an engine, up to [`MAX_IMAGES`].
    pub images: BTreeSet<String>,
    pub containers: IndexMap<String, ContainerPeak>,
    /// The distinct owners of the pods, as `Kind/name`, and their namespaces. Two are enough to know
    /// that the pods share none.
    pub objects: BTreeSet<String>,
    pub namespaces: BTreeSet<String>,
    pub read_between: Option<(Timestamp, Timestamp)>,
    pub newest: Option<NewestPod>,
    pub running_on: BTreeMap<String, u64>,
    pub evicted_pods: u64,
    pub last_eviction: Option<Timestamp>,
    pub passed_limits: BTreeSet<StorageLimit>,
    /// The number of pods that ran to their end before they could be read.
    pub brief_pods: u64,
    pub missed: Missed,
    stretches: BTreeMap<i64, Stretch>,
    last_reading: Option<Timestamp>,
    has_pods_that_end: bool,
    longest_life: Span,
    /// That of the pod which was seen to grow for longest.
    growth: Option<SteadyGrowth>,
}

#[derive(Debug)]
pub struct NewestPod {
    pub settings: PodSettings,
    pub is_running: bool,
}

#[derive(Clone, Copy, Debug)]
struct Stretch {
    /// The time of the highest reading of any pod, or of whatever else happened first.
    at: Timestamp,
    highest: Option<Bytes>,
    history: History,
}

impl Tally {
    pub fn over(time: Span) -> Self {
        let stretch_ms = i64::try_from(time.0 / CURVE_LENGTH).unwrap_or(i64::MAX).max(1);
        Self {
            workloads: BTreeMap::new(),
            custom_owners: BTreeMap::new(),
            dropped: (0, Bytes::ZERO),
            stretch_ms,
        }
    }

    /// Joins stretches in pairs until a curve can hold `time`, for a watch whose length is not known.
    pub fn widen_to(&mut self, time: Span) {
        while time.0 / self.stretch_ms.unsigned_abs() > CURVE_LENGTH {
            self.stretch_ms *= 2;
            for workload in self.workloads.values_mut() {
                for (number, stretch) in std::mem::take(&mut workload.stretches) {
                    workload
                        .stretches
                        .entry(number / 2)
                        .and_modify(|joined| joined.absorb(stretch))
                        .or_insert(stretch);
                }
            }
        }
    }

    pub fn workload(&mut self, group: &ContainerRef) -> &mut WorkloadTally {
        if !self.workloads.contains_key(group) {
            self.workloads.insert(group.clone(), WorkloadTally::default());
        }
        self.workloads.get_mut(group).expect("it was just inserted")
    }

    fn stretch(&mut self, group: &ContainerRef, at: Timestamp) -> &mut Stretch {
        let number = at.as_millisecond() / self.stretch_ms;
        let empty = Stretch { at, highest: None, history: History::default() };
        self.workload(group).stretches.entry(number).or_insert(empty)
    }

    /// Adds one reading of one pod to its workload's curve.
    pub fn draw(&mut self, group: &ContainerRef, at: Timestamp, size: Bytes) {
        let stretch = self.stretch(group, at);
        if Some(size) > stretch.highest {
            (stretch.at, stretch.highest) = (at, Some(size));
        }
    }

    /// Counts the time since the workload's last reading as covered. Readings must come in order.
    pub fn cover_until(&mut self, group: &ContainerRef, at: Timestamp) {
        let last = self.workload(group).last_reading.replace(at);
        let since = time_between(last.unwrap_or(at), at).min(REACH_OF_A_READING);
        self.stretch(group, at).history.covered_ms.0 += since.0;
    }

    /// Notes that one pod was read for `time` in the stretch of `at`. Its replicas may have been read
    /// at the very same time, so only the longest counts.
    pub fn cover_at_least(&mut self, group: &ContainerRef, at: Timestamp, time: Span) {
        let history = &mut self.stretch(group, at).history;
        history.covered_ms = history.covered_ms.max(time);
    }

    /// Counts a pod that was seen from its start to its end.
    pub fn count_an_end(&mut self, group: &ContainerRef, at: Timestamp) {
        self.stretch(group, at).history.ended_pods += 1;
        self.workload(group).has_pods_that_end = true;
    }

    pub fn forget_ends(&mut self) {
        let stretches = self.workloads.values_mut().flat_map(|one| one.stretches.values_mut());
        stretches.for_each(|stretch| stretch.history.ended_pods = 0);
    }

    /// Drops the smallest of the workloads that are not `running`, if there are too many.
    pub fn drop_small_past_workloads(&mut self, running: &HashSet<&ContainerRef>) {
        let past = self.workloads.iter().filter(|(group, _)| !running.contains(group));
        // An evicted pod's peak is only a lower bound, so its workload is the last to go.
        let mut past: Vec<_> =
            past.map(|(group, one)| (one.evicted_pods > 0, one.highest, group.clone())).collect();
        past.sort();
        past.truncate(past.len().saturating_sub(MAX_PAST_WORKLOADS));
        for (_, peak, group) in past {
            self.workloads.remove(&group);
            self.dropped = (self.dropped.0 + 1, self.dropped.1.max(peak));
        }
    }
}

impl Stretch {
    fn absorb(&mut self, other: Self) {
        if other.highest > self.highest {
            (self.at, self.highest) = (other.at, other.highest);
        }
        self.history.covered_ms.0 += other.history.covered_ms.0;
        self.history.ended_pods += other.history.ended_pods;
    }
}

impl WorkloadTally {
    /// Counts a pod of which nothing more will be seen.
    pub fn add(&mut self, pod: PodPeaks) {
        keep_two(&mut self.objects, pod.owner.to_string());
        keep_two(&mut self.namespaces, pod.owner.namespace.clone().unwrap_or_default());
        self.highest = self.highest.max(pod.total);
        let image = pod.identity.as_ref().and_then(|one| one.image.clone());
        self.images.extend(image.filter(|_| self.images.len() < MAX_IMAGES));
        let of_eviction = pod.evicted_at.filter(|_| pod.has_a_floor).map(|at| (at, at));
        if let Some((first, last)) = pod.read_between.or(of_eviction) {
            let (from, to) = self.read_between.unwrap_or((first, last));
            self.read_between = Some((from.min(first), to.max(last)));
            self.longest_life = self.longest_life.max(time_between(first, last));
            self.peaks.add(pod.total);
            self.largest.extend(pod.identity.map(|one| LargePod { peak_bytes: pod.total, ..one }));
            self.largest.sort_by(|a, b| (b.peak_bytes, &a.name).cmp(&(a.peak_bytes, &b.name)));
            self.largest.truncate(LARGEST_NAMED);
        }
        self.named_volumes.extend(pod.named_volumes);
        self.evicted_pods += u64::from(pod.evicted_at.is_some());
        self.last_eviction = self.last_eviction.max(pod.evicted_at);
        self.passed_limits.extend(pod.passed_limit);
        self.has_pods_that_end |= pod.runs_to_end;
        self.growth = self.growth.into_iter().chain(pod.growth).max_by_key(|one| one.seen_for_ms);
        self.missed.extend(pod.missed);
        if let Some(node) = pod.node.filter(|_| pod.is_running) {
            *self.running_on.entry(node).or_default() += 1;
        }
        let rank = |one: &NewestPod| (one.is_running, one.settings.started, one.settings.request);
        let this = NewestPod { settings: pod.settings, is_running: pod.is_running };
        let is_newest = self.newest.as_ref().is_none_or(|known| rank(&this) >= rank(known));
        if is_newest {
            self.newest = Some(this);
        }
        for (name, container) in pod.containers {
            let known = self.containers.entry(name).or_insert_with(|| container.clone());
            if is_newest {
                known.image.clone_from(&container.image);
            }
            known.raise_to(container);
        }
    }

    /// Returns the highest reading of each stretch of time.
    pub fn curve(&self) -> impl Iterator<Item = (Timestamp, Bytes)> {
        self.stretches.values().filter_map(|stretch| Some((stretch.at, stretch.highest?)))
    }

    /// Returns how much was seen after `time`, or in all.
    pub fn history_after(&self, time: Option<Timestamp>) -> History {
        let mut later =
            self.stretches.values().filter(|stretch| Some(stretch.at) > time).peekable();
        // A part of the stretch in which `time` falls came before it.
        let is_first_whole =
            self.stretches.values().next().is_some_and(|first| Some(first.at) > time);
        later.next_if(|_| !is_first_whole);
        later.fold(History::default(), |sum, Stretch { history, .. }| History {
            covered_ms: Span(sum.covered_ms.0 + history.covered_ms.0),
            ended_pods: sum.ended_pods + history.ended_pods,
        })
    }

    /// Returns the growth that would go on. A young pod that grew, beside a far older one that did
    /// not, was only warming up.
    pub fn lasting_growth(&self) -> Option<SteadyGrowth> {
        self.growth
            .filter(|one| !self.has_pods_that_end && one.seen_for_ms.0 >= self.longest_life.0 / 2)
    }
}

fn keep_two(set: &mut BTreeSet<String>, value: String) {
    if set.len() < 2 {
        set.insert(value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(count: u32) -> Timestamp {
        Timestamp::from_second(count.into()).unwrap()
    }

    #[test]
    fn pods_and_owners_that_come_and_go_take_no_more_room_with_time() {
        let mut tally = Tally::over(Span::seconds(3000));
        let lasting = ContainerRef::named("lasting");
        for count in 1..=3000 {
            let at = second(count);
            let size = Bytes(if count == 7 { 1 << 40 } else { count.into() });
            for group in [lasting.clone(), ContainerRef::named(&count.to_string())] {
                tally.draw(&group, at, size);
                let read_between = Some((at, at));
                tally.workload(&group).add(PodPeaks {
                    total: size,
                    read_between,
                    ..Default::default()
                });
            }
            if count % 100 == 0 {
                tally.drop_small_past_workloads(&HashSet::from([&lasting]));
            }
        }
        assert_eq!(tally.workloads.len(), MAX_PAST_WORKLOADS + 1);
        assert!(tally.workloads.contains_key(&ContainerRef::named("7")));
        let lasting = &tally.workloads[&lasting];
        assert_eq!(lasting.peaks.count(), 3000);
        assert!(lasting.curve().count() as u64 <= CURVE_LENGTH + 1);
        assert!(lasting.curve().any(|(_, size)| size.0 == 1 << 40));
    }

    #[test]
    fn a_watch_of_unknown_length_keeps_its_peak_and_its_history_in_a_short_curve() {
        let mut tally = Tally::over(Span::seconds(12));
        let web = ContainerRef::named("web");
        for count in 0..5000 {
            tally.widen_to(Span::seconds(count.into()));
            tally.draw(&web, second(count), Bytes(if count == 7 { 9 } else { 1 }));
            tally.count_an_end(&web, second(count));
        }
        let web = &tally.workloads[&web];
        assert!(web.curve().count() as u64 <= CURVE_LENGTH + 1);
        assert_eq!(web.curve().next(), Some((second(7), Bytes(9))));
        assert_eq!(web.history_after(None).ended_pods, 5000);
    }

    #[test]
    fn only_the_time_near_a_reading_is_covered() {
        let mut tally = Tally::over(Span::seconds(120_000));
        let web = ContainerRef::named("web");
        for at in [0, 10, 20, 90_000].into_iter().chain((100_000..110_000).step_by(100)) {
            tally.cover_until(&web, second(at));
        }
        let covered = |after| tally.workloads[&web].history_after(after).covered_ms;
        assert_eq!(covered(None), Span::seconds(20 + 300 + 300 + 9900));
        assert_eq!(covered(Some(second(104_500))), Span::seconds(4000));
    }
}
