//! What on-disk readings tell besides their total: where the bytes are, and what went to volumes.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::agent::{Composition, DirectorySize, EmptyDirReading, Reading, VolumeReading};
use crate::record::{Breakdown, Directory, EmptyDirRecord};
use crate::units::Bytes;

#[derive(Default)]
pub struct Contents {
    /// The largest of this phase, with its size.
    largest: Option<(Bytes, Breakdown)>,
    peak_inodes: Option<u64>,
    /// The most that was ever in files made in this phase.
    most_born: Bytes,
    empty_dirs: IndexMap<String, EmptyDir>,
    volumes: HashMap<String, Volume>,
    pub fell_back_to_walking: Option<String>,
}

/// Over this phase.
#[derive(Default)]
struct EmptyDir {
    latest: Bytes,
    lowest: Bytes,
    /// The most that it stood above its lowest. It starts empty, so at first this is its peak.
    rise: Bytes,
}

struct Volume {
    at_first: Bytes,
    written: Bytes,
}

impl Contents {
    pub fn add(&mut self, reading: Reading, logs: Bytes, files: Bytes) {
        self.most_born = self.most_born.max(reading.born);
        self.fell_back_to_walking =
            reading.fell_back_to_walking.or(self.fell_back_to_walking.take());
        for EmptyDirReading { path, bytes, born, .. } in reading.empty_dirs {
            let dir = self.empty_dirs.entry(path).or_default();
            (dir.latest, dir.lowest) = (bytes, dir.lowest.min(bytes));
            dir.rise = dir.rise.max(bytes.above(dir.lowest)).max(born);
        }
        for VolumeReading { path, bytes, changed } in reading.volumes {
            let volume = self
                .volumes
                .entry(path)
                .or_insert(Volume { at_first: bytes, written: Bytes::ZERO });
            volume.written = volume.written.max(changed).max(bytes.above(volume.at_first));
        }
        if let Some(composition) = reading.composition {
            // The composition is ranked by its own size, since it may be older than the reading.
            let charged =
                Bytes::total([composition.layer, composition.empty_dirs, logs]).unwrap_or_default();
            self.peak_inodes = self.peak_inodes.max(Some(composition.inodes));
            if self.largest.as_ref().is_none_or(|(size, _)| charged >= *size) {
                self.largest = Some((charged, breakdown_of(composition, logs, files)));
            }
        }
    }

    pub fn begin_phase(&mut self) {
        (self.largest, self.most_born) = (None, Bytes::ZERO);
        for dir in self.empty_dirs.values_mut() {
            (dir.lowest, dir.rise) = (dir.latest, Bytes::ZERO);
        }
    }

    /// The most that this phase added to each emptyDir.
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

    /// `None` if that volume was not watched.
    pub fn written_to(&self, path: &str) -> Option<Bytes> {
        self.volumes.get(path.trim_end_matches('/')).map(|volume| volume.written)
    }

    pub fn written_to_volumes(&self) -> Bytes {
        Bytes(self.volumes.values().map(|volume| volume.written.0).fold(0, u64::saturating_add))
    }
}

fn breakdown_of(composition: Composition, logs: Bytes, files: Bytes) -> Breakdown {
    let Composition { layer, empty_dirs, copied_up, inodes, directories } = composition;
    let directories = directories
        .into_iter()
        .map(|DirectorySize { path, bytes, copied_up }| Directory { path, bytes, copied_up })
        .collect();
    let files = (files > Bytes::ZERO).then_some(files);
    Breakdown { layer, empty_dirs, logs, files, copied_up, inodes, directories }
}
