//! Keeps what on-disk readings tell besides their total: where the bytes are, and what was written
//! to volumes.
//!
//! Most of it is kept for each phase.

use std::collections::HashMap;

use agent::{Composition, DirectorySize, EmptyDirReading, Reading, VolumeReading};
use indexmap::IndexMap;
use model::record::{Breakdown, Directory, EmptyDirRecord};
use units::Bytes;

#[derive(Default)]
pub struct Contents {
    /// The total and the breakdown of the phase's largest reading.
    largest: Option<(Bytes, Breakdown)>,
    peak_inodes: Option<u64>,
    /// The highest sizes of the current container's layer and logs in this phase.
    pub peak_of_layer: Bytes,
    pub peak_of_logs: Bytes,
    /// The most bytes that any one reading found in files created during this phase.
    most_born: Bytes,
    empty_dirs: IndexMap<String, EmptyDirSizes>,
    volumes: HashMap<String, VolumeWrites>,
    pub fell_back_to_walking: Option<String>,
}

/// The sizes that one emptyDir has had in this phase.
#[derive(Default)]
struct EmptyDirSizes {
    latest: Bytes,
    lowest: Bytes,
    /// The most that the emptyDir's size stood above its lowest earlier size. An emptyDir starts
    /// empty, so over the service's ordinary steps, which run first, this is its peak.
    rise: Bytes,
}

/// The size of one of the image's `VOLUME`s at its first reading, and how much was written since.
struct VolumeWrites {
    at_first: Bytes,
    written: Bytes,
}

impl Contents {
    pub fn add(&mut self, reading: Reading, logs: Bytes, files: Bytes) {
        self.most_born = self.most_born.max(reading.born);
        if let Some(reason) = reading.fell_back_to_walking {
            self.fell_back_to_walking = Some(reason);
        }
        for EmptyDirReading { path, bytes, born, .. } in reading.empty_dirs {
            let dir = self.empty_dirs.entry(path).or_default();
            dir.latest = bytes;
            dir.lowest = dir.lowest.min(bytes);
            dir.rise = dir.rise.max(bytes.above(dir.lowest)).max(born);
        }
        for VolumeReading { path, bytes, changed } in reading.volumes {
            let volume = self
                .volumes
                .entry(path)
                .or_insert(VolumeWrites { at_first: bytes, written: Bytes::ZERO });
            volume.written = volume.written.max(changed).max(bytes.above(volume.at_first));
        }
        if let Some(composition) = reading.composition {
            // The breakdown is compared by its own total, and not by the reading's, since it may be
            // older than the reading.
            let charged =
                Bytes::total([composition.layer, composition.empty_dirs, logs]).unwrap_or_default();
            self.peak_inodes = self.peak_inodes.max(Some(composition.inodes));
            if self.largest.as_ref().is_none_or(|(size, _)| charged >= *size) {
                self.largest = Some((charged, breakdown_of(composition, logs, files)));
            }
        }
    }

    pub fn note_parts(&mut self, layer: Bytes, logs: Bytes) {
        self.peak_of_layer = self.peak_of_layer.max(layer);
        self.peak_of_logs = self.peak_of_logs.max(logs);
    }

    pub fn begin_container(&mut self) {
        self.peak_of_layer = Bytes::ZERO;
        self.peak_of_logs = Bytes::ZERO;
    }

    pub fn begin_phase(&mut self) {
        self.begin_container();
        self.largest = None;
        self.most_born = Bytes::ZERO;
        for dir in self.empty_dirs.values_mut() {
            dir.lowest = dir.latest;
            dir.rise = Bytes::ZERO;
        }
    }

    /// Returns the most that each emptyDir has grown in this phase.
    pub fn empty_dirs(&self) -> Vec<EmptyDirRecord> {
        let dirs = self.empty_dirs.iter();
        dirs.map(|(path, dir)| EmptyDirRecord { path: path.clone(), name: None, peak: dir.rise })
            .collect()
    }

    pub fn breakdown(&self) -> Option<&Breakdown> {
        self.largest.as_ref().map(|(_, breakdown)| breakdown)
    }

    pub fn peak_inodes(&self) -> Option<u64> {
        self.peak_inodes
    }

    pub fn most_born(&self) -> Bytes {
        self.most_born
    }

    /// Returns how much was written to the volume at `path`, or `None` if it was not watched.
    pub fn written_to(&self, path: &str) -> Option<Bytes> {
        self.volumes.get(path.trim_end_matches('/')).map(|volume| volume.written)
    }

    pub fn written_to_volumes(&self) -> Bytes {
        Bytes(self.volumes.values().map(|volume| volume.written.0).fold(0, u64::saturating_add))
    }
}

pub fn breakdown_of(composition: Composition, logs: Bytes, files: Bytes) -> Breakdown {
    let Composition { layer, empty_dirs, copied_up, inodes, directories } = composition;
    let directories = directories
        .into_iter()
        .map(|DirectorySize { path, bytes, copied_up }| Directory { path, bytes, copied_up })
        .collect();
    let files = (files > Bytes::ZERO).then_some(files);
    Breakdown { layer, empty_dirs, logs, files, copied_up, inodes, directories }
}
