//! Adds up what was seen of each workload, in memory that does not grow with the number of its pods.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use jiff::Timestamp;

use super::distribution::Distribution;
use super::grouping::Group;
use crate::record::{EmptyDirRecord, Role};
use crate::units::{Bytes, Span};

/// The number of equal stretches of time in a workload's curve of disk use. The curve keeps the
/// highest reading of each.
pub const CURVE_LENGTH: u64 = 120;
/// The most workloads that are kept after all their pods have gone. Where each pod has an owner of
/// its own, their number would otherwise grow without end.
pub const MAX_PAST_WORKLOADS: usize = 500;

/// The peak disk use of one pod, and of its containers, over its life.
#[derive(Clone, Debug, Default)]
pub struct PodPeaks {
    /// The pod's top owner, as a workload file's `object` would name it.
    pub object: String,
    pub total: Bytes,
    /// The containers whose size is known, by name.
    pub containers: IndexMap<String, ContainerPeak>,
    /// The times of the first and the last reading. A pod with none has an unknown size.
    pub read_between: Option<(Timestamp, Timestamp)>,
    pub request: Option<Bytes>,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fate {
    #[default]
    StillRunning,
    Ended,
    Evicted,
}

#[derive(Clone, Debug, Default)]
pub struct ContainerPeak {
    /// The container's place in the order in which those of its pod start.
    pub position: usize,
    pub role: Role,
    pub image: String,
    pub peak: Bytes,
    /// The peak of each emptyDir that the container mounts, if the source tells them.
    pub empty_dirs: Option<Vec<EmptyDirRecord>>,
}

#[derive(Debug, Default)]
pub struct WorkloadTally {
    pub peaks: Distribution,
    pub containers: IndexMap<String, ContainerPeak>,
    /// The owner that all the pods share, if they do.
    pub object: Option<String>,
    pub read_between: Option<(Timestamp, Timestamp)>,
    /// The request of the pod that was read last.
    pub request: Option<Bytes>,
    pub ended_pods: u64,
    pub evicted_pods: u64,
    pub unread_pods: u64,
    /// The highest reading of any pod in each stretch of time, under the stretch's number.
    pub curve: BTreeMap<i64, (Timestamp, Bytes)>,
}

#[derive(Debug)]
pub struct Tally {
    pub workloads: BTreeMap<Group, WorkloadTally>,
    /// The number of past workloads that were dropped, and the highest peak among them.
    pub dropped: (u64, Bytes),
    stretch_ms: i64,
}

impl Tally {
    pub fn over(time: Span) -> Self {
        let stretch_ms = i64::try_from(time.0 / CURVE_LENGTH).unwrap_or(i64::MAX).max(1);
        Self { workloads: BTreeMap::new(), dropped: (0, Bytes::ZERO), stretch_ms }
    }

    /// Adds one reading of one pod to its workload's curve.
    pub fn draw(&mut self, group: &Group, at: Timestamp, size: Bytes) {
        let curve = &mut self.workloads.entry(group.clone()).or_default().curve;
        let highest = curve.entry(at.as_millisecond() / self.stretch_ms).or_insert((at, size));
        if size > highest.1 {
            *highest = (at, size);
        }
    }

    /// Counts a pod of which nothing more will be seen.
    pub fn add(&mut self, group: Group, pod: PodPeaks) {
        let workload = self.workloads.entry(group).or_default();
        workload.evicted_pods += u64::from(pod.fate == Fate::Evicted);
        let Some((first, last)) = pod.read_between else {
            workload.unread_pods += 1;
            return;
        };
        let is_first_pod = workload.read_between.is_none();
        if is_first_pod {
            workload.object = Some(pod.object);
        } else if workload.object.as_ref() != Some(&pod.object) {
            workload.object = None;
        }
        let (from, to) = workload.read_between.unwrap_or((first, last));
        let is_latest = last >= to;
        workload.read_between = Some((from.min(first), to.max(last)));
        if is_latest {
            workload.request = pod.request;
        }
        workload.ended_pods += u64::from(pod.fate == Fate::Ended);
        workload.peaks.add(pod.total);
        for (name, container) in pod.containers {
            let known = workload.containers.entry(name).or_insert_with(|| container.clone());
            if is_latest {
                known.image.clone_from(&container.image);
            }
            known.raise_to(container);
        }
    }

    /// Drops the smallest of the workloads that are not `running`, if there are too many.
    pub fn drop_small_past_workloads(&mut self, running: &HashSet<&Group>) {
        let past = self.workloads.iter().filter(|(group, _)| !running.contains(group));
        // An evicted pod's peak is only a lower bound, so its workload is the last to go.
        let mut past: Vec<_> = past
            .map(|(group, one)| (one.evicted_pods > 0, one.peaks.largest(), group.clone()))
            .collect();
        past.sort();
        past.truncate(past.len().saturating_sub(MAX_PAST_WORKLOADS));
        for (_, peak, group) in past {
            self.workloads.remove(&group);
            self.dropped = (self.dropped.0 + 1, self.dropped.1.max(peak.unwrap_or_default()));
        }
    }
}

impl ContainerPeak {
    pub fn raise_to(&mut self, other: Self) {
        self.peak = self.peak.max(other.peak);
        for dir in other.empty_dirs.into_iter().flatten() {
            let known = self.empty_dirs.get_or_insert_default();
            match known.iter_mut().find(|known| known.path == dir.path) {
                Some(known) => known.peak = known.peak.max(dir.peak),
                None => known.push(dir),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pods_and_owners_that_come_and_go_take_no_more_room_with_time() {
        let mut tally = Tally::over(Span::seconds(3000));
        let lasting = Group::of_label("lasting");
        for second in 1..=3000_u32 {
            let at = Timestamp::from_second(second.into()).unwrap();
            let size = Bytes(if second == 7 { 1 << 40 } else { second.into() });
            for group in [lasting.clone(), Group::of_label(&second.to_string())] {
                tally.draw(&group, at, size);
                let read_between = Some((at, at));
                tally.add(group, PodPeaks { total: size, read_between, ..Default::default() });
            }
            if second % 100 == 0 {
                tally.drop_small_past_workloads(&HashSet::from([&lasting]));
            }
        }
        assert_eq!(tally.workloads.len(), MAX_PAST_WORKLOADS + 1);
        assert!(tally.workloads.contains_key(&Group::of_label("7")));
        let lasting = &tally.workloads[&lasting];
        assert_eq!(lasting.peaks.count(), 3000);
        assert!(lasting.curve.len() as u64 <= CURVE_LENGTH + 1);
        assert!(lasting.curve.values().any(|(_, size)| size.0 == 1 << 40));
    }
}
