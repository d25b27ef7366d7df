//! Makes a container's commands and its pauses take turns.

use tokio::sync::Mutex;

#[derive(Default)]
pub struct Turns {
    /// How many commands may still be running. A pause holds the lock for as long as it lasts.
    commands: Mutex<u32>,
}

impl Turns {
    /// Waits for a pause to end, and lets none begin until `command` has run.
    ///
    /// One that fails, or is dropped, may yet start on the engine. It stays counted for good.
    pub async fn for_a_command<T, E>(
        &self,
        command: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        *self.commands.lock().await += 1;
        let end = command.await?;
        *self.commands.lock().await -= 1;
        Ok(end)
    }

    /// The turn lasts until it is dropped. `None` if a command is running: it may take hours.
    pub async fn for_a_pause(&self) -> Option<impl Drop> {
        Some(self.commands.lock().await).filter(|commands| **commands == 0)
    }

    pub async fn between_pauses<T>(&self, call: impl Future<Output = T>) -> T {
        let _no_pause = self.commands.lock().await;
        call.await
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_command_and_a_look_at_the_state_wait_for_a_pause_to_end() {
        let turns = Turns::default();
        let pause = turns.for_a_pause().await.unwrap();
        let mut command = Box::pin(turns.for_a_command(ready(Ok::<_, ()>(()))));
        assert!(command.as_mut().now_or_never().is_none());
        assert!(turns.between_pauses(ready(())).now_or_never().is_none());
        drop(pause);
        assert_eq!(command.await, Ok(()));
        assert!(turns.for_a_pause().await.is_some());
    }

    #[tokio::test]
    async fn there_is_no_pause_until_each_command_is_known_to_have_ended() {
        let [running, failed, dropped] = [(); 3].map(|()| Turns::default());
        let meanwhile = async { Ok::<_, ()>(running.for_a_pause().await.is_some()) };
        assert_eq!(running.for_a_command(meanwhile).await, Ok(false));

        failed.for_a_command(ready(Err::<(), _>("no answer"))).await.unwrap_err();
        assert!(failed.for_a_pause().await.is_none());

        assert!(dropped.for_a_command(pending::<Result<(), ()>>()).now_or_never().is_none());
        assert!(dropped.for_a_pause().await.is_none());
    }
}
