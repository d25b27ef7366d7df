//! Decides when a walk is worth its cost.
//!
//! Routine walks take a fixed share of the time, so a small layer is read often and a large one
//! seldom. Between them the filesystem's free space is watched, which costs nothing: a surge in
//! it brings the next walk forward. Others write to that filesystem too, so a surge only ever
//! triggers a reading, and a budget keeps a noisy neighbour from making us walk without pause.

use std::time::Duration;

/// How often free space is looked at between walks.
const GLANCE: Duration = Duration::from_millis(10);
/// A step that starts by clearing files and then writes has a trough of about a millisecond.
const KEEN_GLANCE: Duration = Duration::from_millis(1);
const KEEN_FOR: Duration = Duration::from_secs(1);
const SHORTEST_REST: Duration = Duration::from_millis(20);
/// Routine walks take a tenth of the time.
const REST_PER_WALK: u32 = 9;
/// Early walks take at most a quarter of the time, once the savings are spent.
const TIME_PER_CREDIT: u32 = 4;
const MOST_SAVED: Duration = Duration::from_secs(3);
const SMALLEST_SURGE: u64 = 4 << 20;
/// On a large layer, a surge is a fiftieth of it.
const LAYER_PER_SURGE: u64 = 50;

/// The pause between looks at free space. Steps begin right after a requested reading.
pub fn glance(since_request: Duration) -> Duration {
    if since_request < KEEN_FOR { KEEN_GLANCE } else { GLANCE }
}

pub struct Pace {
    rest: Duration,
    surge: u64,
    credit: Duration,
    /// The last walk began in a surge, and so may have missed its end.
    in_surge: bool,
}

impl Pace {
    pub fn new() -> Self {
        Self { rest: Duration::ZERO, surge: SMALLEST_SURGE, credit: MOST_SAVED, in_surge: false }
    }

    /// `moved` is the change in free space since the last walk began.
    pub fn is_due(&self, rested: Duration, moved: u64) -> bool {
        let is_early = moved >= self.surge || (self.in_surge && moved > 0);
        let can_afford = self.credit + rested / TIME_PER_CREDIT >= self.rest / REST_PER_WALK;
        rested >= self.rest || (is_early && can_afford)
    }

    pub fn walked(&mut self, rested: Duration, moved: u64, cost: Duration, layer_bytes: u64) {
        let earned = (rested + cost) / TIME_PER_CREDIT;
        self.credit = (self.credit + earned).saturating_sub(cost).min(MOST_SAVED);
        self.in_surge = moved >= self.surge;
        self.rest = (cost * REST_PER_WALK).max(SHORTEST_REST);
        self.surge = (layer_bytes / LAYER_PER_SURGE).max(SMALLEST_SURGE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WALK: Duration = Duration::from_millis(100);

    /// The share of ten minutes that goes on walks, with free space moving by `moved` each time.
    fn share_of_time(moved: u64) -> f64 {
        let (mut pace, mut now, mut busy) = (Pace::new(), Duration::ZERO, Duration::ZERO);
        while now < Duration::from_secs(600) {
            let rested = (0..).map(Duration::from_millis).find(|r| pace.is_due(*r, moved)).unwrap();
            pace.walked(rested, moved, WALK, 400 << 20);
            now += rested + WALK;
            busy += WALK;
        }
        busy.div_duration_f64(now)
    }

    #[test]
    fn walks_keep_to_their_share_of_the_time() {
        assert!((0.09..0.11).contains(&share_of_time(0)));
        assert!((0.2..0.26).contains(&share_of_time(1 << 30)));
    }

    #[test]
    fn a_surge_and_its_last_bytes_are_read_at_once() {
        let mut pace = Pace::new();
        pace.walked(Duration::ZERO, 0, WALK, 400 << 20);
        assert!(!pace.is_due(Duration::ZERO, 4096));
        assert!(pace.is_due(Duration::ZERO, 199 << 20));
        pace.walked(Duration::ZERO, 199 << 20, WALK, 599 << 20);
        assert!(pace.is_due(Duration::ZERO, 4096));
    }
}
