//! The peaks of one container on a Docker engine, kept up to date from its layer and its log.

use std::collections::{BTreeMap, VecDeque};

use agent::{LayerOrder, Overlay, Reading, Root, Whereabouts};
use jiff::Timestamp;
use model::identity::ContainerRef;
use model::record::{LargePod, VolumeRecord, time_between};
use model::sizing::{LONGEST_SAFE_GAP, is_gvisor};
use units::Bytes;

use super::log::WatchedLog;
use crate::backend::docker::{ContainerIdentity, State};
use crate::observe::growth::LifeCurve;
use crate::observe::pod_peaks::{ContainerPeak, Missed, PodPeaks, PodSettings};
use crate::sampling::breakdown_of;

const COMPOSE_PROJECT: &str = "com.docker.compose.project";
/// The engine walks a layer for its SizeRw, which is cheap only up to this many inodes.
const CHEAP_INODES: u64 = 2000;
const DIRECTORIES_KEPT: usize = 5;

pub struct WatchedContainer {
    pub group: ContainerRef,
    pub is_seen_from_its_start: bool,
    pub is_running: bool,
    pub is_removed: bool,
    /// Whether it stopped of its own accord, and not because the watch was interrupted.
    pub has_ended: bool,
    pub missed: Missed,
    /// The number of unfinished calls and layer readers. The container is not tallied until it is 0.
    pub awaited: u32,
    pub log_failures: u32,
    pub largest: LargePod,
    pub log: WatchedLog,
    log_file_size: Option<Bytes>,
    layer: Bytes,
    /// The layer's earlier sizes that no later one has passed, each with the time until which it held.
    earlier_sizes: VecDeque<(Timestamp, Bytes)>,
    inodes_at_the_peak: u64,
    /// The layer's size when SizeRw was last asked for.
    size_rw_asked_at: Bytes,
    peak_of_the_layer: Bytes,
    started: Timestamp,
    /// The time of the last reading, or of a later start.
    quiet_since: Timestamp,
    read_between: Option<(Timestamp, Timestamp)>,
    without_logs: LifeCurve,
    /// What was written to each anonymous volume, by its path, if it could be read.
    volumes: BTreeMap<String, Option<Bytes>>,
    named_volumes: Vec<String>,
}

