//! A full walk on a thread of its own, to hold the running total to. Readings go on meanwhile.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::events::Lost;
use super::tracker::Tracker;
use crate::layer::ranking::{Ranking, Subtotal};
use crate::layer::tally::tally_while;

/// No event tells of the blocks that a filesystem adds as it writes a large file out.
const TOLERANCE: u64 = 128 << 10;

/// Dropping it ends the walk.
pub struct Judge {
    walk: Option<JoinHandle<io::Result<Subtotal>>>,
    _interest: Arc<()>,
    began: Instant,
    turnover_at_start: u64,
}

impl Judge {
    pub fn begin(tracker: &Tracker) -> Self {
        let (scope, interest) = (tracker.scope.clone(), Arc::new(()));
        let asker = Arc::downgrade(&interest);
        let walk = thread::spawn(move || {
            tally_while(&scope, &mut Ranking::default(), &|| asker.strong_count() > 0)
        });
        Self {
            walk: Some(walk),
            _interest: interest,
            began: Instant::now(),
            turnover_at_start: tracker.total.turnover,
        }
    }

    pub fn is_done(&self) -> bool {
        self.walk.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// `tracker` must have been refreshed since the walk ended. Gives the time that it took.
    pub fn verdict(mut self, tracker: &Tracker) -> Result<Duration, Lost> {
        let walk = self.walk.take().expect("only this takes it");
        let walked = walk.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?.bytes;
        // The walk may have seen any part of what changed while it ran.
        let (followed, moved) =
            (tracker.total.sum.bytes, tracker.total.turnover - self.turnover_at_start);
        let agrees = walked.abs_diff(followed) <= moved + TOLERANCE;
        agrees.then(|| self.began.elapsed()).ok_or(Lost::Disagreement { walked, followed })
    }
}
