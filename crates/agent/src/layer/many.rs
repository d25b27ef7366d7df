//! Reads the layers of many containers at once, as they come and go.
//!
//! Each layer has a thread, so a slow walk delays no other. A quiet layer is read seldom, until the
//! disk's free space moves: that may be anyone's doing, so every layer is then read in its turn.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use units::Bytes;

use super::follow::PlanReader;
use super::watch::allow_many_open_files;
use super::{Filesystem, Overlay, Reading, ReadingPlan, Root};

/// How often free space is looked at, and how often a busy layer may be read.
const TICK: Duration = Duration::from_millis(10);
/// The least movements of free space, and of free inodes, that make every layer worth reading.
const NOTABLE_BYTES: u64 = 1 << 20;
const NOTABLE_INODES: u64 = 500;
/// A layer is busy for this long after its size has changed.
const BUSY_FOR: Duration = Duration::from_millis(500);
/// Layers that cost about the same to read share the time of one core divided by this.
const TIME_PER_READING: u32 = 4;
/// While free space stands still, a quiet layer rests this many times as long, within these bounds.
const CALM_FACTOR: u32 = 20;
const SHORTEST_CALM_REST: Duration = Duration::from_secs(1);
const LONGEST_CALM_REST: Duration = Duration::from_secs(4);
/// A reading that is no new peak is sent at most this often.
const REPORT_EVERY: Duration = Duration::from_millis(2500);
/// How often a followed tree is walked, if free space has moved, to find what inotify missed.
const CHECK_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LayerOrder {
    Watch {
        container: String,
        layer: Whereabouts,
        volumes: Vec<Root>,
    },
    /// Asks for one last reading. [`News::Finished`] follows it.
    Finish {
        container: String,
    },
}

/// Where a layer is, in the paths and the process ids of the engine's host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Whereabouts {
    Known(Overlay),
    /// The mount table of this process tells.
    OfProcess(i64),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LayerReport {
    pub container: String,
    pub news: News,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    /// It has a composition only if the layer is at its peak.
    Reading(Box<Reading>),
    /// No more readings of this container follow. If it gave none at all, this says why.
    Finished(Option<String>),
}

/// Carries out `orders` until they end. The host's paths are found below `host`, and `layers` is the
/// one among them that holds all the layers.
pub fn watch_many(
    host: &Path,
    layers: &Path,
    orders: impl Iterator<Item = LayerOrder>,
    send: impl Fn(LayerReport) + Sync,
) {
    let crowd = Crowd::default();
    thread::scope(|scope| {
        let (crowd, send) = (&crowd, &send);
        let (_stop_on_drop, stop) = mpsc::channel();
        scope.spawn(move || crowd.wake_as_space_moves(&below(host, layers), &stop));
        for order in orders {
            match order {
                LayerOrder::Watch { container, layer, volumes } => {
                    // This waits until a container has started, so that a command which we run does not inherit it.
                    allow_many_open_files();
                    let woken = crowd.admit(&container);
                    scope.spawn(move || {
                        let send = |news| send(LayerReport { container: container.clone(), news });
                        let outcome = plan_for(host, &container, layer, volumes).and_then(|plan| {
                            LayerWatch { crowd, container: &container, woken }.run(&plan, send)
                        });
                        send(News::Finished(outcome.err().map(|cause| cause.to_string())));
                    });
                }
                LayerOrder::Finish { container } => drop(crowd.members().remove(&container)),
            }
        }
        crowd.members().clear();
    });
}

fn below(host: &Path, path: impl AsRef<Path>) -> PathBuf {
    host.join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
}

fn plan_for(
    host: &Path,
    container: &str,
    layer: Whereabouts,
    mut volumes: Vec<Root>,
) -> io::Result<ReadingPlan> {
    let overlay = match layer {
        Whereabouts::Known(overlay) => overlay,
        Whereabouts::OfProcess(pid) => {
            let table = fs::read_to_string(format!("/proc/{pid}/mountinfo")).unwrap_or_default();
            Overlay::of_container(&table, container)
                .ok_or(io::Error::other("its process had ended"))?
        }
    };
    volumes.iter_mut().for_each(|volume| volume.source = below(host, &volume.source));
    volumes.retain(|volume| volume.source.is_dir());
    let image = overlay.lower.iter().map(|directory| below(host, directory)).collect();
    Ok(ReadingPlan { layer: below(host, overlay.upper), image, volumes, ..ReadingPlan::default() })
}

