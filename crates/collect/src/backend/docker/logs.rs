//! Follows a container's output for as long as it lives.

use std::time::Duration;

use futures_util::StreamExt;
use tokio_util::task::AbortOnDropHandle;

use super::api::{DockerContainer, EngineError};
use crate::backend::logs::LogCounter;

/// Counts the container's output in a task, which ends when the returned handle is dropped.
///
/// A main process that `is_idle` only keeps the container alive and is not expected to print, so a
/// cut stream is just attached again.
pub async fn follow(
    container: DockerContainer,
    mut is_idle: bool,
    counter: LogCounter,
) -> Result<AbortOnDropHandle<()>, EngineError> {
    let mut attachment = container.attach(false).await?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            while let Some(chunk) = attachment.output.next().await {
                counter.add_from_main_process(&chunk, counter.age());
                is_idle = false;
            }
            // The stream also ends with the container, a moment before the engine says so.
            tokio::time::sleep(Duration::from_millis(if is_idle { 20 } else { 500 })).await;
            if container.state().await.is_ok_and(|state| state.is_none_or(|state| !state.running)) {
                return;
            }
            match container.attach(false).await {
                Ok(again) if is_idle => attachment = again,
                _ => return counter.mark_as_broken(),
            }
        }
    })))
}
