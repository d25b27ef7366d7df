//! The loop that streams readings of one container's disk use.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use super::follow::PlanReader;
use super::pace::{Movement, Pace, UnexplainedSpace, free_space_poll};
use super::{Filesystem, Moment, Reading, ReadingPlan};
use units::Bytes;

const FALL_WORTH_A_SECOND_WALK: u64 = 1 << 20;
/// How often a reading is sent when nothing has changed. Each one costs the engine some work.
const HEARTBEAT: Duration = Duration::from_millis(100);

/// The serial number of a request for a fresh reading. A reading that carries the number began
/// after that request.
pub type Ticket = u64;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ReadingRequest {
    pub ticket: Ticket,
    /// Files created after this moment are also added up separately, in every reading until the
    /// next request.
    pub born_since: Option<Moment>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Message {
    pub ticket: Ticket,
    pub outcome: Result<Reading, String>,
}

/// Takes readings and passes them to `send`, until `requests` closes or `send` returns false.
pub fn watch(
    plan: &ReadingPlan,
    requests: &Receiver<ReadingRequest>,
    mut send: impl FnMut(Message) -> bool,
) {
    allow_many_open_files();
    let mut request = ReadingRequest::default();
    if let Some(marker) = &plan.marker {
        // The caller sends its first request only once it has put the marker file in the container,
        // so the file is looked for after that.
        let Ok(first) = requests.recv() else { return };
        request = first;
        if !plan.layer.join(marker).exists() {
            send(Message {
                ticket: request.ticket,
                outcome: Err(ReadingPlan::NOT_THE_LAYER.to_owned()),
            });
            return;
        }
    }
    let mut readings = Readings::new(plan);
    let mut requested_at = Instant::now();
    let mut pace = Pace::new();
    let mut rested = Duration::ZERO;
    let mut moved = Movement::default();
    loop {
        let free_at_start = free_space(plan);
        let (message, cost) = readings.take(request, free_at_start);
        pace.walked(rested, moved, cost, readings.size().0);
        if let Some(message) = message
            && !send(message)
        {
            return;
        }

        let ended = Instant::now();
        // Free space is first looked at with no pause, since it may have dropped during the walk.
        let mut pause = Duration::ZERO;
        let mut most_free = free_at_start;
        loop {
            let received = requests.recv_timeout(pause);
            let has_events = readings.reader.gather_events();
            let free = free_space(plan);
            most_free = most_free.max(free);
            moved = Movement { rise: most_free - free, fall: free.saturating_sub(free_at_start) };
            rested = ended.elapsed();
            pause = free_space_poll(requested_at.elapsed());
            match received {
                Ok(requested) => {
                    request = requests.try_iter().last().unwrap_or(requested);
                    requested_at = Instant::now();
                    readings.reader.demand_a_full_walk();
                    break;
                }
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) if pace.is_due(rested, moved) => break,
                Err(RecvTimeoutError::Timeout) if has_events && pace.can_afford(rested) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

/// A walk holds a descriptor for each level at which the tree branches, so it may need many.
pub(super) fn allow_many_open_files() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

fn free_space(plan: &ReadingPlan) -> u64 {
    plan.free_space().map_or(0, |free| free.0)
}

/// Takes one reading after another, and keeps what each needs to know of those before it.
struct Readings<'a> {
    reader: PlanReader<'a>,
    /// The features of the layer's filesystem, kept until they have been sent with a reading.
    filesystem: Option<Filesystem>,
    unexplained: UnexplainedSpace,
    sizes: Vec<Bytes>,
    ticket: Ticket,
    sent_at: Instant,
    last_cost: Duration,
}

impl<'a> Readings<'a> {
    fn new(plan: &'a ReadingPlan) -> Self {
        Self {
            reader: PlanReader::new(plan),
            filesystem: Some(Filesystem::under(&plan.layer)),
            unexplained: UnexplainedSpace::default(),
            sizes: Vec::new(),
            ticket: 0,
            sent_at: Instant::now(),
            last_cost: Duration::ZERO,
        }
    }

    fn size(&self) -> Bytes {
        self.sizes.first().copied().unwrap_or_default()
    }

    /// Takes a reading. Returns its message, if that is worth sending, and the time that the next
    /// reading is likely to take.
    fn take(&mut self, request: ReadingRequest, free: u64) -> (Option<Message>, Duration) {
        let started = Instant::now();
        let was_following = self.reader.follows_any();
        let mut outcome = self.reader.read(request.born_since);
        let cost = started.elapsed();
        // A walk misses a tree that is moved to where the walk has already been. Once `born_since`
        // is set, the caller is measuring growth from the lowest point, and the return from that
        // false low would count as growth. So a second reading confirms a fall.
        let has_fallen =
            |reading: &Reading| reading.bytes.0 + FALL_WORTH_A_SECOND_WALK < self.size().0;
        if outcome.as_ref().is_ok_and(has_fallen) && request.born_since.is_some() {
            outcome = self.reader.read(request.born_since);
        }
        let ticket =
            if self.reader.has_no_demanded_walk_pending() { request.ticket } else { self.ticket };
        let sizes = outcome.as_ref().map_or(self.sizes.clone(), Reading::sizes);
        self.unexplained.note(free, Bytes::saturating_total(sizes.clone()).0);
        if self.unexplained.is_a_surge() && self.reader.suggest_a_full_walk() {
            self.unexplained.forget();
        }

        let is_news = outcome.is_err() || sizes != self.sizes || ticket != self.ticket;
        self.sizes = sizes;
        self.ticket = ticket;
        let message = (is_news || self.sent_at.elapsed() >= HEARTBEAT).then(|| {
            self.sent_at = Instant::now();
            let outcome =
                outcome.map(|reading| Reading { filesystem: self.filesystem.take(), ..reading });
            Message {
                ticket,
                outcome: outcome.map_err(|error| format!("cannot walk the layer: {error}")),
            }
        });
        // Starting to follow a tree, or finding a moved one, is slow only once. So while trees are
        // followed, the quicker of the last two readings predicts the next.
        let expected_cost = if self.reader.follows_any() { cost.min(self.last_cost) } else { cost };
        self.last_cost = if was_following { cost } else { Duration::ZERO };
        (message, expected_cost)
    }
}
