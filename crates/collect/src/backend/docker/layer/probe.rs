//! Runs a probe as a task, which carries tickets to a thread or a helper, and their readings back.

use std::convert::Infallible;
use std::time::Duration;

use agent::{Filesystem, Message, ReadingPlan, ReadingRequest};
use model::record::ProbeKind;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::backend::docker::helper::{Helper, HelperError};

/// A connection to a helper must last this long to count as having worked. A helper whose
/// connections keep ending sooner is given up.
const STEADY: Duration = Duration::from_secs(2);
const MAX_REVIVALS: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("the layer is not on this host, or we are not root")]
    NotLocal,
    #[error("the container's root is not an overlay that can be found")]
    NoOverlay,
    #[error("the container ended before its layer could be found")]
    Ended,
    #[error(transparent)]
    Helper(#[from] HelperError),
    #[error("{0}")]
    Unreadable(String),
}

/// A message from the reader, with the time when it arrived. An error means that the reader has
/// given up, and nothing follows it.
type Delivery = Result<(Instant, Message), String>;

/// Dropping a probe stops its reader.
pub struct Probe {
    pub kind: ProbeKind,
    pub filesystem: Filesystem,
    /// Whether the container's overlay mount has metacopy on, if its options say.
    metacopy: Option<bool>,
    pub requests: watch::Sender<ReadingRequest>,
    deliveries: mpsc::UnboundedReceiver<Delivery>,
    /// The first reading, which showed that the probe works. It is kept until [`Self::next`]
    /// returns it.
    first: Option<(Instant, Message)>,
    _reader: AbortOnDropHandle<()>,
}

/// The reader's side of a [`Probe`].
#[derive(Clone)]
pub struct ReaderChannels {
    pub requests: watch::Receiver<ReadingRequest>,
    deliveries: mpsc::UnboundedSender<Delivery>,
}

impl Probe {
    /// Runs `reader` as a task. Its future returns only to give up, with the cause.
    pub fn spawn<F>(kind: ProbeKind, reader: impl FnOnce(ReaderChannels) -> F) -> Self
    where
        F: Future<Output = String> + Send + 'static,
    {
        let (requests, requested) = watch::channel(ReadingRequest::default());
        let (sender, deliveries) = mpsc::unbounded_channel();
        let reading = reader(ReaderChannels { requests: requested, deliveries: sender.clone() });
        let task = tokio::spawn(async move {
            let cause = reading.await;
            let _ = sender.send(Err(cause));
        });
        Self {
            kind,
            filesystem: Filesystem::default(),
            metacopy: None,
            requests,
            deliveries,
            first: None,
            _reader: AbortOnDropHandle::new(task),
        }
    }

    /// Waits for a first reading, which is kept for [`Self::next`].
    pub async fn proved(mut self, metacopy: Option<bool>) -> Result<Self, ProbeError> {
        let (at, first) = self.next().await.map_err(ProbeError::Unreadable)?;
        let reading =
            first.outcome.as_ref().map_err(|cause| ProbeError::Unreadable(cause.clone()))?;
        let filesystem = reading.filesystem.clone().unwrap_or_default();
        Ok(Self { first: Some((at, first)), filesystem, metacopy, ..self })
    }

    pub fn has_metacopy(&self) -> bool {
        self.metacopy.unwrap_or(self.filesystem.has_metacopy_by_default)
    }

    pub async fn next(&mut self) -> Delivery {
        match self.first.take() {
            Some(first) => Ok(first),
            None => self.deliveries.recv().await.unwrap_or_else(|| Err("its reader ended".into())),
        }
    }
}

impl ReaderChannels {
    /// Returns whether anyone still listens.
    pub fn send(&self, message: Message) -> bool {
        self.deliveries.send(Ok((Instant::now(), message))).is_ok()
    }
}

/// Reads the layer from this process, on a thread that ends soon after this future is dropped.
pub async fn direct(plan: ReadingPlan, mut channels: ReaderChannels) -> String {
    let (requests, requested) = std::sync::mpsc::channel();
    let thread_channels = channels.clone();
    std::thread::spawn(move || {
        agent::watch(&plan, &requested, |message| thread_channels.send(message))
    });
    while channels.requests.changed().await.is_ok() {
        let request = *channels.requests.borrow_and_update();
        if requests.send(request).is_err() {
            break;
        }
    }
    "the walking thread ended".to_owned()
}

/// A way to get readings from a helper, until its stream ends.
pub trait Protocol: Send {
    fn converse(
        &mut self,
        helper: &mut Helper,
        channels: &mut ReaderChannels,
    ) -> impl Future<Output = Result<Infallible, HelperError>> + Send;
}

/// Takes readings from `helper`, and reconnects when the connection is cut, which loses only some
/// samples. If the helper has died or keeps failing, this gives up and returns the cause.
pub async fn keep_alive(
    mut helper: Helper,
    mut channels: ReaderChannels,
    mut protocol: impl Protocol,
) -> String {
    let mut revivals = 0;
    let cause = loop {
        let started = std::time::Instant::now();
        let Err(cause) = protocol.converse(&mut helper, &mut channels).await;
        revivals = if started.elapsed() > STEADY { 1 } else { revivals + 1 };
        if revivals > MAX_REVIVALS {
            break cause;
        }
        helper = match helper.revive().await {
            Ok(revived) => revived,
            Err(error) => break error,
        };
        let outcome = Err("the connection to the helper container was cut".to_owned());
        channels.send(Message { ticket: channels.requests.borrow().ticket, outcome });
    };
    cause.to_string()
}

/// The agent's protocol, in which each request and each reading is a line of JSON.
pub struct Streamed;

impl Protocol for Streamed {
    async fn converse(
        &mut self,
        helper: &mut Helper,
        channels: &mut ReaderChannels,
    ) -> Result<Infallible, HelperError> {
        // After a reconnection the reader has started afresh and forgotten the last request, so
        // that is sent again.
        channels.requests.mark_changed();
        loop {
            tokio::select! {
                Ok(()) = channels.requests.changed() => {
                    let request = serde_json::to_string(&*channels.requests.borrow_and_update());
                    helper.send_line(&request.expect("it holds only numbers")).await?;
                }
                text = helper.next_line() => {
                    let message = serde_json::from_str(&text?);
                    let message = message.map_err(|error| HelperError::Ended(error.to_string()))?;
                    channels.send(message);
                }
            }
        }
    }
}
