//! The channel between a container's readers and its sampler.

use std::time::Instant;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::layer::{Message, Moment, Request, Ticket};
use crate::units::Bytes;

pub enum Event {
    SizeRw {
        ticket: Ticket,
        outcome: Result<Bytes, String>,
    },
    OnDisk(Message),
    /// The on-disk reader has ended for good.
    ProbeGone(String),
}

/// A reader's two ends: requests for a fresh reading in, events out.
#[derive(Clone)]
pub struct Feed {
    pub requests: watch::Receiver<Request>,
    events: mpsc::UnboundedSender<(Instant, Event)>,
}

impl Feed {
    /// Returns whether anyone still listens.
    pub fn send(&self, event: Event) -> bool {
        self.events.send((Instant::now(), event)).is_ok()
    }
}

/// The other side of a set of feeds. Dropping it stops their readers.
pub struct Inbox {
    requests: watch::Sender<Request>,
    events: mpsc::UnboundedReceiver<(Instant, Event)>,
    held: Option<(Instant, Event)>,
    feed: Feed,
    readers: JoinSet<()>,
}

impl Inbox {
    pub fn new() -> Self {
        let (requests, requested) = watch::channel(Request::default());
        let (sender, events) = mpsc::unbounded_channel();
        Self {
            requests,
            events,
            held: None,
            feed: Feed { requests: requested, events: sender },
            readers: JoinSet::new(),
        }
    }

    pub fn add_reader<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        reader: impl FnOnce(Feed) -> F,
    ) {
        self.readers.spawn(reader(self.feed.clone()));
    }

    /// Asks every reader for a fresh reading, which will bear this ticket.
    pub fn request(&self) -> Ticket {
        self.requests.send_modify(|request| request.ticket += 1);
        self.requests.borrow().ticket
    }

    /// Readings from this ticket on also tell what is in the files made since `moment`.
    pub fn count_births_since(&self, moment: Option<Moment>) -> Ticket {
        self.requests.send_modify(|request| request.born_since = moment);
        self.request()
    }

    pub async fn next(&mut self) -> (Instant, Event) {
        match self.held.take() {
            Some(event) => event,
            None => self.events.recv().await.expect("the inbox holds a sender"),
        }
    }

    /// Makes an event that was only looked at the next one again.
    pub fn put_back(&mut self, at: Instant, event: Event) {
        self.held = Some((at, event));
    }
}