/// The layers that are being watched, by their container. Removing one ends its thread.
#[derive(Default)]
struct Crowd(Mutex<HashMap<String, Member>>);

struct Member {
    wake: SyncSender<()>,
    load: Load,
}

#[derive(Clone, Copy, Default)]
struct Load {
    cost: Duration,
    is_busy: bool,
}

impl Crowd {
    fn members(&self) -> MutexGuard<'_, HashMap<String, Member>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn admit(&self, container: &str) -> Receiver<()> {
        let (wake, woken) = mpsc::sync_channel(1);
        self.members().insert(container.to_owned(), Member { wake, load: Load::default() });
        woken
    }

    fn wake_as_space_moves(&self, disk: &Path, stop: &Receiver<()>) {
        let (mut last_bytes, mut last_inodes) = (0, 0);
        while stop.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            let Ok(space) = rustix::fs::statvfs(disk) else { continue };
            let (bytes, inodes) = (space.f_bfree.saturating_mul(space.f_frsize), space.f_ffree);
            if bytes.abs_diff(last_bytes) >= NOTABLE_BYTES
                || inodes.abs_diff(last_inodes) >= NOTABLE_INODES
            {
                (last_bytes, last_inodes) = (bytes, inodes);
                for member in self.members().values() {
                    // A member that has yet to notice the last movement needs no second word.
                    let _ = member.wake.try_send(());
                }
            }
        }
    }

    /// Notes what a reading cost, and returns the least time until the next.
    fn rest_after(&self, container: &str, load: Load) -> Duration {
        let mut members = self.members();
        if let Some(member) = members.get_mut(container) {
            member.load = load;
        }
        load.rest_among(members.values().map(|member| member.load))
    }
}

impl Load {
    /// A layer takes turns only with those that cost at least half as much to read, and a busy one
    /// only with other busy ones. A crowd of small or idle layers therefore never delays it.
    fn rest_among(self, all: impl Iterator<Item = Self>) -> Duration {
        let peers =
            all.filter(|other| other.cost >= self.cost / 2 && (other.is_busy || !self.is_busy));
        let peers = u32::try_from(peers.count()).unwrap_or(u32::MAX).max(1);
        self.cost.saturating_mul(TIME_PER_READING).saturating_mul(peers).max(TICK)
    }
}

struct LayerWatch<'a> {
    crowd: &'a Crowd,
    container: &'a str,
    woken: Receiver<()>,
}

/// Why a rest has ended.
#[derive(PartialEq)]
enum Occasion {
    Routine,
    Movement,
    Finish,
}

