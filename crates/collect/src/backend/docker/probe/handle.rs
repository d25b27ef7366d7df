//! Runs a reader of the layer as a task, and connects it to whoever wants its readings.

use agent::{Filesystem, Message, ReadingRequest};
use model::record::ProbeKind;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::backend::docker::helper::HelperError;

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

/// A handle on a running reader of a container's layer. Dropping it stops the reader.
pub struct Probe {
    pub kind: ProbeKind,
    pub filesystem: Filesystem,
    /// Whether the container's overlay mount has metacopy on, if its options say. With metacopy, a
    /// change to a file's metadata does not copy its data.
    metacopy: Option<bool>,
    pub requests: watch::Sender<ReadingRequest>,
    deliveries: mpsc::UnboundedReceiver<Delivery>,
    /// The first reading, which showed that this way of reading the layer works. It is kept until
    /// [`Self::next`] returns it.
    first: Option<(Instant, Message)>,
    _reader: AbortOnDropHandle<()>,
}

/// The ends of two channels that the task which reads the layer holds: requests come in, and
/// readings go out.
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
    /// Sends a reading to whoever started this reader, and returns whether they still listen.
    pub fn send(&self, message: Message) -> bool {
        self.deliveries.send(Ok((Instant::now(), message))).is_ok()
    }
}
