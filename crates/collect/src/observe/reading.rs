//! What the kubelet has read of one pod, sorted into the parts that it charges.

use units::Bytes;

use super::RunningPod;
use crate::cluster::{FsStats, PodStats};

#[derive(Clone, Debug, Default)]
pub struct PodReading {
    /// The kubelet's own total. Beside the parts, it has one block for the pod's /etc/hosts.
    pub total: Bytes,
    pub containers: Vec<ContainerReading>,
    /// The volumes that the pod is charged for, by name.
    pub volumes: Vec<(String, DiskUse)>,
}

#[derive(Clone, Debug, Default)]
pub struct ContainerReading {
    pub name: String,
    pub layer: DiskUse,
    pub logs: DiskUse,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DiskUse {
    pub bytes: Bytes,
    pub inodes: u64,
}

impl PodReading {
    /// Sorts the kubelet's statistics for `pod` into layers, logs and volumes, even if the kubelet
    /// has not measured all of them yet.
    pub fn of(pod: &RunningPod, stats: &PodStats) -> Self {
        let containers = stats.containers().iter().map(|container| ContainerReading {
            name: container.name.clone(),
            layer: container.rootfs.map(DiskUse::from).unwrap_or_default(),
            logs: container.logs.map(DiskUse::from).unwrap_or_default(),
        });
        let volumes = pod.charged_volumes.iter().filter_map(|charged| {
            let volume = stats.volumes.iter().find(|volume| volume.name == *charged)?;
            Some((volume.name.clone(), volume.stats.into()))
        });
        let mut reading = Self {
            total: Bytes::ZERO,
            containers: containers.collect(),
            volumes: volumes.collect(),
        };
        let stated = stats.ephemeral_storage.and_then(|total| total.used_bytes);
        reading.total = stated.unwrap_or(DiskUse::total(reading.parts()).bytes);
        reading
    }

    /// Says whether the kubelet has read all of `pod`. It lists a new layer as empty for some seconds,
    /// and leaves a new emptyDir out for about a minute. Until then the total is too low.
    pub fn is_whole(&self, pod: &RunningPod) -> bool {
        let is_listed = |name: &str| self.containers.iter().any(|one| one.name == name);
        // The kubelet never makes a volume that no container mounts.
        let mut empty_dirs =
            pod.spec.empty_dirs.iter().filter(|dir| pod.spec.mounts_of(&dir.name).next().is_some());
        !self.containers.is_empty()
            && self.containers.iter().all(|container| container.layer.is_read())
            && pod.running.keys().all(|name| is_listed(name))
            && empty_dirs.all(|dir| self.volume(&dir.name).is_some())
    }

    pub fn volume(&self, name: &str) -> Option<DiskUse> {
        self.volumes.iter().find(|(other, _)| other == name).map(|(_, used)| *used)
    }

    pub fn layers(&self) -> impl Iterator<Item = DiskUse> {
        self.containers.iter().map(|container| container.layer)
    }

    pub fn logs_and_volumes(&self) -> impl Iterator<Item = DiskUse> {
        let logs = self.containers.iter().map(|container| container.logs);
        logs.chain(self.volumes.iter().map(|(_, used)| *used))
    }

    pub fn parts(&self) -> impl Iterator<Item = DiskUse> {
        self.layers().chain(self.logs_and_volumes())
    }
}

impl DiskUse {
    /// Says whether the kubelet has read this layer. On XFS an untouched one has 0 bytes for good,
    /// but it has inodes.
    pub fn is_read(self) -> bool {
        self.bytes > Bytes::ZERO || self.inodes > 0
    }

    pub fn above(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.above(other.bytes),
            inodes: self.inodes.saturating_sub(other.inodes),
        }
    }

    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(Self::default(), |sum, part| Self {
            bytes: Bytes::saturating_total([sum.bytes, part.bytes]),
            inodes: sum.inodes.saturating_add(part.inodes),
        })
    }
}

impl From<FsStats> for DiskUse {
    fn from(stats: FsStats) -> Self {
        Self { bytes: stats.used_bytes.unwrap_or_default(), inodes: stats.inodes_used.unwrap_or(0) }
    }
}
