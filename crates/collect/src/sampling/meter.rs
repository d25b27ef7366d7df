//! A meter, and what passes between it and the sampler.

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
    /// Whether the measurement fails if the meter stops giving readings. Otherwise its figure is
    /// left out from then on.
    pub is_required: bool,
    /// The longest time that a reading may take once it was asked for.
    pub timeout: Duration,
    /// The future sends samples until it is dropped, and returns only to give up, with the cause.
    pub read: Box<dyn FnOnce(MeterChannels) -> BoxFuture<'static, String>>,
}

pub struct Sample {
    /// The last ticket that came before this reading began.
    pub ticket: Ticket,
    pub at: Instant,
    /// The reading, or why it failed. A failure loses only this one sample.
    pub reading: Result<Reading, String>,
    /// The size of the container's logs, or zero for a figure that leaves logs out, as SizeRw does.
    /// `reading` does not include them.
    pub logs: Logs,
}

/// News of the basis. A slow meter of another figure uses it to take a reading at each new peak.
#[derive(Clone, Copy, Debug, Default)]
pub struct Latest {
    /// How many readings have been the highest of their step so far.
    pub peaks_seen: u64,
}

/// A meter's side of its channels to the sampler.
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
