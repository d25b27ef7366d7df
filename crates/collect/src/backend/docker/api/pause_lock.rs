//! Keeps a container from being paused while one of its commands is starting.
//!
//! A command that is paused as it starts keeps one of the engine's locks. Docker 20.10 can then
//! neither unpause nor remove the container. Once it has started, a pause does no harm.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{RwLock, RwLockReadGuard};

#[derive(Default)]
pub struct PauseLock {
    /// Pausing the container takes this lock alone, so that it overlaps no other call to the
    /// engine. Those calls, such as the start of a command, share the lock.
    lock: RwLock<()>,
    /// Whether we gave up on a command that the engine may yet start. No pause is safe after that.
    has_lost_a_start: AtomicBool,
}

/// Holds pauses off while one command starts.
pub struct StartGuard<'a> {
    pause_lock: &'a PauseLock,
    held: Option<RwLockReadGuard<'a, ()>>,
}

impl PauseLock {
    pub async fn for_a_start(&self) -> StartGuard<'_> {
        StartGuard { pause_lock: self, held: Some(self.lock.read().await) }
    }

    /// Waits until no command is starting, and holds new ones off until the returned guard is
    /// dropped. Returns `None` if no pause is safe any more.
    pub async fn for_a_pause(&self) -> Option<impl Drop> {
        let guard = self.lock.write().await;
        (!self.has_lost_a_start.load(Ordering::SeqCst)).then_some(guard)
    }

    pub async fn between_pauses<T>(&self, call: impl Future<Output = T>) -> T {
        let _guard = self.lock.read().await;
        call.await
    }
}

impl StartGuard<'_> {
    /// Allows pauses again. Call it once the command is known to have started, or known never to
    /// start. A guard that is dropped without this call forbids every later pause.
    pub fn release(&mut self) {
        self.held = None;
    }
}

impl Drop for StartGuard<'_> {
    fn drop(&mut self) {
        if self.held.is_some() {
            self.pause_lock.has_lost_a_start.store(true, Ordering::SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn starts_share_the_lock_and_a_pause_holds_it_alone() {
        let pause_lock = PauseLock::default();
        for mut start in [pause_lock.for_a_start().await, pause_lock.for_a_start().await] {
            assert!(pause_lock.for_a_pause().now_or_never().is_none());
            start.release();
        }
        let pause = pause_lock.for_a_pause().await.unwrap();
        assert!(pause_lock.for_a_start().now_or_never().is_none());
        assert!(pause_lock.between_pauses(ready(())).now_or_never().is_none());
        drop(pause);
        assert!(pause_lock.between_pauses(ready(())).now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_start_that_was_given_up_forbids_every_later_pause() {
        let pause_lock = PauseLock::default();
        drop(pause_lock.for_a_start().await);
        pause_lock.for_a_start().await.release();
        assert!(pause_lock.for_a_pause().await.is_none());
    }
}
