//! Keeps a bounded number of readings, in enough detail to tell what grew and how fast.

use std::time::Duration;

use agent::{FileSizes, Reading};
use model::record::{LogPoint, Written};
use tokio::time::Instant;
use units::{Bytes, Span};

const MAX_SNAPSHOTS: usize = 2048;

/// A result keeps at most this many points of a log's history.
const MAX_POINTS: usize = 128;

#[derive(Clone)]
pub struct Snapshot {
    pub at: Instant,
    pub layer: Bytes,
    /// The size of the layer and of the charged emptyDirs.
    pub stored: Bytes,
    /// The files that `stored` counts.
    pub files: FileSizes,
    pub logs: Logs,
    /// The path and size of each emptyDir, charged or not.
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

#[derive(Clone, Copy, Debug, Default)]
pub struct Logs {
    /// The disk space that the logs take after the kubelet's rotation.
    pub on_disk: Bytes,
    /// All the log that the container has written since it started, including what was rotated
    /// away.
    pub written: Written,
}

/// Keeps the last point of each stretch of time. The stretches are of equal length, which doubles
/// whenever there are too many.
#[derive(Default)]
pub struct LogHistory {
    /// The length of each stretch, as a power of two: it is `2^scale` milliseconds.
    scale: u32,
    points: Vec<LogPoint>,
}

impl LogHistory {
    pub fn add(&mut self, point: LogPoint) {
        self.merge(point);
        while self.points.len() > MAX_POINTS {
            self.scale += 1;
            std::mem::take(&mut self.points).into_iter().for_each(|old| self.merge(old));
        }
    }

    fn merge(&mut self, next: LogPoint) {
        let stretch_of = |Span(milliseconds)| milliseconds >> self.scale;
        match self.points.last_mut() {
            Some(last) if stretch_of(last.at_ms) == stretch_of(next.at_ms) => {
                *last = LogPoint { beside: last.beside.max(next.beside), ..next };
            }
            _ => self.points.push(next),
        }
    }

    /// Returns the points in order of time. Of a run in which nothing changed, only the two ends
    /// are kept.
    pub fn points(&self) -> Vec<LogPoint> {
        let sizes = |point: &LogPoint| (point.written, point.beside);
        let mut points: Vec<LogPoint> = Vec::new();
        for point in &self.points {
            match &mut points[..] {
                [.., before, last]
                    if sizes(before) == sizes(point) && sizes(last) == sizes(point) =>
                {
                    *last = *point;
                }
                _ => points.push(*point),
            }
        }
        points
    }
}