impl LayerWatch<'_> {
    /// Reads the layer until it is told to finish. Fails only if no reading ever worked.
    fn run(&self, plan: &ReadingPlan, send: impl Fn(News)) -> io::Result<()> {
        let mut reader = PlanReader::new(plan);
        let mut filesystem = Some(Filesystem::under(&plan.layer));
        let mut sizes = Vec::new();
        let mut peaks = Vec::<Bytes>::new();
        let [mut changed_at, mut sent_at, mut checked_at] = [Instant::now(); 3];
        let mut last_cost = Duration::ZERO;
        let mut occasion = Occasion::Routine;
        loop {
            if occasion == Occasion::Movement
                && checked_at.elapsed() > CHECK_EVERY
                && reader.suggest_a_full_walk()
            {
                checked_at = Instant::now();
            }
            let began = time_on_the_processor();
            let outcome = reader.read(None);
            let cost = time_on_the_processor().saturating_sub(began);
            match outcome {
                Ok(reading) => {
                    let now = reading.sizes();
                    peaks.resize(now.len(), Bytes::ZERO);
                    let is_a_new_peak = now.iter().zip(&peaks).any(|(size, peak)| size > peak);
                    if is_a_new_peak
                        || filesystem.is_some()
                        || sent_at.elapsed() >= REPORT_EVERY
                        || occasion == Occasion::Finish
                    {
                        let Reading { bytes, composition, volumes, .. } = reading;
                        let composition = composition.filter(|_| bytes >= peaks[0]);
                        let filesystem = filesystem.take();
                        send(News::Reading(Box::new(Reading {
                            bytes,
                            composition,
                            volumes,
                            filesystem,
                            ..Reading::default()
                        })));
                        sent_at = Instant::now();
                    }
                    peaks.iter_mut().zip(&now).for_each(|(peak, size)| *peak = *size.max(peak));
                    if now != sizes {
                        (sizes, changed_at) = (now, Instant::now());
                    }
                }
                Err(cause) if occasion == Occasion::Finish && sizes.is_empty() => {
                    return Err(cause);
                }
                // The layer goes a moment before the engine tells of that. Any other silence shows as a gap.
                Err(_) => {}
            }
            if occasion == Occasion::Finish {
                return Ok(());
            }
            // Starting to follow a tree is slow only once, so the cheaper of two readings counts.
            let load = Load {
                cost: cost.min(std::mem::replace(&mut last_cost, cost)),
                is_busy: changed_at.elapsed() < BUSY_FOR,
            };
            occasion = self.rest(&mut reader, load);
        }
    }

    fn rest(&self, reader: &mut PlanReader, load: Load) -> Occasion {
        let began = Instant::now();
        let shortest = self.crowd.rest_after(self.container, load);
        let calm = shortest
            .saturating_mul(CALM_FACTOR)
            .clamp(SHORTEST_CALM_REST, LONGEST_CALM_REST)
            .max(shortest);
        let mut has_moved = load.is_busy;
        loop {
            let rest = if has_moved { shortest } else { calm };
            let Some(left) = rest.checked_sub(began.elapsed()) else {
                return if has_moved { Occasion::Movement } else { Occasion::Routine };
            };
            // inotify's queue overflows unless it is emptied often.
            let pause = if has_moved && reader.follows_any() { left.min(TICK) } else { left };
            match self.woken.recv_timeout(pause) {
                Ok(()) => has_moved = true,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Occasion::Finish,
            }
            has_moved |= reader.gather_events();
        }
    }
}

/// By the wall clock, a busy machine would make us read less often just when most is written.
fn time_on_the_processor() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_share_the_time_with_those_that_cost_as_much() {
        let load =
            |milliseconds, is_busy| Load { cost: Duration::from_millis(milliseconds), is_busy };
        let crowd = [vec![load(1, false); 48], vec![load(1, true), load(500, false)]].concat();
        let rest = |own: Load| own.rest_among(crowd.iter().copied()).as_millis();
        assert_eq!([load(1, false), load(1, true), load(500, false)].map(rest), [200, 10, 2000]);
    }

    #[test]
    fn a_peak_is_reported_and_a_missing_layer_says_why_it_has_none() {
        let host = tempfile::tempdir().unwrap();
        fs::create_dir(host.path().join("layer")).unwrap();
        let watch = |name: &str| LayerOrder::Watch {
            container: name.into(),
            layer: Whereabouts::Known(Overlay {
                upper: format!("/{name}"),
                lower: vec![],
                metacopy: None,
            }),
            volumes: vec![],
        };
        let (order, orders) = mpsc::channel();
        let (report, reports) = mpsc::channel();
        thread::scope(|scope| {
            let host = host.path();
            scope.spawn(move || {
                watch_many(host, Path::new("/"), orders.into_iter(), |one| {
                    report.send(one).unwrap()
                })
            });
            order.send(watch("layer")).unwrap();
            order.send(watch("gone")).unwrap();
            fs::write(host.join("layer/file"), vec![1; 3 << 20]).unwrap();
            reports.iter().find(|one| matches!(&one.news, News::Reading(reading) if reading.bytes >= Bytes::mib(3))).unwrap();
            drop(order);
        });
        let finished = reports.iter().filter_map(|LayerReport { container, news }| match news {
            News::Finished(cause) => Some((container, cause.is_some())),
            News::Reading(_) => None,
        });
        assert_eq!(
            HashMap::from_iter(finished),
            HashMap::<_, _>::from([("layer".into(), false), ("gone".into(), true)])
        );
    }
}
