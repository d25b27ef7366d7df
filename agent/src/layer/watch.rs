//! The loop that streams readings of one container's disk use.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use super::follow::Reader;
use super::pace::{Movement, Pace, Unexplained, free_space_poll};
use super::{Filesystem, Moment, Plan, Reading};
use layersize_units::Bytes;

const FALL_WORTH_A_SECOND_WALK: u64 = 1 << 20;
/// A reading that says nothing new is sent this often, since each costs the engine some work.
const HEARTBEAT: Duration = Duration::from_millis(100);

/// Numbers a request for a fresh reading. A reading that bears it began after the request.
pub type Ticket = u64;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub ticket: Ticket,
    /// Holds for every reading until the next request.
    pub born_since: Option<Moment>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Message {
    pub ticket: Ticket,
    pub outcome: Result<Reading, String>,
}

/// Reads until `requests` closes or `send` returns false.
pub fn watch(plan: &Plan, requests: &Receiver<Request>, mut send: impl FnMut(Message) -> bool) {
    // A tree that branches at every level holds a descriptor for each.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });

    let mut request = Request::default();
    if let Some(marker) = &plan.marker {
        // The first request says that the marker has been put in place.
        let Ok(first) = requests.recv() else { return };
        request = first;
        if !plan.layer.join(marker).exists() {
            send(Message { ticket: request.ticket, outcome: Err(Plan::NOT_THE_LAYER.to_owned()) });
            return;
        }
    }
    let (mut readings, mut requested_at) = (Readings::new(plan), Instant::now());
    let (mut pace, mut rested, mut moved) = (Pace::new(), Duration::ZERO, Movement::default());
    loop {
        let free_at_start = free_space(plan);
        let (message, cost) = readings.take(request, free_at_start);
        pace.walked(rested, moved, cost, readings.size().0);
        if !message.is_none_or(&mut send) {
            return;
        }

        let ended = Instant::now();
        // The first look comes at once: a surge may have begun during the walk.
        let (mut pause, mut most_free) = (Duration::ZERO, free_at_start);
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
                    (request, requested_at) =
                        (requests.try_iter().last().unwrap_or(requested), Instant::now());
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

fn free_space(plan: &Plan) -> u64 {
    plan.free_space().map_or(0, |free| free.0)
}

/// What one reading needs to know of those before it.
struct Readings<'a> {
    reader: Reader<'a>,
    /// Until it has been sent.
    filesystem: Option<Filesystem>,
    unexplained: Unexplained,
    sizes: Vec<Bytes>,
    ticket: Ticket,
    sent_at: Instant,
    last_cost: Duration,
}

impl<'a> Readings<'a> {
    fn new(plan: &'a Plan) -> Self {
        Self {
            reader: Reader::new(plan),
            filesystem: Some(Filesystem::under(&plan.layer)),
            unexplained: Unexplained::default(),
            sizes: Vec::new(),
            ticket: 0,
            sent_at: Instant::now(),
            last_cost: Duration::ZERO,
        }
    }

    fn size(&self) -> Bytes {
        self.sizes.first().copied().unwrap_or_default()
    }

    /// Gives the message, if it is worth sending, and what the next reading is likely to cost.
    fn take(&mut self, request: Request, free: u64) -> (Option<Message>, Duration) {
        let (started, was_following) = (Instant::now(), self.reader.follows_any());
        let mut outcome = self.reader.read(request.born_since);
        let cost = started.elapsed();
        // A walk misses a tree that is moved to where it has already been. In a tail, the return
        // from that false low point would count as growth, so a fall is confirmed.
        let has_fallen =
            |reading: &Reading| reading.bytes.0 + FALL_WORTH_A_SECOND_WALK < self.size().0;
        if outcome.as_ref().is_ok_and(has_fallen) && request.born_since.is_some() {
            outcome = self.reader.read(request.born_since);
        }
        let ticket = if self.reader.is_judged() { request.ticket } else { self.ticket };
        let sizes = outcome.as_ref().map_or(self.sizes.clone(), Reading::sizes);
        self.unexplained.note(free, Bytes::saturating_total(sizes.clone()).0);
        if self.unexplained.is_a_surge() && self.reader.suggest_a_full_walk() {
            self.unexplained.forget();
        }

        let is_news = outcome.is_err() || sizes != self.sizes || ticket != self.ticket;
        (self.sizes, self.ticket) = (sizes, ticket);
        let message = (is_news || self.sent_at.elapsed() >= HEARTBEAT).then(|| {
            self.sent_at = Instant::now();
            let outcome =
                outcome.map(|reading| Reading { filesystem: self.filesystem.take(), ..reading });
            Message {
                ticket,
                outcome: outcome.map_err(|error| format!("cannot walk the layer: {error}")),
            }
        });
        // Starting to follow a tree, or finding a moved one, says nothing of the next reading.
        let earlier = std::mem::replace(
            &mut self.last_cost,
            if was_following { cost } else { Duration::ZERO },
        );
        (message, if self.reader.follows_any() { cost.min(earlier) } else { cost })
    }
}
