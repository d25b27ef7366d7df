//! The peaks of one pod, kept up to date from its kubelet's readings.

use jiff::Timestamp;

use super::grouping::Group;
use super::pod::ChargedVolume;
use super::tally::{ContainerPeak, PodPeaks};
use super::{PodReading, RunningContainer, RunningPod};
use crate::record::EmptyDirRecord;
use crate::units::Bytes;

pub struct WatchedPod {
    pub pod: RunningPod,
    pub group: Group,
    pub peaks: PodPeaks,
}

impl WatchedPod {
    /// Takes in a reading, and says whether the pod's size now counts as known.
    ///
    /// A reading that lacks a layer or an emptyDir is too low. It can raise a peak, but the size is
    /// known only once there has been a whole reading.
    pub fn read(&mut self, reading: &PodReading, at: Timestamp) -> bool {
        self.peaks.total = self.peaks.total.max(reading.total);
        for (position, container) in self.pod.containers.iter().enumerate() {
            let Some(now) = container_figures(&self.pod, container, position, reading) else {
                continue;
            };
            let known = self.peaks.containers.entry(container.name.clone());
            known.or_insert_with(|| now.clone()).raise_to(now);
        }
        if reading.is_whole(&self.pod) {
            let first = self.peaks.read_between.map_or(at, |(first, _)| first);
            self.peaks.read_between = Some((first, at));
        }
        self.peaks.read_between.is_some()
    }
}

/// Returns what one container is charged for in `reading`, or `None` if the kubelet has not
/// measured its layer yet.
fn container_figures(
    pod: &RunningPod,
    container: &RunningContainer,
    position: usize,
    reading: &PodReading,
) -> Option<ContainerPeak> {
    let own = reading.containers.iter().find(|one| one.name == container.name)?;
    if own.layer.bytes == Bytes::ZERO {
        return None;
    }
    let mut charged = vec![own.layer.bytes, own.logs.bytes];
    let mut empty_dirs = Vec::new();
    for volume in &pod.charged_volumes {
        let Some(used) = reading.volume(&volume.name) else { continue };
        let mut mounts =
            volume.mounts.iter().filter(|(name, _)| *name == container.name).peekable();
        // An init container runs alone, so it is charged for every volume that it mounts.
        let is_charged = if container.role.is_long_running() {
            container_charged_for(volume, pod) == Some(&container.name)
        } else {
            mounts.peek().is_some()
        };
        if is_charged {
            charged.push(used.bytes);
        }
        if volume.is_empty_dir {
            empty_dirs.extend(mounts.map(|(_, path)| EmptyDirRecord {
                path: path.clone(),
                name: Some(volume.name.clone()),
                peak: used.bytes,
            }));
        }
    }
    Some(ContainerPeak {
        position,
        role: container.role,
        image: container.image.clone(),
        peak: Bytes::saturating_total(charged),
        empty_dirs: Some(empty_dirs),
    })
}

/// Names the container that is charged for `volume`: the first main container or sidecar that
/// mounts it. What only an init container mounts stays on the disk after it, and goes to the first
/// main container.
fn container_charged_for<'a>(volume: &ChargedVolume, pod: &'a RunningPod) -> Option<&'a String> {
    let mut lasting = pod.containers.iter().filter(|one| one.role.is_long_running());
    let first = lasting.find(|one| volume.mounts.iter().any(|(name, _)| *name == one.name));
    first.or_else(|| pod.containers.iter().find(|one| one.role.is_main())).map(|one| &one.name)
}
