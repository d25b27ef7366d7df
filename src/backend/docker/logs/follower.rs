//! Follows a container's output as it goes by.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use tokio_util::task::AbortOnDropHandle;

use super::cri::CriLog;
use super::rotation::Rotation;
use crate::backend::docker::api::{Attachment, Container, EngineError};
use crate::backend::{Chunk, OutputEnd};
use crate::units::Bytes;

struct Followed {
    log: CriLog,
    rotation: Rotation,
    since: Instant,
    output: OutputEnd,
    /// The stream was lost, with output that cannot be counted now.
    is_broken: bool,
}

impl Followed {
    fn add(&mut self, chunk: &Chunk) {
        self.rotation.advance(self.since.elapsed(), self.log.written());
        self.log.add(chunk);
    }
}

#[derive(Clone)]
pub struct SharedLog(Arc<Mutex<Followed>>);

/// Follows a container's output for as long as it lives.
pub struct LogFollower {
    log: SharedLog,
    _task: AbortOnDropHandle<()>,
}

impl LogFollower {
    /// `is_idle`: the main process is not expected to write.
    pub async fn attach(
        container: &Container,
        is_idle: bool,
        output: OutputEnd,
    ) -> Result<Self, EngineError> {
        let log = SharedLog(Arc::new(Mutex::new(Followed {
            log: CriLog::default(),
            rotation: Rotation::new(),
            since: Instant::now(),
            output,
            is_broken: false,
        })));
        let attachment = container.attach(false).await?;
        let task = tokio::spawn(follow(container.clone(), attachment, is_idle, log.clone()));
        Ok(Self { log, _task: AbortOnDropHandle::new(task) })
    }

    pub fn log(&self) -> SharedLog {
        self.log.clone()
    }

    pub fn output(&self) -> OutputEnd {
        self.log.lock().output.clone()
    }
}

impl SharedLog {
    fn lock(&self) -> MutexGuard<'_, Followed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn on_disk(&self) -> Result<Bytes, String> {
        match &*self.lock() {
            Followed { is_broken: true, .. } => {
                Err("the container's output was cut off, so its logs cannot be counted".to_owned())
            }
            Followed { log, rotation, .. } => Ok(rotation.on_disk(log.written())),
        }
    }

    /// Gives output that is on its way a moment to arrive.
    pub async fn catch_up(&self) {
        let mut seen = 0;
        for _ in 0..10 {
            if std::mem::replace(&mut seen, self.lock().log.written().plain) == seen {
                return;
            }
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
    }
}

async fn follow(
    container: Container,
    mut attachment: Attachment,
    is_idle: bool,
    shared: SharedLog,
) {
    loop {
        while let Some(chunk) = attachment.output.next().await {
            let mut followed = shared.lock();
            followed.add(&chunk);
            followed.output.push(&chunk);
        }
        let was_silent = is_idle && shared.lock().log.written().plain == 0;
        // The stream also ends with the container, a moment before the engine says so.
        tokio::time::sleep(Duration::from_millis(if was_silent { 20 } else { 500 })).await;
        if container.state().await.is_ok_and(|state| state.is_none_or(|state| !state.running)) {
            return;
        }
        match container.attach(false).await {
            Ok(again) if was_silent => attachment = again,
            _ => return shared.lock().is_broken = true,
        }
    }
}
