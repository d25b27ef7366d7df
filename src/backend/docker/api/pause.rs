//! Pauses a container, but never while a command runs in it.
//!
//! A command that is frozen as it starts keeps one of the engine's locks. Docker 20.10 can then
//! neither unpause nor remove the container.

use bollard::query_parameters::InspectContainerOptions;

use super::error::Fault;
use super::{Container, Result, State};
use crate::backend::retry;

impl Container {
    /// Runs `work` with the container paused. It is run all the same where the engine cannot
    /// pause, or a command is running.
    pub async fn while_paused<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let Some(_turn) = self.turns.for_a_pause().await else { return Ok(work.await) };
        let docker = &self.engine.docker;
        let _ =
            retry::once::<Fault, _>(self.engine.timeout, docker.pause_container(&self.id)).await;
        let output = work.await;
        // A lost reply leaves it unknown whether the pause took, so the state decides.
        let unpause = || async {
            let state =
                docker.inspect_container(&self.id, None::<InspectContainerOptions>).await?.state;
            match state.and_then(|state| state.paused) {
                Some(true) => docker.unpause_container(&self.id).await,
                _ => Ok(()),
            }
        };
        self.engine.call("unpause the container", unpause).await.map(|()| output)
    }

    /// If this finds it paused, nothing of ours is going to unpause it.
    pub async fn state_between_pauses(&self) -> Result<Option<State>> {
        self.turns.between_pauses(self.state()).await
    }
}