/// An image's `VOLUME` gets a volume with a random name.
fn is_anonymous(volume_name: &str) -> bool {
    volume_name.len() == 64 && volume_name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl WatchedContainer {
    pub fn new(mut identity: ContainerIdentity, group: ContainerRef, started: Timestamp) -> Self {
        Self {
            group,
            is_seen_from_its_start: false,
            is_running: false,
            is_removed: false,
            has_ended: false,
            missed: Missed::new(),
            awaited: 0,
            log_failures: 0,
            largest: LargePod {
                name: identity.name,
                project: identity.labels.remove(COMPOSE_PROJECT),
                image: Some(identity.image),
                ..LargePod::default()
            },
            log: WatchedLog::new(),
            log_file_size: None,
            layer: Bytes::ZERO,
            earlier_sizes: VecDeque::new(),
            inodes_at_the_peak: 0,
            size_rw_asked_at: Bytes::ZERO,
            peak_of_the_layer: Bytes::ZERO,
            started,
            quiet_since: started,
            read_between: None,
            without_logs: LifeCurve::default(),
            volumes: BTreeMap::new(),
            named_volumes: Vec::new(),
        }
    }

    pub fn start(&mut self, at: Timestamp) {
        (self.is_running, self.has_ended, self.quiet_since) = (true, false, at);
    }

    pub fn stop(&mut self, at: Timestamp) {
        self.note_any_gap(at);
        self.is_running = false;
    }

    /// Returns the order that has the layer read, wherever `state` says that it is.
    pub fn order_to_watch(&mut self, id: &str, state: State) -> LayerOrder {
        self.log_file_size = state.log_file_size;
        if is_gvisor(&state.runtime) {
            self.missed
                .insert("gvisor", "gVisor keeps some of what is written in memory".to_owned());
        }
        let (anonymous, named): (Vec<_>, Vec<_>) =
            state.volumes.into_iter().partition(|(_, volume)| is_anonymous(&volume.name));
        self.named_volumes = named.into_iter().map(|(path, _)| path).collect();
        let mut volumes = Vec::new();
        for (path, volume) in anonymous {
            self.volumes.entry(path.clone()).or_default();
            volumes.push(Root { source: volume.on_host.into(), path, is_charged: false });
        }
        let layer = match state.upper_dir {
            Some(upper) => {
                Whereabouts::Known(Overlay { upper, lower: state.lower_dirs, metacopy: None })
            }
            None => Whereabouts::OfProcess(state.pid),
        };
        LayerOrder::Watch { container: id.to_owned(), layer, volumes }
    }

    pub fn read(&mut self, reading: Reading, at: Timestamp) {
        self.note_any_gap(at);
        self.quiet_since = at;
        self.read_between = Some((self.read_between.map_or(at, |(first, _)| first), at));
        self.earlier_sizes.push_back((at, std::mem::replace(&mut self.layer, reading.bytes)));
        self.earlier_sizes.retain(|(_, size)| *size > reading.bytes);
        self.peak_of_the_layer = self.peak_of_the_layer.max(reading.bytes);
        if let Some(composition) = reading.composition {
            let breakdown = breakdown_of(composition, Bytes::ZERO, Bytes::ZERO);
            self.inodes_at_the_peak = breakdown.inodes;
            self.largest.directories = breakdown.directories;
            self.largest.directories.truncate(DIRECTORIES_KEPT);
        }
        for volume in reading.volumes {
            let written = self.volumes.entry(volume.path).or_default();
            *written = Some(volume.changed).max(*written);
        }
    }

    fn note_any_gap(&mut self, now: Timestamp) {
        let gap = time_between(self.quiet_since, now);
        if self.is_running && gap > LONGEST_SAFE_GAP {
            self.missed.insert("gap", format!("{} went unread for {gap}", self.largest.name));
        }
    }

    /// Returns what the kubelet would charge now, and raises the peak to it.
    pub fn charge(&mut self) -> Option<Bytes> {
        self.read_between?;
        let logs = self.log.on_disk();
        // A log may reach us long after it was written, so it counts beside all that the layer has held since.
        let logged_until = self.log.counted_until();
        self.earlier_sizes.retain(|(held_until, _)| Some(*held_until) >= logged_until);
        let highest = self.earlier_sizes.front().map_or(self.layer, |(_, size)| *size);
        self.largest.peak_bytes =
            self.largest.peak_bytes.max(Bytes::saturating_total([highest, logs]));
        Some(Bytes::saturating_total([self.layer, logs]))
    }

    /// This must be called at even intervals.
    pub fn trace_its_growth(&mut self, now: Timestamp) {
        self.without_logs.add(now, self.layer);
    }

    /// Says whether SizeRw is worth reading now: the layer is small, and at a peak well above the last
    /// one for which this said so.
    pub fn claims_size_rw(&mut self) -> bool {
        let is_worth_it = self.layer == self.peak_of_the_layer
            && self.layer.0 > self.size_rw_asked_at.0 + self.size_rw_asked_at.0 / 20 + Bytes::MIB.0
            && self.inodes_at_the_peak < CHEAP_INODES;
        if is_worth_it {
            self.size_rw_asked_at = self.layer;
        }
        is_worth_it
    }

    pub fn note_that_it_went_unread(&mut self) {
        let cause = format!("{} was gone before it could be read", self.largest.name);
        self.missed.entry("unread").or_insert(cause);
    }

    pub fn was_read(&self) -> bool {
        self.read_between.is_some()
    }

    pub fn into_peaks(mut self) -> PodPeaks {
        self.charge();
        if self.log_file_size.is_some_and(|size| self.log.may_lack_lines(size)) {
            let cause = format!(
                "{} printed so fast that the engine may have rotated lines away, as json-file with no max-size would not",
                self.largest.name
            );
            self.missed.insert("log", cause);
        }
        if !self.was_read() {
            self.missed.remove("log");
            self.note_that_it_went_unread();
        }
        let mut peaks = PodPeaks::default();
        if self.was_read() {
            let volumes =
                self.volumes.into_iter().map(|(path, written)| VolumeRecord { path, written });
            let figures = ContainerPeak {
                image: self.largest.image.clone().unwrap_or_default(),
                peak: self.largest.peak_bytes,
                volumes: volumes.collect(),
                ..ContainerPeak::default()
            };
            peaks.raise_container(&self.group.name, figures);
        }
        PodPeaks {
            total: self.largest.peak_bytes,
            identity: Some(self.largest),
            read_between: self.read_between,
            settings: PodSettings { started: Some(self.started), ..PodSettings::default() },
            runs_to_end: self.has_ended,
            growth: self.without_logs.steady_growth(),
            missed: self.missed,
            named_volumes: self.named_volumes,
            ..peaks
        }
    }
}
