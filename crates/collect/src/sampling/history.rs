//! Keeps a bounded number of readings, in enough detail to tell what grew and how fast.

use std::time::Duration;

use agent::{FileSizes, Reading};
use tokio::time::Instant;
use units::Bytes;

use super::Logs;

const MAX_SNAPSHOTS: usize = 2048;

#[derive(Clone)]
pub struct Snapshot {
    pub at: Instant,
    pub layer: Bytes,
    /// The size of the layer, plus that of the emptyDirs that count towards this container.
    pub stored: Bytes,
    /// The files that `stored` counts.
    pub files: FileSizes,
    pub logs: Logs,
    /// The path and size of each emptyDir, whether or not it counts towards this container.
    pub empty_dirs: Vec<(String, Bytes)>,
    /// The files of each of `empty_dirs`, in the same order.
    pub files_of_empty_dirs: Vec<FileSizes>,
    pub inodes: Option<u64>,
    /// The paths of the largest directories, each with the size of all that is below it.
    pub trees: Vec<(String, Bytes)>,
    /// The paths of the directories that changed last, each with the size of only its own files.
    pub busy: Vec<(String, Bytes)>,
}

pub struct History {
    snapshots: Vec<Snapshot>,
    /// The least time between two kept snapshots. It doubles whenever there are too many.
    spacing: Duration,
}

impl Snapshot {
    pub fn of(at: Instant, reading: &Reading, logs: Logs) -> Self {
        let charged = reading.empty_dirs.iter().filter(|dir| dir.is_charged).map(|dir| dir.bytes);
        let trees = reading.composition.iter().flat_map(|composition| &composition.directories);
        Self {
            at,
            layer: reading.bytes.above(Bytes::saturating_total(charged)),
            stored: reading.bytes,
            files: reading.files.clone(),
            logs,
            empty_dirs: reading
                .empty_dirs
                .iter()
                .map(|dir| (dir.path.clone(), dir.bytes))
                .collect(),
            files_of_empty_dirs: reading.empty_dirs.iter().map(|dir| dir.files.clone()).collect(),
            inodes: reading.composition.as_ref().map(|composition| composition.inodes),
            trees: trees.map(|tree| (tree.path.clone(), tree.bytes)).collect(),
            busy: reading.busy.clone(),
        }
    }
}

impl History {
    pub fn new() -> Self {
        Self { snapshots: Vec::new(), spacing: Duration::from_millis(40) }
    }

    pub fn add(&mut self, snapshot: Snapshot) {
        if self.snapshots.last().is_none_or(|last| snapshot.at >= last.at + self.spacing) {
            self.snapshots.push(snapshot);
        }
        if self.snapshots.len() > MAX_SNAPSHOTS {
            self.spacing *= 2;
            std::mem::take(&mut self.snapshots).into_iter().for_each(|old| self.add(old));
        }
    }

    pub fn between(&self, from: Instant, to: Instant) -> &[Snapshot] {
        let start = self.snapshots.partition_point(|snapshot| snapshot.at < from);
        let end = self.snapshots.partition_point(|snapshot| snapshot.at < to);
        &self.snapshots[start..end]
    }
}
