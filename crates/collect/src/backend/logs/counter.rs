//! Counts a container's output as it goes by.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use model::record::LogRotation;
use model::sizing::RotatingLog;

use super::cri::CriLog;
use crate::backend::{Chunk, OutputEnd};
use crate::sampling::Logs;

#[derive(Clone)]
pub struct LogCounter(Arc<Mutex<Counted>>);

struct Counted {
    log: CriLog,
    rotation: RotatingLog,
    since: Instant,
    main_output: OutputEnd,
    /// Whether an output stream was lost, so that some output can no longer be counted.
    is_broken: bool,
}

impl LogCounter {
    pub fn new(rotation: LogRotation, main_output: OutputEnd) -> Self {
        let counted = Counted {
            log: CriLog::default(),
            rotation: RotatingLog::new(rotation),
            since: Instant::now(),
            main_output,
            is_broken: false,
        };
        Self(Arc::new(Mutex::new(counted)))
    }

    fn lock(&self) -> MutexGuard<'_, Counted> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn age(&self) -> Duration {
        self.lock().since.elapsed()
    }

    pub fn add(&self, chunk: &Chunk) {
        self.add_at(chunk, self.age());
    }

    fn add_at(&self, chunk: &Chunk, age: Duration) {
        let Counted { log, rotation, .. } = &mut *self.lock();
        rotation.advance(age, log.written());
        log.add(chunk);
    }

    /// Counts output of the container's main process, and keeps its end. `age` is what
    /// [`Self::age`] was when the output was written, which may be well before it reached us.
    pub fn add_from_main_process(&self, chunk: &Chunk, age: Duration) {
        self.add_at(chunk, age);
        self.lock().main_output.push(chunk);
    }

    pub fn mark_as_broken(&self) {
        self.lock().is_broken = true;
    }

    pub fn main_output(&self) -> OutputEnd {
        self.lock().main_output.clone()
    }

    pub fn read(&self) -> Result<Logs, String> {
        let Counted { log, rotation, is_broken, .. } = &*self.lock();
        if *is_broken {
            return Err("the container's output was cut off, so its logs cannot be counted".into());
        }
        Ok(Logs { on_disk: rotation.on_disk(log.written()), written: log.written() })
    }

    /// Waits briefly for output that is still on its way, until the count stops growing.
    pub async fn catch_up(&self) {
        let mut seen = 0;
        for _ in 0..10 {
            let written = self.lock().log.written().plain;
            if written == seen {
                return;
            }
            seen = written;
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotation_follows_when_output_was_written() {
        let mebibyte = Chunk {
            is_stderr: false,
            bytes: format!("{}\n", "x".repeat(1023)).repeat(1024).into(),
        };
        let on_disk = |seconds_apart: u64| {
            let counter = LogCounter::new(LogRotation::default(), OutputEnd::new(0));
            (0..50).for_each(|n| {
                counter.add_from_main_process(&mebibyte, Duration::from_secs(n * seconds_apart))
            });
            counter.read().unwrap().on_disk.0 >> 20
        };
        assert!(on_disk(0) >= 50 && on_disk(10) < 25);
    }
}
