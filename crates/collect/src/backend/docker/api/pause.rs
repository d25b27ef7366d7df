//! Pauses a container, and tells when one has stayed paused.

use bollard::query_parameters::InspectContainerOptions;

use super::error::EngineFault;
use super::{DockerContainer, Result};
use crate::retry;

/// The time allowed for pausing a container, as a multiple of `--engine-timeout`. It is long
/// because a pause that we stop waiting for may still take hold, in the middle of a step.
const PAUSE_FACTOR: u32 = 4;

impl DockerContainer {
    /// Runs `work` with the container paused. Where it cannot be paused, `work` runs all the same.
    pub async fn paused_if_possible<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let Some(_guard) = self.pause_lock.for_a_pause().await else { return Ok(work.await) };
        let docker = &self.engine.docker;
        let limit = self.engine.timeout * PAUSE_FACTOR;
        let _ = retry::once::<EngineFault, _>(limit, docker.pause_container(&self.id)).await;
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
        self.engine.call("unpause the container", unpause).await?;
        Ok(output)
    }

    /// Returns whether the container is paused, other than for a moment by `paused_if_possible`.
    pub async fn is_left_paused(&self) -> Result<bool> {
        let state = self.pause_lock.between_pauses(self.state()).await?;
        Ok(state.is_some_and(|state| state.paused))
    }
}
