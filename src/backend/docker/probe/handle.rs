//! The line between a running reader and whoever wants its readings.

use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::agent::{Filesystem, Message, Request};
use crate::backend::docker::helper::HelperError;
use crate::record::ProbeKind;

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

/// An error is the reader's last word.
type Delivery = Result<(Instant, Message), String>;

/// Dropping it stops the reader.
pub struct Probe {
    pub kind: ProbeKind,
    pub filesystem: Filesystem,
    /// As the container's own mount says, if it does.
    metacopy: Option<bool>,
    pub requests: watch::Sender<Request>,
    deliveries: mpsc::UnboundedReceiver<Delivery>,
    /// The reading that showed that it works.
    first: Option<(Instant, Message)>,
    _reader: AbortOnDropHandle<()>,
}

/// The reader's end.
#[derive(Clone)]
pub struct Line {
    pub requests: watch::Receiver<Request>,
    deliveries: mpsc::UnboundedSender<Delivery>,
}

impl Probe {
    /// `reader` returns only to give up, with the cause.
    pub fn spawn<F>(kind: ProbeKind, reader: impl FnOnce(Line) -> F) -> Self
    where
        F: Future<Output = String> + Send + 'static,
    {
        let (requests, requested) = watch::channel(Request::default());
        let (sender, deliveries) = mpsc::unbounded_channel();
        let reading = reader(Line { requests: requested, deliveries: sender.clone() });
        let task = tokio::spawn(async move { drop(sender.send(Err(reading.await))) });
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

impl Line {
    /// Returns whether anyone still listens.
    pub fn send(&self, message: Message) -> bool {
        self.deliveries.send(Ok((Instant::now(), message))).is_ok()
    }
}
