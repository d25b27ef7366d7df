//! Carries requests to an on-disk reader, and its readings back.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use super::line::Line;
use crate::agent::{self, Message, Plan};
use crate::backend::docker::helper::{Helper, HelperError};

/// A helper that keeps ending sooner than this is given up.
const STEADY: Duration = Duration::from_secs(2);
const MAX_REVIVALS: u32 = 3;

/// Walks on a thread of its own, which ends soon after this future is dropped.
pub async fn direct(plan: Plan, mut line: Line) -> String {
    let (requests, requested) = std::sync::mpsc::channel();
    let out = line.clone();
    std::thread::spawn(move || agent::watch(&plan, &requested, |message| out.send(message)));
    while line.requests.changed().await.is_ok()
        && requests.send(*line.requests.borrow_and_update()).is_ok()
    {}
    "the walking thread ended".to_owned()
}

/// How to get readings out of one kind of helper, until its stream ends.
pub trait Protocol: Send {
    fn converse(
        &mut self,
        helper: &mut Helper,
        line: &mut Line,
    ) -> impl Future<Output = Result<Infallible, HelperError>> + Send;
}

/// A cut connection costs samples; a helper that dies costs the figure.
pub async fn keep_alive(mut helper: Helper, mut line: Line, mut protocol: impl Protocol) -> String {
    let mut revivals = 0;
    let cause = loop {
        let started = Instant::now();
        let Err(cause) = protocol.converse(&mut helper, &mut line).await;
        revivals = if started.elapsed() > STEADY { 1 } else { revivals + 1 };
        if revivals > MAX_REVIVALS {
            break cause;
        }
        helper = match helper.revive().await {
            Ok(revived) => revived,
            Err(error) => break error,
        };
        let outcome = Err("the connection to the helper container was cut".to_owned());
        line.send(Message { ticket: line.requests.borrow().ticket, outcome });
    };
    cause.to_string()
}

/// Our own executable: requests in and readings out, a line of JSON each.
pub struct Streamed;

impl Protocol for Streamed {
    async fn converse(
        &mut self,
        helper: &mut Helper,
        line: &mut Line,
    ) -> Result<Infallible, HelperError> {
        // A revived helper has forgotten the last request.
        line.requests.mark_changed();
        loop {
            tokio::select! {
                Ok(()) = line.requests.changed() => {
                    let request = serde_json::to_string(&*line.requests.borrow_and_update());
                    helper.send_line(&request.expect("it holds only numbers")).await?;
                }
                text = helper.next_line() => {
                    let message = serde_json::from_str(&text?);
                    let message = message.map_err(|error| HelperError::Ended(error.to_string()))?;
                    line.send(message);
                }
            }
        }
    }
}
