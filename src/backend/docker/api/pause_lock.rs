//! Makes the starts of a container's commands take turns with its pauses.
//!
//! A command that is paused as it starts keeps one of the engine's locks. Docker 20.10 can then
//! neither unpause nor remove the container. Once it has started, a pause does no harm.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{RwLock, RwLockReadGuard};

#[derive(Default)]
pub struct Turns {
    /// A pause holds it alone. All else shares it.
    lock: RwLock<()>,
    /// We gave up on a command that the engine may yet start, so no pause is safe any more.
    has_lost_a_start: AtomicBool,
}

/// Holds pauses off while one command starts.
pub struct StartTurn<'a> {
    turns: &'a Turns,
    held: Option<RwLockReadGuard<'a, ()>>,
}

impl Turns {
    pub async fn for_a_start(&self) -> StartTurn<'_> {
        StartTurn { turns: self, held: Some(self.lock.read().await) }
    }

    /// The turn lasts until it is dropped. `None` if no pause is safe.
    pub async fn for_a_pause(&self) -> Option<impl Drop> {
        let turn = self.lock.write().await;
        (!self.has_lost_a_start.load(Ordering::SeqCst)).then_some(turn)
    }

    pub async fn between_pauses<T>(&self, call: impl Future<Output = T>) -> T {
        let _turn = self.lock.read().await;
        call.await
    }
}

impl StartTurn<'_> {
    /// For when the command is known to have started, or known never to.
    pub fn end(&mut self) {
        self.held = None;
    }
}

impl Drop for StartTurn<'_> {
    fn drop(&mut self) {
        self.turns.has_lost_a_start.fetch_or(self.held.is_some(), Ordering::SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn starts_share_a_turn_and_a_pause_has_its_own() {
        let turns = Turns::default();
        for mut start in [turns.for_a_start().await, turns.for_a_start().await] {
            assert!(turns.for_a_pause().now_or_never().is_none());
            start.end();
        }
        let pause = turns.for_a_pause().await.unwrap();
        assert!(turns.for_a_start().now_or_never().is_none());
        assert!(turns.between_pauses(ready(())).now_or_never().is_none());
        drop(pause);
        assert!(turns.between_pauses(ready(())).now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_start_that_was_given_up_forbids_every_later_pause() {
        let turns = Turns::default();
        drop(turns.for_a_start().await);
        turns.for_a_start().await.end();
        assert!(turns.for_a_pause().await.is_none());
    }
}
