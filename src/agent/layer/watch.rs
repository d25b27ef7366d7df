//! The loop that streams readings of one container's disk use.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use super::pace::{Movement, Pace, free_space_poll};
use super::{Filesystem, Moment, Plan, Reading};

const FALL_WORTH_A_SECOND_WALK: u64 = 1 << 20;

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

    if plan.marker.as_ref().is_some_and(|name| !plan.layer.join(name).exists()) {
        send(Message { ticket: 0, outcome: Err(Plan::NOT_THE_LAYER.to_owned()) });
        return;
    }
    let mut filesystem = Some(Filesystem::under(&plan.layer));
    let free_now = || plan.free_space().map_or(0, |free| free.0);
    let (mut pace, watched_since) = (Pace::new(), Moment::now());
    let (mut request, mut requested_at) = (Request::default(), Instant::now());
    let (mut rested, mut moved, mut size) = (Duration::ZERO, Movement::default(), 0);
    loop {
        let (free_at_start, started) = (free_now(), Instant::now());
        let mut outcome = plan.read(request.born_since, watched_since);
        let cost = started.elapsed();
        // A walk misses a tree that is moved to where it has already been. In a tail, the return
        // from that false low point would count as growth, so a fall is confirmed.
        let has_fallen =
            outcome.as_ref().is_ok_and(|reading| reading.bytes.0 + FALL_WORTH_A_SECOND_WALK < size);
        if has_fallen && request.born_since.is_some() {
            outcome = plan.read(request.born_since, watched_since);
        }
        let outcome = outcome.map(|reading| Reading { filesystem: filesystem.take(), ..reading });
        let outcome = outcome.map_err(|error| format!("cannot walk the layer: {error}"));
        size = outcome.as_ref().map_or(size, |reading| reading.bytes.0);
        pace.walked(rested, moved, cost, size);
        if !send(Message { ticket: request.ticket, outcome }) {
            return;
        }
        let ended = Instant::now();
        // The first look comes at once: a surge may have begun during the walk.
        let (mut pause, mut most_free) = (Duration::ZERO, free_at_start);
        loop {
            let received = requests.recv_timeout(pause);
            let free = free_now();
            most_free = most_free.max(free);
            moved = Movement { rise: most_free - free, fall: free.saturating_sub(free_at_start) };
            rested = ended.elapsed();
            pause = free_space_poll(requested_at.elapsed());
            match received {
                Ok(requested) => {
                    (request, requested_at) = (requested, Instant::now());
                    break;
                }
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) if pace.is_due(rested, moved) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}
