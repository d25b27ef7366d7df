//! Pauses a container, and tells when one has stayed paused.

use bollard::query_parameters::InspectContainerOptions;

use super::error::Fault;
use super::{Container, Result};
use crate::backend::retry;

/// A pause that we stop waiting for may still take hold, in the middle of a step.
const PAUSE_FACTOR: u32 = 4;

impl Container {
    /// Runs `work` with the container paused. Where it cannot be paused, `work` runs all the same.
    pub async fn paused_if_possible<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let Some(_turn) = self.turns.for_a_pause().await else { return Ok(work.await) };
        let (docker, limit) = (&self.engine.docker, self.engine.timeout * PAUSE_FACTOR);
        let _ = retry::once::<Fault, _>(limit, docker.pause_container(&self.id)).await;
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

    /// Whether it is paused, other than for a moment by `paused_if_possible`.
    pub async fn is_left_paused(&self) -> Result<bool> {
        Ok(self.turns.between_pauses(self.state()).await?.is_some_and(|state| state.paused))
    }
}
