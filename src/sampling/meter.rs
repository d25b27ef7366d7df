//! A meter reads one figure at its own pace, and sends its samples to the sampler.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::Logs;
use crate::agent::{Reading, Request, Ticket};
use crate::record::Figure;
use crate::units::Bytes;

pub struct Meter {
    pub figure: Figure,
    /// Whether losing its figure ends the work. Otherwise the figure is left out from then on.
    pub is_required: bool,
    /// The longest that it may take over a reading that was asked for.
    pub timeout: Duration,
    /// Runs until it is dropped. To return is to give up the figure, with the cause.
    pub read: Box<dyn FnOnce(Feed) -> BoxFuture<'static, String>>,
}

pub struct Sample {
    /// Of the last request that came before the reading began.
    pub ticket: Ticket,
    pub at: Instant,
    /// An error costs this one sample.
    pub reading: Result<Reading, String>,
    /// The container's logs, where the figure holds them and the reading does not.
    pub logs: Logs,
}

/// The newest reading of the figure that the request rests on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Latest {
    /// How many readings have been the highest of their step so far.
    pub peaks_seen: u64,
}

/// A meter's line to the sampler.
#[derive(Clone)]
pub struct Feed {
    pub requests: watch::Receiver<Request>,
    pub latest: watch::Receiver<Latest>,
    pub(super) figure: Figure,
    pub(super) events: mpsc::UnboundedSender<(Figure, Event)>,
}

pub(super) enum Event {
    Sample(Box<Sample>),
    GaveUp(String),
}

impl Sample {
    /// Of a meter that tells only a size, just now.
    pub fn of_size(ticket: Ticket, size: Result<Bytes, String>) -> Self {
        let reading = size.map(|bytes| Reading { bytes, ..Reading::default() });
        Self { ticket, at: Instant::now(), reading, logs: Logs::default() }
    }
}

impl Feed {
    pub fn send(&self, sample: Sample) {
        // If the sampler has gone, this meter is about to be dropped.
        let _ = self.events.send((self.figure, Event::Sample(Box::new(sample))));
    }
}
