//! Works out how one container grew over a long step.

use indexmap::IndexMap;
use tokio::time::Instant;

use crate::record::{EmptyDirRate, LogRotation, Point, Trend};
use crate::sampling::{Snapshot, steady_rate};
use crate::sizing::log_ceiling;
use crate::units::{Bytes, Rate, Span};
use crate::workload::Pod;

const FEWEST_READINGS: usize = 6;
/// Growth with no more new files than this looks like a log, which would go on growing. A build
/// makes files all the time, and ends.
const NEW_FILES_OF_A_LOG: u64 = 2;

/// When one ordinary step ran.
pub struct StepTime {
    pub service: String,
    pub step: String,
    pub waited: bool,
    pub from: Instant,
    pub to: Instant,
}

/// Fits rates of growth to the readings of one step. Returns `None` if the step was too short.
pub fn trend(
    pod: &Pod,
    time: &StepTime,
    snapshots: &[Snapshot],
    rotation: LogRotation,
) -> Option<Trend> {
    let length = Span::from(time.to - time.from);
    if length < Trend::SHORTEST_STEP || snapshots.len() < FEWEST_READINGS {
        return None;
    }
    let first = snapshots.first()?;
    let last = snapshots.last()?;
    let late = &snapshots[snapshots.len() / 2..];
    let steady = |size: &dyn Fn(&Snapshot) -> Bytes| {
        let points = snapshots.iter().map(|one| Point((one.at - time.from).into(), size(one)));
        steady_rate(&points.collect::<Vec<_>>())
    };
    // Only the total decides whether there is a rate, so an uneven part of it is given its mean.
    let steady_or_mean = |size: &dyn Fn(&Snapshot) -> Bytes| {
        steady(size).unwrap_or_else(|| Rate::of(size(last).above(size(first)), length))
    };
    let files_per_hour = steady(&|one| one.stored);
    let logs_per_hour = steady_or_mean(&|one| Bytes(one.logs.written.plain));
    let ceiling =
        log_ceiling(rotation, logs_per_hour, last.logs.written).unwrap_or(Bytes(u64::MAX));
    let empty_dirs = last.empty_dirs.iter().enumerate().map(|(index, (path, _))| EmptyDirRate {
        path: path.clone(),
        per_hour: steady_or_mean(&|one| one.empty_dirs.get(index).map_or(Bytes::ZERO, |dir| dir.1)),
    });

    let has_server = pod.long_running().any(|service| !service.is_idle());
    let mut inodes = late.iter().filter_map(|one| one.inodes);
    let new_files = inodes.next().zip(inodes.next_back()).map(|(from, to)| to.saturating_sub(from));
    let appends = files_per_hour > Some(Rate::ZERO)
        && new_files.is_none_or(|count| count <= NEW_FILES_OF_A_LOG);
    Some(Trend {
        service: time.service.clone(),
        step: time.step.clone(),
        files_per_hour,
        logs_per_hour,
        log_room: ceiling.above(last.logs.on_disk),
        directory: fastest_directory(late),
        empty_dirs: empty_dirs.filter(|dir| dir.per_hour > Rate::ZERO).collect(),
        may_go_on: !pod.is_job() && (has_server || time.waited || appends),
    })
}

/// Returns the deepest directory that holds most of the growth.
fn fastest_directory(snapshots: &[Snapshot]) -> Option<String> {
    let mut sizes = IndexMap::new();
    for snapshot in snapshots {
        for (list, directories) in [&snapshot.trees, &snapshot.busy].into_iter().enumerate() {
            for (path, size) in directories {
                sizes.entry((list, path)).or_insert((*size, *size)).1 = *size;
            }
        }
    }
    let growths = sizes.iter().map(|((_, path), (first, last))| (*path, last.above(*first).0));
    let most = growths.clone().map(|(_, growth)| growth).max().filter(|most| *most > 0)?;
    let fastest = growths.filter(|(_, growth)| *growth >= most - most / 5);
    fastest.map(|(path, _)| path).max_by_key(|path| path.len()).cloned()
}
