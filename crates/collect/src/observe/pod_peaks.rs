//! All that is known of one pod over its life, from any source.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use jiff::Timestamp;
use model::identity::ContainerRef;
use model::pod::Container;
use model::record::{
    EmptyDirRecord, LargePod, Limited, Role, SteadyGrowth, StorageLimit, VolumeRecord,
};
use units::Bytes;

use super::RunningPod;
use super::evictions::{Cause, Eviction};

#[derive(Clone, Debug, Default)]
pub struct PodPeaks {
    pub owner: ContainerRef,
    /// What the pod can be found by. Its peak there is filled in from `total`.
    pub identity: Option<LargePod>,
    pub named_volumes: Vec<String>,
    pub total: Bytes,
    /// The containers whose size is known, by name.
    pub containers: IndexMap<String, ContainerPeak>,
    /// The times of the first and the last whole reading. A pod with none has an unknown size.
    pub read_between: Option<(Timestamp, Timestamp)>,
    pub settings: PodSettings,
    pub is_running: bool,
    pub node: Option<String>,
    pub runs_to_end: bool,
    pub evicted_at: Option<Timestamp>,
    /// Whether `total` rests on what the kubelet said as it evicted the pod.
    pub has_a_floor: bool,
    pub passed_limit: Option<StorageLimit>,
    pub growth: Option<SteadyGrowth>,
    pub missed: Missed,
}

/// Why a peak may have been missed: one clause for each kind of cause.
pub type Missed = BTreeMap<&'static str, String>;

/// What a pod's spec says of its storage.
#[derive(Clone, Debug, Default)]
pub struct PodSettings {
    pub started: Option<Timestamp>,
    pub request: Option<Bytes>,
    /// This is `None` if the source does not tell a pod's limits.
    pub limits: Option<Vec<StorageLimit>>,
    pub requests: BTreeMap<String, Bytes>,
    pub init_containers: Vec<String>,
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
    pub volumes: Vec<VolumeRecord>,
}

impl PodSettings {
    pub fn of(pod: &RunningPod) -> Self {
        let requests = pod
            .spec
            .containers
            .iter()
            .filter_map(|one| Some((one.name.clone(), one.request.as_ref()?.bytes)));
        let init = pod.spec.containers.iter().filter(|one| one.role == Role::Init);
        Self {
            started: pod.started,
            request: pod.spec.total_request(),
            limits: Some(pod.limits()),
            requests: requests.collect(),
            init_containers: init.map(|one| one.name.clone()).collect(),
        }
    }
}

impl PodPeaks {
    pub fn raise_container(&mut self, name: &str, figures: ContainerPeak) {
        self.containers.entry(name.to_owned()).or_insert_with(|| figures.clone()).raise_to(figures);
    }

    /// Takes what the kubelet recorded, or the limit that was passed, as a floor on the peak.
    pub fn note_eviction(&mut self, eviction: &Eviction) {
        self.identity.get_or_insert_with(|| LargePod::named(&eviction.name, []));
        self.evicted_at = Some(eviction.time.unwrap_or_else(Timestamp::now));
        let part = || eviction.part.clone().unwrap_or_default();
        let on = match eviction.cause {
            Cause::ContainerLimit => Limited::Container(part()),
            Cause::SizeLimit => Limited::EmptyDir(part()),
            _ => Limited::Pod,
        };
        self.passed_limit =
            eviction.limit_bytes.map(|bytes| StorageLimit { on: on.clone(), bytes });
        let past_the_limit = eviction.limit_bytes.map(|limit| Bytes(limit.0.saturating_add(1)));
        let Some(floor) = past_the_limit.or(eviction.used_bytes) else { return };
        self.total = self.total.max(floor);
        self.has_a_floor = true;
        let Some(pod) = &eviction.pod else { return };
        for (position, container) in pod.spec.containers.iter().enumerate() {
            let recorded =
                eviction.use_of_containers.iter().find(|(name, _)| *name == container.name);
            let is_the_cause = on == Limited::Container(container.name.clone());
            let peak = if is_the_cause { Some(floor) } else { recorded.map(|(_, used)| *used) };
            if peak.is_some() || container.role.is_long_running() {
                let figures = ContainerPeak {
                    peak: peak.unwrap_or_default(),
                    empty_dirs: Some(mounts_of(&on, container, floor)),
                    ..ContainerPeak::of(container, position)
                };
                self.raise_container(&container.name, figures);
            }
        }
    }
}

/// Returns where `container` mounts the emptyDir that is `limited`, if it is one.
fn mounts_of(limited: &Limited, container: &Container, peak: Bytes) -> Vec<EmptyDirRecord> {
    let Limited::EmptyDir(name) = limited else { return Vec::new() };
    let mounts = container.mounts.iter().filter(|mount| mount.volume == *name);
    mounts
        .map(|mount| EmptyDirRecord { path: mount.path.clone(), name: Some(name.clone()), peak })
        .collect()
}

impl ContainerPeak {
    pub fn of(container: &Container, position: usize) -> Self {
        Self {
            position,
            role: container.role,
            image: container.image.clone().unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn raise_to(&mut self, other: Self) {
        self.peak = self.peak.max(other.peak);
        for volume in other.volumes {
            match self.volumes.iter_mut().find(|known| known.path == volume.path) {
                Some(known) => known.written = known.written.max(volume.written),
                None => self.volumes.push(volume),
            }
        }
        for dir in other.empty_dirs.into_iter().flatten() {
            let known = self.empty_dirs.get_or_insert_default();
            match known.iter_mut().find(|known| known.path == dir.path) {
                Some(known) => known.peak = known.peak.max(dir.peak),
                None => known.push(dir),
            }
        }
    }
}
