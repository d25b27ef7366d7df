//! Works out how one container grew over a long step.

use indexmap::IndexMap;
use model::record::{EmptyDirRate, LogRotation, Point, Trend};
use model::sizing::log_ceiling;
use tokio::time::Instant;
use units::{Bytes, Rate, Span};
use workload::Pod;

use crate::sampling::{FilesAt, Snapshot, rate_of_files, steady_rate};

const HOUR: Span = Span::seconds(3600);
const FEWEST_READINGS: usize = 6;
/// Growth with no more new files than this looks like a log, which would go on growing. A build
/// makes files all the time, and ends.
const NEW_FILES_OF_A_LOG: u64 = 2;
/// The fewest inodes that the later half of a step must gain. A handful of files may come at even
/// intervals by chance.
const FEWEST_NEW_INODES: u64 = 10;
/// The most that a directory grows for one more name, with the slack in its blocks.
const LARGEST_DIRECTORY_ENTRY: u64 = 1024;

/// When one ordinary step ran.
pub struct StepTime {
    pub service: String,
    pub step: String,
    pub waited: bool,
    pub from: Instant,
    pub to: Instant,
}

/// Joins a server's last steps, if each is too short to have a trend, under the name of the last.
/// Its growth would otherwise go unseen.
pub fn closing_short_steps(pod: &Pod, times: &[StepTime]) -> Option<StepTime> {
    let is_short = |time: &&StepTime| Span::from(time.to - time.from) < Trend::SHORTEST_STEP;
    let first = times.iter().rev().take_while(is_short).last().filter(|_| has_server(pod))?;
    let last = times.last()?;
    Some(StepTime {
        service: last.service.clone(),
        step: last.step.clone(),
        from: first.from,
        ..*last
    })
}

fn has_server(pod: &Pod) -> bool {
    pod.long_running().any(|service| !service.is_idle())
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
    let time_of = |one: &Snapshot| Span::from(one.at - time.from);
    // Only the total decides whether there is a rate of growth. So a part of it that grows
    // unevenly, such as the logs or an emptyDir, is given its mean rate, unless it has stopped
    // growing.
    let mean = |size: &dyn Fn(&Snapshot) -> Bytes| {
        let has_stopped = size(last) <= size(&late[0]);
        if has_stopped { Rate::ZERO } else { Rate::of(size(last).above(size(first)), length) }
    };

    let stored = snapshots.iter().map(|one| FilesAt {
        at: time_of(one),
        allocated: one.stored,
        sizes: &one.files,
    });
    let inodes_per_hour = rate_of_inodes(snapshots, time_of);
    // Empty files grow only their directories, and those take new blocks in bursts. The steady
    // count shows that the mean rate holds all the same.
    let rate_of_directories = || {
        let rate = Rate::of(last.stored.above(first.stored), length);
        let most = Bytes(inodes_per_hour?.saturating_mul(LARGEST_DIRECTORY_ENTRY));
        (rate <= Rate::of(most, HOUR)).then_some(rate)
    };
    let files_per_hour = rate_of_files(&stored.collect::<Vec<_>>()).or_else(rate_of_directories);

    let logged = |one: &Snapshot| Bytes(one.logs.written.plain);
    let log_points: Vec<_> = snapshots.iter().map(|one| Point(time_of(one), logged(one))).collect();
    let logs_per_hour = steady_rate(&log_points).unwrap_or_else(|| mean(&logged));
    let ceiling =
        log_ceiling(rotation, logs_per_hour, last.logs.written).unwrap_or(Bytes(u64::MAX));

    let empty_dirs = last.empty_dirs.iter().enumerate().map(|(index, (path, _))| {
        let size = |one: &Snapshot| one.empty_dirs.get(index).map_or(Bytes::ZERO, |dir| dir.1);
        let readings = snapshots.iter().filter_map(|one| {
            let sizes = one.files_of_empty_dirs.get(index)?;
            Some(FilesAt { at: time_of(one), allocated: size(one), sizes })
        });
        let rate = rate_of_files(&readings.collect::<Vec<_>>());
        EmptyDirRate { path: path.clone(), per_hour: rate.unwrap_or_else(|| mean(&size)) }
    });

    let appends = files_per_hour > Some(Rate::ZERO)
        && new_inodes(late).is_none_or(|count| count <= NEW_FILES_OF_A_LOG);
    // Small appends may not fill a new disk block, so no directory's size moves. The growth is then
    // most likely in the directory that was written to last.
    let written_last = if appends { last.busy.first() } else { None };
    let directory = fastest_directory(late).or(written_last.map(|(path, _)| path.clone()));
    Some(Trend {
        service: time.service.clone(),
        step: time.step.clone(),
        files_per_hour,
        inodes_per_hour,
        logs_per_hour,
        log_room: ceiling.above(last.logs.on_disk),
        directory,
        empty_dirs: empty_dirs.filter(|dir| dir.per_hour > Rate::ZERO).collect(),
        may_go_on: !pod.is_job() && (has_server(pod) || time.waited || appends),
    })
}

fn new_inodes(snapshots: &[Snapshot]) -> Option<u64> {
    let mut counts = snapshots.iter().filter_map(|one| one.inodes);
    counts.next().zip(counts.next_back()).map(|(from, to)| to.saturating_sub(from))
}

/// Returns the inodes that are gained in an hour, if their number rises steadily.
fn rate_of_inodes(snapshots: &[Snapshot], time_of: impl Fn(&Snapshot) -> Span) -> Option<u64> {
    // The fit works in whole numbers, which are too coarse for a small count.
    const PARTS: u64 = 1000;
    let point =
        |one: &Snapshot| Some(Point(time_of(one), Bytes(one.inodes?.saturating_mul(PARTS))));
    let points: Vec<_> = snapshots.iter().filter_map(point).collect();
    let late = &snapshots[snapshots.len() / 2..];
    if points.len() < FEWEST_READINGS || new_inodes(late)? < FEWEST_NEW_INODES {
        return None;
    }
    let per_hour = steady_rate(&points)?.over(HOUR).ok()?.0 / PARTS;
    (per_hour > 0).then_some(per_hour)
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
