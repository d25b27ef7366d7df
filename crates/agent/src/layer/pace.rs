//! Decides when a walk is worth its cost.
//!
//! Routine walks take a fixed share of the time, so a small layer is read often and a large one
//! seldom. Between them the filesystem's free space is watched, which costs nothing: a surge in
//! it brings the next walk forward. Others write to that filesystem too, so a surge only ever
//! triggers a reading, and a budget keeps a noisy neighbour from making us walk without pause.

use std::time::Duration;

/// The time between two looks at free space, while no walk is running.
const FREE_SPACE_POLL: Duration = Duration::from_millis(10);
/// The shorter time between looks at free space just after a step starts. A step may remove files
/// and then write at once, and the low point in between lasts about a millisecond.
const FREE_SPACE_POLL_AT_STEP_START: Duration = Duration::from_millis(1);
/// How long after a step's start free space is looked at more often.
const STEP_START: Duration = Duration::from_secs(1);
const SHORTEST_REST: Duration = Duration::from_millis(20);
/// The rest after a routine walk, as a multiple of the time that the walk took. Routine walks
/// therefore take a tenth of the time.
const REST_PER_WALK: u32 = 9;
/// The time that must pass to earn one unit of credit, which is time that may be spent on walks
/// ahead of schedule. Once the saved credit is spent, early walks take at most a quarter of the
/// time.
const TIME_PER_CREDIT: u32 = 4;
const MAX_CREDIT: Duration = Duration::from_secs(10);
/// The part of the time saved for early walks that is kept for when used space rises. A fall in
/// used space may not spend it.
const CREDIT_KEPT_FOR_RISES: Duration = Duration::from_secs(8);
/// The smallest change in used space that can bring a walk forward.
const SMALLEST_SURGE: u64 = 4 << 20;
/// A change in used space brings a walk forward if it is at least the layer's size divided by this.
const LAYER_PER_SURGE: u64 = 50;

/// Returns the pause between looks at free space. It is shorter just after a reading was requested,
/// because that is when steps begin.
pub fn free_space_poll(since_request: Duration) -> Duration {
    if since_request < STEP_START { FREE_SPACE_POLL_AT_STEP_START } else { FREE_SPACE_POLL }
}

/// How the filesystem's used space has moved since the last walk began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Movement {
    /// The bytes by which used space is now above its lowest point since the walk began.
    pub rise: u64,
    /// The bytes by which used space is now below what it was when the walk began.
    pub fall: u64,
}

/// Free space that has gone from the filesystem, and that the readings do not account for. When
/// readings come from inotify's events, it may have gone to a write that raised none, such as one
/// through a hard link outside the tree.
#[derive(Default)]
pub struct UnexplainedSpace {
    most_free: u64,
    /// The free space that has gone since it was at `most_free`.
    gone: u64,
    /// How much the readings have grown since free space was at `most_free`.
    growth: u64,
    last_size: u64,
}

impl UnexplainedSpace {
    /// Records a reading's `size`, and the space that was `free` just before that reading began.
    pub fn note(&mut self, free: u64, size: u64) {
        if free >= self.most_free {
            self.most_free = free;
            self.growth = 0;
        }
        self.gone = self.most_free - free;
        self.growth += size.saturating_sub(self.last_size);
        self.last_size = size;
    }

    pub fn is_a_surge(&self) -> bool {
        self.gone.saturating_sub(self.growth) >= surge_for(self.last_size)
    }

    pub fn forget(&mut self) {
        self.most_free = 0;
    }
}

fn surge_for(layer_bytes: u64) -> u64 {
    (layer_bytes / LAYER_PER_SURGE).max(SMALLEST_SURGE)
}

/// The schedule of walks, which adapts to what they cost and to how used space moves.
pub struct Pace {
    /// The time that the next walk is expected to take.
    cost: Duration,
    /// The change in used space, in bytes, that brings a walk forward.
    surge: u64,
    /// The time that may still be spent on walks ahead of schedule.
    credit: Duration,
    /// Whether the last walk began while used space was rising fast, and so may have missed the end
    /// of the rise. Another walk then follows whatever free space says, since someone else's
    /// deletion can mask those last bytes.
    in_surge: bool,
}

impl Pace {
    pub fn new() -> Self {
        Self { cost: Duration::ZERO, surge: SMALLEST_SURGE, credit: MAX_CREDIT, in_surge: false }
    }

    fn rest(&self) -> Duration {
        (self.cost * REST_PER_WALK).max(SHORTEST_REST)
    }

    /// Returns whether the rest has been long enough for a reading that is known to find a change.
    /// Such a reading need not wait out `SHORTEST_REST`.
    pub fn can_afford(&self, rested: Duration) -> bool {
        rested >= (self.cost * REST_PER_WALK).max(FREE_SPACE_POLL / 2)
    }

    fn is_rising(&self, moved: Movement) -> bool {
        moved.rise >= self.surge || self.in_surge
    }

    pub fn is_due(&self, rested: Duration, moved: Movement) -> bool {
        let credit = self.credit + rested / TIME_PER_CREDIT;
        let can_read_a_rise = self.is_rising(moved) && credit >= self.cost;
        // A missed peak makes the request too low, so most of the credit is kept for rises.
        let can_read_a_fall =
            moved.fall >= self.surge && credit >= self.cost + CREDIT_KEPT_FOR_RISES;
        rested >= self.rest() || can_read_a_rise || can_read_a_fall
    }

    /// Records a finished walk. Its time is taken from the allowance for early walks only if the
    /// change in used space, `moved`, brought it ahead of schedule.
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

    /// Returns the share of ten minutes that is spent on walks, if used space has `moved` before
    /// each.
    fn share_of_time(pace: &mut Pace, moved: Movement) -> f64 {
        let mut now = Duration::ZERO;
        let mut busy = Duration::ZERO;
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
        let mut unexplained = UnexplainedSpace::default();
        let mib = 1 << 20;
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
