//! Counts what another program's container prints, from the engine's own log of it.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::StreamExt;
use jiff::Timestamp;
use model::record::{LogRotation, time_between};
use units::{Bytes, Span};

use crate::backend::OutputEnd;
use crate::backend::docker::{ContainerView, EngineError};
use crate::backend::logs::LogCounter;

/// What Docker's JSON adds to each line.
const OVERHEAD_OF_A_LINE: u64 = 70;
/// Docker skips the files that it rotated away while a reader lagged. A reader keeps up unless a
/// quarter of a file is written within this time.
const TIME_OF_A_BURST: Span = Span::seconds(10);

#[derive(Clone)]
pub struct WatchedLog {
    counter: LogCounter,
    progress: Rc<Cell<Progress>>,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    last_line: Option<Timestamp>,
    largest_burst: u64,
}

impl WatchedLog {
    pub fn new() -> Self {
        Self {
            counter: LogCounter::new(LogRotation::default(), OutputEnd::new(0)),
            progress: Rc::default(),
        }
    }

    /// Counts the whole log, until the container stops.
    pub async fn count(self, container: ContainerView) -> Result<(), EngineError> {
        let mut lines = container.log();
        let mut progress = Progress::default();
        let (mut first_line, mut age) = (None, Span::default());
        let (mut burst_began, mut burst) = (age, 0);
        while let Some((time, chunk)) = lines.next().await.transpose()? {
            if let Some(time) = time {
                age = age.max(time_between(*first_line.get_or_insert(time), time));
                progress.last_line = time.checked_sub(container.engine.facts.clock_ahead).ok();
            }
            if age.0 - burst_began.0 > TIME_OF_A_BURST.0 {
                (burst_began, burst) = (age, 0);
            }
            burst += chunk.bytes.len() as u64 + OVERHEAD_OF_A_LINE;
            progress.largest_burst = progress.largest_burst.max(burst);
            self.progress.set(progress);
            self.counter.add_from_main_process(&chunk, age.duration());
        }
        Ok(())
    }

    /// Returns what a kubelet would hold of the lines that have been counted.
    pub fn on_disk(&self) -> Bytes {
        self.counter.read().map(|logs| logs.on_disk).unwrap_or_default()
    }

    /// Returns when the last line that has been counted was written.
    pub fn counted_until(&self) -> Option<Timestamp> {
        self.progress.get().last_line
    }

    /// Says whether an engine that rotates its log at `file_size` may have kept lines from us.
    pub fn may_lack_lines(&self, file_size: Bytes) -> bool {
        self.progress.get().largest_burst >= file_size.0 / 4
    }
}
