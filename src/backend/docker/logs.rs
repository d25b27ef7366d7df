//! The size of the log that a kubelet would keep of the container's own output.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use tokio_util::task::AbortOnDropHandle;

use super::api::{Attachment, Container, EngineError};
use crate::backend::{Chunk, OutputEnd};
use crate::units::Bytes;

/// `2026-01-02T03:04:05.123456789Z stdout F `, before each line.
const LINE_PREFIX: u64 = 40;
/// containerd splits a longer line, and gives each part a prefix.
const LONGEST_LINE: u64 = 16 << 10;
/// The kubelet's default: five files of 10Mi.
const ROTATION_LIMIT: Bytes = Bytes::mib(50);
const BLOCK: u64 = 4096;

#[derive(Default)]
struct CriLog {
    bytes: u64,
    /// The length so far of the unfinished line of stdout, and of stderr.
    open_lines: [u64; 2],
}

impl CriLog {
    fn add(&mut self, chunk: &Chunk) {
        let open = &mut self.open_lines[usize::from(chunk.is_stderr)];
        for part in chunk.bytes.split_inclusive(|byte| *byte == b'\n') {
            let ends_line = part.ends_with(b"\n");
            *open += part.len() as u64 - u64::from(ends_line);
            if ends_line {
                self.bytes += stored(std::mem::take(open));
            }
        }
    }

    fn on_disk(&self) -> Bytes {
        let unfinished = self.open_lines.iter().filter(|length| **length > 0).map(|l| stored(*l));
        Bytes((self.bytes + unfinished.sum::<u64>()).next_multiple_of(BLOCK)).min(ROTATION_LIMIT)
    }
}

fn stored(line_length: u64) -> u64 {
    line_length + line_length.div_ceil(LONGEST_LINE).max(1) * (LINE_PREFIX + 1)
}

struct Followed {
    log: CriLog,
    output: OutputEnd,
    /// The stream was lost, with output that cannot be counted now.
    is_broken: bool,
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
            Followed { log, .. } => Ok(log.on_disk()),
        }
    }

    /// Gives output that is on its way a moment to arrive.
    pub async fn catch_up(&self) {
        let mut seen = Bytes::ZERO;
        for _ in 0..10 {
            if std::mem::replace(&mut seen, self.lock().log.on_disk()) == seen {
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
            followed.log.add(&chunk);
            followed.output.push(&chunk);
        }
        let was_silent = is_idle && shared.lock().log.on_disk() == Bytes::ZERO;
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

#[cfg(test)]
mod tests {
    use super::*;

    fn log_of(chunks: &[&str]) -> CriLog {
        let mut log = CriLog::default();
        for text in chunks {
            log.add(&Chunk { is_stderr: false, bytes: text.to_string().into() });
        }
        log
    }

    #[test]
    fn counts_lines_as_containerd_stores_them() {
        assert_eq!(log_of(&["a", "b\n\nc"]).bytes, 43 + 41);
        assert_eq!(log_of(&[&"x".repeat(40_000), "\n"]).bytes, 40_000 + 3 * 41);
        assert_eq!(log_of(&[&"x\n".repeat(100_000)]).on_disk(), Bytes(4_202_496));
        assert_eq!(log_of(&[&"x\n".repeat(2_000_000)]).on_disk(), ROTATION_LIMIT);
    }
}
