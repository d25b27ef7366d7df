//! Defines a meter: a task that reads one kind of size, on disk or Docker's SizeRw, at its own
//! pace, and sends its samples to the sampler.

use std::time::Duration;

use agent::{Reading, ReadingRequest, Ticket};
use futures_util::future::BoxFuture;
use model::record::Figure;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use units::Bytes;

use super::Logs;

pub struct Meter {
    pub figure: Figure,
    /// Whether the measurement fails if this task stops giving readings. Otherwise the kind of size
    /// that it reads is left out from then on.
    pub is_required: bool,
    /// The longest time that this task may take over a reading that was asked for.
    pub timeout: Duration,
    /// Starts the task that takes the readings. The future sends samples until it is dropped, and
    /// returns only to give up, with the cause.
    pub read: Box<dyn FnOnce(MeterChannels) -> BoxFuture<'static, String>>,
}

pub struct Sample {
    /// The serial number of the last request that came before this reading began.
    pub ticket: Ticket,
    pub at: Instant,
    /// The reading, or why it failed. A failure loses only this one sample.
    pub reading: Result<Reading, String>,
    /// The size of the container's logs, or zero for a kind of size that leaves logs out, as SizeRw
    /// does. `reading` does not include them.
    pub logs: Logs,
}

/// News of the size from which the storage request is worked out. A task that reads another size
/// slowly uses it to take a reading when there is a new peak.
#[derive(Clone, Copy, Debug, Default)]
pub struct Latest {
    /// How many readings have been the highest of their step so far.
    pub peaks_seen: u64,
}

/// The channels between a task that reads a container's size and the sampler that collects its
/// readings: requests for fresh readings come in, and samples go out.
#[derive(Clone)]
pub struct MeterChannels {
    pub requests: watch::Receiver<ReadingRequest>,
    pub latest: watch::Receiver<Latest>,
    pub(super) figure: Figure,
    pub(super) events: mpsc::UnboundedSender<(Figure, Event)>,
}

pub(super) enum Event {
    Sample(Box<Sample>),
    GaveUp(String),
}

impl Sample {
    /// Makes a sample, timed now, that has only a total size and no breakdown.
    pub fn of_size(ticket: Ticket, size: Result<Bytes, String>) -> Self {
        let reading = size.map(|bytes| Reading { bytes, ..Reading::default() });
        Self { ticket, at: Instant::now(), reading, logs: Logs::default() }
    }
}

impl MeterChannels {
    pub fn send(&self, sample: Sample) {
        // Sending fails only if the sampler has gone, and then this task is about to be dropped.
        let _ = self.events.send((self.figure, Event::Sample(Box::new(sample))));
    }
}
