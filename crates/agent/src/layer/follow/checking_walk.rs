//! Checks a tree's running total against a full walk. The walk has a thread of its own, so readings
//! go on meanwhile.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::events::CannotFollow;
use super::watched_tree::WatchedTree;
use crate::layer::ranking::{Ranking, Subtotal};
use crate::layer::tally::tally_while;

/// The bytes by which a walk may always differ from the running total. No event tells of the blocks
/// that a filesystem adds as it writes a large file out.
const TOLERANCE: u64 = 128 << 10;

/// A full walk that runs in the background to check the running total. Dropping it ends the walk.
pub struct CheckingWalk {
    walk: Option<JoinHandle<io::Result<Subtotal>>>,
    /// The only strong reference to a value that the walking thread holds weakly. Dropping this
    /// reference tells the thread to stop.
    _interest: Arc<()>,
    began: Instant,
    bytes_changed_at_start: u64,
}

impl CheckingWalk {
    pub fn begin(tree: &WatchedTree) -> Self {
        let scope = tree.scope.clone();
        let interest = Arc::new(());
        let weak_interest = Arc::downgrade(&interest);
        let walk = thread::spawn(move || {
            tally_while(&scope, &mut Ranking::default(), &|| weak_interest.strong_count() > 0)
        });
        Self {
            walk: Some(walk),
            _interest: interest,
            began: Instant::now(),
            bytes_changed_at_start: tree.total.bytes_changed,
        }
    }

    pub fn is_done(&self) -> bool {
        self.walk.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Fails if the walk's total disagrees with that of `tree`, and otherwise returns the time
    /// since the walk began. `tree` must have been refreshed since the walk ended.
    pub fn compare_with(mut self, tree: &WatchedTree) -> Result<Duration, CannotFollow> {
        let walk = self.walk.take().expect("only this takes it");
        let walked = walk.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?.bytes;
        // The walk may have seen any part of what changed while it ran.
        let followed = tree.total.sum.bytes;
        let changed_meanwhile = tree.total.bytes_changed - self.bytes_changed_at_start;
        if walked.abs_diff(followed) > changed_meanwhile + TOLERANCE {
            return Err(CannotFollow::Disagreement { walked, followed });
        }
        Ok(self.began.elapsed())
    }
}
