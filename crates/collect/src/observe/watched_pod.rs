//! The peaks of one pod, kept up to date from its kubelet's readings.

use jiff::Timestamp;
use model::identity::ContainerRef;
use model::pod::{Container, Pod};
use model::record::{EmptyDirRecord, LargePod, time_between};
use units::{Bytes, Span};

use super::growth::LifeCurve;
use super::pod_peaks::{ContainerPeak, PodPeaks, PodSettings};
use super::{PodReading, RunningPod};

/// A kubelet has read all of a pod by this age. It takes up to two minutes for an emptyDir.
const TIME_TO_BE_READ: Span = Span::seconds(180);

pub struct WatchedPod {
    pub pod: RunningPod,
    pub group: ContainerRef,
    pub peaks: PodPeaks,
    pub is_seen_from_its_start: bool,
    pub last_asked_for: Option<Timestamp>,
    first_listed: Timestamp,
    without_logs: LifeCurve,
}

impl WatchedPod {
    pub fn new(pod: RunningPod, owner: ContainerRef, group: ContainerRef, now: Timestamp) -> Self {
        let peaks = PodPeaks { owner, runs_to_end: pod.runs_to_end, ..Default::default() };
        let mut watched = Self {
            pod: RunningPod::default(),
            group,
            peaks,
            is_seen_from_its_start: false,
            last_asked_for: None,
            first_listed: now,
            without_logs: LifeCurve::default(),
        };
        watched.update(pod, now);
        watched
    }

    pub fn update(&mut self, pod: RunningPod, now: Timestamp) {
        if !self.pod.has_run {
            self.first_listed = now;
        }
        if let Some(container) = &pod.crashing {
            let cause = format!(
                "{} of {} is in a crash loop, and a kubelet reads only what is running",
                container, pod.name
            );
            self.peaks.missed.insert("crash loop", cause);
        }
        self.pod = pod;
    }

    /// Takes in a reading, and says whether it was whole. One that lacks a layer or an emptyDir is
    /// too low, and so can only raise a peak.
    pub fn read(&mut self, reading: &PodReading, at: Timestamp) -> bool {
        self.peaks.total = self.peaks.total.max(reading.total);
        for (position, container) in self.pod.spec.containers.iter().enumerate() {
            if let Some(figures) = container_figures(&self.pod, container, position, reading) {
                self.peaks.raise_container(&container.name, figures);
            }
        }
        let is_whole = reading.is_whole(&self.pod);
        if is_whole {
            let first = self.peaks.read_between.map_or(at, |(first, _)| first);
            self.peaks.read_between = Some((first, at));
            // Logs grow for days before they are rotated, and that is no leak.
            let logs = Bytes::saturating_total(reading.containers.iter().map(|one| one.logs.bytes));
            self.without_logs.add(at, reading.total.above(logs));
        }
        is_whole
    }

    /// Notes it if the kubelet has told too little of the pod for too long.
    pub fn note_any_silence(&mut self) {
        let Some(asked_at) = self.last_asked_for else { return };
        let last_start = self.pod.running.values().flatten().max().copied();
        let since = match self.peaks.read_between {
            Some((_, last)) => last,
            None => last_start.or(self.pod.started).unwrap_or(self.first_listed),
        };
        if !self.pod.running.is_empty() && time_between(since, asked_at) > TIME_TO_BE_READ {
            let cause = format!("the kubelet gave no whole figure for {}", self.pod.name);
            self.peaks.missed.entry("unread").or_insert(cause);
        }
    }

    pub fn into_peaks(self, is_running: bool) -> PodPeaks {
        PodPeaks {
            identity: Some(LargePod::named(&self.pod.name, self.pod.labels.clone())),
            settings: PodSettings::of(&self.pod),
            growth: self.without_logs.steady_growth(),
            node: self.pod.node,
            is_running,
            ..self.peaks
        }
    }
}

/// Returns what one container is charged for in `reading`, or `None` if the kubelet has not
/// measured its layer yet.
fn container_figures(
    pod: &RunningPod,
    container: &Container,
    position: usize,
    reading: &PodReading,
) -> Option<ContainerPeak> {
    let own = reading.containers.iter().find(|one| one.name == container.name)?;
    if !own.layer.is_read() {
        return None;
    }
    let mut charged = vec![own.layer.bytes, own.logs.bytes];
    let mut empty_dirs = Vec::new();
    for volume in &pod.charged_volumes {
        let Some(used) = reading.volume(volume) else { continue };
        let mut mounts = container.mounts.iter().filter(|mount| mount.volume == *volume).peekable();
        // An init container runs alone, so it is charged for every volume that it mounts.
        let is_charged = if container.role.is_long_running() {
            container_charged_for(volume, &pod.spec) == Some(&container.name)
        } else {
            mounts.peek().is_some()
        };
        if is_charged {
            charged.push(used.bytes);
        }
        if pod.spec.empty_dirs.iter().any(|dir| dir.name == *volume) {
            empty_dirs.extend(mounts.map(|mount| EmptyDirRecord {
                path: mount.path.clone(),
                name: Some(volume.clone()),
                peak: used.bytes,
            }));
        }
    }
    Some(ContainerPeak {
        peak: Bytes::saturating_total(charged),
        empty_dirs: Some(empty_dirs),
        ..ContainerPeak::of(container, position)
    })
}

/// Names the container that is charged for `volume`: the first main container or sidecar that
/// mounts it. What only an init container mounts stays on the disk after it, and goes to the first
/// main container.
fn container_charged_for<'a>(volume: &'a str, pod: &'a Pod) -> Option<&'a String> {
    let first = pod.mounts_of(volume).map(|(one, _)| one).find(|one| one.role.is_long_running());
    first.or_else(|| pod.containers.iter().find(|one| one.role.is_main())).map(|one| &one.name)
}
