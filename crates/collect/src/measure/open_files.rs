//! Decides when to look for files that were removed but are still open.
//!
//! No walk can see such a file, so the only sign of one is free space that goes unexplained.
//! On Docker, the search takes `sh` and `stat` in the image.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use agent::RemovedButOpen;
use model::record::Failure;
use tokio::sync::Notify;
use units::Bytes;

/// The free space that must go, unexplained by the container's readings, before we look for files
/// that were removed but are still open.
const WORTH_A_LOOK: Bytes = Bytes::mib(32);
/// Removed files that hold less than this are not reported.
const WORTH_A_WARNING: Bytes = Bytes::mib(16);
const TIME_BETWEEN_LOOKS: Duration = Duration::from_millis(500);

/// Gives the size of the removed files that are still open, or `None` if it cannot be known.
pub trait Look: AsyncFn(RemovedButOpen) -> Result<Option<Bytes>, Failure> {}

impl<F: AsyncFn(RemovedButOpen) -> Result<Option<Bytes>, Failure>> Look for F {}

#[derive(Default)]
pub struct OpenFileWatch {
    /// The user of the running step. Only that user can see the step's open files.
    user: RefCell<Option<String>>,
    /// The highest sum of the container's size and the disk's free space, since a search for
    /// removed files was last triggered. Only others' writes, and files that no walk sees, make
    /// that sum fall.
    most_accounted_for: Cell<Bytes>,
    /// The signal to search for removed files. Once given it stays pending, even if others then
    /// free as much space as had gone.
    look_is_due: Notify,
    largest: Cell<Option<Bytes>>,
}

impl OpenFileWatch {
    pub fn look_as(&self, user: Option<String>) {
        self.user.replace(user);
    }

    pub fn note_reading(&self, size: Bytes, free: Bytes) {
        let accounted_for = Bytes::saturating_total([size, free]);
        let most = self.most_accounted_for.get().max(accounted_for);
        if most.above(accounted_for) >= WORTH_A_LOOK {
            self.most_accounted_for.set(accounted_for);
            self.look_is_due.notify_one();
        } else {
            self.most_accounted_for.set(most);
        }
    }

    /// Returns the largest total of removed but open files that any search found.
    pub fn largest(&self) -> Option<Bytes> {
        self.largest.get()
    }

    /// Runs `work`, and meanwhile calls `look` to search for removed files whenever free space goes
    /// unexplained.
    pub async fn during<T>(&self, look: impl Look, work: impl Future<Output = T>) -> T {
        let keep_looking = async {
            self.look_while_possible(look).await;
            std::future::pending().await
        };
        tokio::select! {
            output = work => output,
            never = keep_looking => never,
        }
    }

    async fn look_while_possible(&self, look: impl Look) {
        loop {
            self.look_is_due.notified().await;
            let user = self.user.borrow().clone();
            match look(RemovedButOpen { user }).await {
                Ok(Some(found)) if found >= WORTH_A_WARNING => {
                    self.largest.set(self.largest.get().max(Some(found)));
                }
                Ok(Some(_)) => {}
                Ok(None) => return,
                // The engine's fault may pass, so the search is tried again.
                Err(_) => self.look_is_due.notify_one(),
            }
            tokio::time::sleep(TIME_BETWEEN_LOOKS).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_look_falls_due_for_unexplained_space_even_if_it_comes_back() {
        let is_due_after = |readings: &[(u32, u32)]| {
            let watch = OpenFileWatch::default();
            for (size, free) in readings {
                watch.note_reading(Bytes::mib(*size), Bytes::mib(*free));
            }
            watch.look_is_due.notified().now_or_never().is_some()
        };
        assert!(!is_due_after(&[(0, 900), (600, 300), (600, 280)]));
        assert!(is_due_after(&[(0, 900), (0, 880), (0, 860)]));
        assert!(is_due_after(&[(0, 900), (0, 300), (0, 2000)]));
    }
}
