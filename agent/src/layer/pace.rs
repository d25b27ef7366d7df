//! Decides when a walk is worth its cost.
//!
//! Routine walks take a fixed share of the time, so a small layer is read often and a large one
//! seldom. Between them the filesystem's free space is watched, which costs nothing: a surge in
//! it brings the next walk forward. Others write to that filesystem too, so a surge only ever
//! triggers a reading, and a budget keeps a noisy neighbour from making us walk without pause.

use std::time::Duration;

/// How often free space is looked at between walks.
const FREE_SPACE_POLL: Duration = Duration::from_millis(10);
/// A step may start by removing files and then write at once. The low point in between lasts
/// about a millisecond, so for a while we look that often.
const FREE_SPACE_POLL_AT_STEP_START: Duration = Duration::from_millis(1);
const STEP_START: Duration = Duration::from_secs(1);
const SHORTEST_REST: Duration = Duration::from_millis(20);
/// Routine walks take a tenth of the time.
const REST_PER_WALK: u32 = 9;
/// Early walks take at most a quarter of the time, once the saved-up credit is spent.
const TIME_PER_CREDIT: u32 = 4;
const MAX_CREDIT: Duration = Duration::from_secs(10);
const CREDIT_KEPT_FOR_RISES: Duration = Duration::from_secs(8);
const SMALLEST_SURGE: u64 = 4 << 20;
/// On a large layer, a surge is a fiftieth of it.
const LAYER_PER_SURGE: u64 = 50;

/// The pause between looks at free space. Steps begin right after a requested reading.
pub fn free_space_poll(since_request: Duration) -> Duration {
    if since_request < STEP_START { FREE_SPACE_POLL_AT_STEP_START } else { FREE_SPACE_POLL }
}

/// How used space has moved since the last walk began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Movement {
    /// Above its lowest.
    pub rise: u64,
    /// Below where it started.
    pub fall: u64,
}

/// Space that has gone from the filesystem, and that the readings do not account for. Where changes
/// are followed, it may have been written through `mmap`.
#[derive(Default)]
pub struct Unexplained {
    most_free: u64,
    /// Both since free space was at its most.
    gone: u64,
    growth: u64,
    size: u64,
}

impl Unexplained {
    /// `free` is from before the reading that gave `size`.
    pub fn note(&mut self, free: u64, size: u64) {
        if free >= self.most_free {
            (self.most_free, self.growth) = (free, 0);
        }
        self.gone = self.most_free - free;
        self.growth += size.saturating_sub(std::mem::replace(&mut self.size, size));
    }

    pub fn is_a_surge(&self) -> bool {
        self.gone.saturating_sub(self.growth) >= surge_for(self.size)
    }

    pub fn forget(&mut self) {
        self.most_free = 0;
    }
}

fn surge_for(layer_bytes: u64) -> u64 {
    (layer_bytes / LAYER_PER_SURGE).max(SMALLEST_SURGE)
}

pub struct Pace {
    cost: Duration,
    surge: u64,
    credit: Duration,
    /// The last walk began in a surge, and so may have missed its end. Another follows whatever
    /// free space says, since someone else's deletion can mask those last bytes.
    in_surge: bool,
}

impl Pace {
    pub fn new() -> Self {
        Self { cost: Duration::ZERO, surge: SMALLEST_SURGE, credit: MAX_CREDIT, in_surge: false }
    }

    fn rest(&self) -> Duration {
        (self.cost * REST_PER_WALK).max(SHORTEST_REST)
    }

    /// For a reading that is known to find something, and so need not wait out the shortest rest.
    pub fn can_afford(&self, rested: Duration) -> bool {
        rested >= (self.cost * REST_PER_WALK).max(FREE_SPACE_POLL / 2)
    }

    fn is_rising(&self, moved: Movement) -> bool {
        moved.rise >= self.surge || self.in_surge
    }

    pub fn is_due(&self, rested: Duration, moved: Movement) -> bool {
        let credit = self.credit + rested / TIME_PER_CREDIT;
        // A missed peak is a request that is too low, so most of the credit is kept for rises.
        rested >= self.rest()
            || (self.is_rising(moved) && credit >= self.cost)
            || (moved.fall >= self.surge && credit >= self.cost + CREDIT_KEPT_FOR_RISES)
    }

    /// Only a walk that was brought forward by `moved` spends credit.
    pub fn walked(&mut self, rested: Duration, moved: Movement, cost: Duration, layer_bytes: u64) {
        let was_early = rested < self.rest() && (self.is_rising(moved) || moved.fall >= self.surge);
        let spent = if was_early { cost } else { Duration::ZERO };
        let earned = (rested + cost) / TIME_PER_CREDIT;
        self.credit = (self.credit + earned).saturating_sub(spent).min(MAX_CREDIT);
        self.in_surge = moved.rise >= self.surge;
        self.cost = cost;
        self.surge = surge_for(layer_bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WALK: Duration = Duration::from_millis(100);
    const LAYER: u64 = 400 << 20;

    fn rise(rise: u64) -> Movement {
        Movement { rise, fall: 0 }
    }

    /// The share of ten minutes that goes on walks, with the same movement before each.
    fn share_of_time(pace: &mut Pace, moved: Movement) -> f64 {
        let (mut now, mut busy) = (Duration::ZERO, Duration::ZERO);
        while now < Duration::from_secs(600) {
            let rested = (0..).map(Duration::from_millis).find(|r| pace.is_due(*r, moved)).unwrap();
            pace.walked(rested, moved, WALK, LAYER);
            now += rested + WALK;
            busy += WALK;
        }
        busy.div_duration_f64(now)
    }

    #[test]
    fn only_space_that_no_reading_accounts_for_is_a_surge() {
        let (mut unexplained, mib) = (Unexplained::default(), 1 << 20);
        for (free, size, is_a_surge) in [
            (900, 10, false),
            (700, 210, false),
            (700, 10, false),
            (900, 10, false),
            (880, 10, true),
        ] {
            unexplained.note(free * mib, size * mib);
            assert_eq!(unexplained.is_a_surge(), is_a_surge, "{free} {size}");
        }
    }

    #[test]
    fn walks_keep_to_their_share_of_the_time() {
        assert!((0.09..0.11).contains(&share_of_time(&mut Pace::new(), rise(0))));
        assert!((0.2..0.27).contains(&share_of_time(&mut Pace::new(), rise(1 << 30))));
    }

    #[test]
    fn a_surge_and_its_last_bytes_are_read_at_once_however_many_falls_came_before() {
        let mut pace = Pace::new();
        share_of_time(&mut pace, Movement { rise: 0, fall: 1 << 30 });
        assert!(!pace.is_due(Duration::ZERO, rise(4096)));
        assert!(pace.is_due(Duration::ZERO, rise(199 << 20)));
        pace.walked(Duration::ZERO, rise(199 << 20), WALK, LAYER);
        assert!(pace.is_due(Duration::ZERO, rise(0)));
    }
}
