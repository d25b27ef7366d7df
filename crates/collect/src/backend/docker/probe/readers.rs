//! Carries requests for a fresh reading to whatever reads the layer, a thread or a container, and
//! carries the readings back.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use agent::{self, Message, ReadingPlan};

use super::handle::ReaderChannels;
use crate::backend::docker::helper::{Helper, HelperError};

/// The time for which a connection to the container that reads the layer must last to count as
/// having worked. A container whose connections keep ending sooner is given up.
const STEADY: Duration = Duration::from_secs(2);
const MAX_REVIVALS: u32 = 3;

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

/// A way to talk to the container that reads the layer, and get readings from it until its stream
/// ends.
pub trait Protocol: Send {
    fn converse(
        &mut self,
        helper: &mut Helper,
        channels: &mut ReaderChannels,
    ) -> impl Future<Output = Result<Infallible, HelperError>> + Send;
}

/// Takes readings from `helper`, the container that reads the layer, and reconnects when the
/// connection is cut, which loses only some samples. If that container has died or keeps failing,
/// this gives up and returns the cause.
pub async fn keep_alive(
    mut helper: Helper,
    mut channels: ReaderChannels,
    mut protocol: impl Protocol,
) -> String {
    let mut revivals = 0;
    let cause = loop {
        let started = Instant::now();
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

/// The protocol of a container in which our own program reads the layer: each request and each
/// reading is a line of JSON.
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
