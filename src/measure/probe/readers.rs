//! Carries requests to an on-disk reader, and its readings back.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use crate::layer::{self, Message, Plan};
use crate::measure::feed::{Event, Feed};
use crate::measure::helper::{Helper, HelperError};

/// A helper that keeps ending sooner than this is given up.
const STEADY: Duration = Duration::from_secs(2);
const MAX_REVIVALS: u32 = 3;

/// Walks on a thread of its own, which ends soon after this future is dropped.
pub async fn direct(plan: Plan, mut feed: Feed) {
    let (requests, requested) = std::sync::mpsc::channel();
    let out = feed.clone();
    std::thread::spawn(move || {
        layer::watch(&plan, &requested, |message| out.send(Event::OnDisk(message)))
    });
    while feed.requests.changed().await.is_ok() {
        if requests.send(*feed.requests.borrow_and_update()).is_err() {
            feed.send(Event::ProbeGone("the walking thread ended".to_owned()));
        }
    }
}

/// How to get readings out of one kind of helper, until its stream ends.
pub trait Protocol: Send {
    fn converse(
        &mut self,
        helper: &mut Helper,
        feed: &mut Feed,
    ) -> impl Future<Output = Result<Infallible, HelperError>> + Send;
}

/// A cut connection costs samples; a helper that dies costs the figure.
pub async fn keep_alive(mut helper: Helper, mut feed: Feed, mut protocol: impl Protocol) {
    let mut revivals = 0;
    let cause = loop {
        let started = Instant::now();
        let Err(cause) = protocol.converse(&mut helper, &mut feed).await;
        revivals = if started.elapsed() > STEADY { 1 } else { revivals + 1 };
        if revivals > MAX_REVIVALS {
            break cause;
        }
        helper = match helper.revive().await {
            Ok(revived) => revived,
            Err(error) => break error,
        };
        let outcome = Err("the connection to the helper container was cut".to_owned());
        feed.send(Event::OnDisk(Message { ticket: feed.requests.borrow().ticket, outcome }));
    };
    feed.send(Event::ProbeGone(cause.to_string()));
}

/// Our own executable: requests in and readings out, a line of JSON each.
pub struct Streamed;

impl Protocol for Streamed {
    async fn converse(
        &mut self,
        helper: &mut Helper,
        feed: &mut Feed,
    ) -> Result<Infallible, HelperError> {
        // A revived helper has forgotten the last request.
        feed.requests.mark_changed();
        loop {
            tokio::select! {
                Ok(()) = feed.requests.changed() => {
                    let request = serde_json::to_string(&*feed.requests.borrow_and_update());
                    helper.send_line(&request.expect("it holds only numbers")).await?;
                }
                line = helper.next_line() => {
                    let message = serde_json::from_str(&line?);
                    let message = message.map_err(|error| HelperError::Ended(error.to_string()))?;
                    feed.send(Event::OnDisk(message));
                }
            }
        }
    }
}
