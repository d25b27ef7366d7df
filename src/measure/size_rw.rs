//! Polls Docker's own figure. Each reading is a walk that the engine cannot cancel, so there is
//! one in flight at a time, and the rest between them grows with their cost.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::sleep;

use super::feed::{Event, Feed};
use crate::engine::Container;

/// A reply that takes this long, and far longer than any before it, has stalled.
const SHORTEST_STALL: Duration = Duration::from_secs(5);
const STALL_FACTOR: u32 = 20;

pub struct SizeRwPoller {
    pub container: Container,
    pub patience: Duration,
    /// The request rests on this figure, so it is worth more of the engine's time.
    pub is_basis: bool,
    /// Rung when the on-disk figure reaches a new peak.
    pub peak_bell: Arc<Notify>,
}

impl SizeRwPoller {
    pub async fn run(self, mut feed: Feed) {
        let (shortest_rest, rest_per_walk) = if self.is_basis { (25, 2) } else { (250, 19) };
        // Some drivers compare the whole image on each reading, so the first may take minutes.
        let longest = self.patience * 4;
        let mut limit = longest;
        let (mut slowest, mut failures, mut answered) = (Duration::ZERO, 0, 0);
        loop {
            let (ticket, started) = (feed.requests.borrow_and_update().ticket, Instant::now());
            let read = self.container.size_rw(limit);
            // The containerd store fails a walk when a file vanishes. Between steps we can afford
            // to hold the container still for it.
            let outcome = match ticket > answered && failures >= 2 {
                true => self.container.while_paused(read).await.flatten(),
                false => read.await,
            };
            let cost = started.elapsed();
            slowest = slowest.max(cost);
            limit = (slowest * STALL_FACTOR).max(SHORTEST_STALL).min(longest);
            (failures, answered) =
                if outcome.is_ok() { (0, ticket) } else { (failures + 1, answered) };
            feed.send(Event::SizeRw {
                ticket,
                outcome: outcome.map_err(|error| error.to_string()),
            });

            let rest = Duration::from_millis(shortest_rest).max(cost * rest_per_walk);
            let at_a_peak = async {
                sleep(cost * 4).await;
                self.peak_bell.notified().await;
            };
            tokio::select! {
                () = sleep(rest) => {}
                () = at_a_peak => {}
                _ = feed.requests.changed() => {}
            }
        }
    }
}
