//! Follows a container's output for as long as it lives.

use std::time::Duration;

use futures_util::StreamExt;
use tokio_util::task::AbortOnDropHandle;

use super::api::{Container, EngineError};
use crate::backend::logs::LogCounter;

/// `is_idle`: the main process is not expected to write, so a cut stream loses nothing.
pub async fn follow(
    container: Container,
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
