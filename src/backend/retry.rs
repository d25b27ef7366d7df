//! No call hangs, and a passing fault costs only time.

use std::fmt::Display;
use std::time::{Duration, Instant};

use crate::units::Span;

/// A passing fault is retried for this long, however short the limit of one try.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);

/// How one call to an engine or a cluster failed.
pub trait CallFault: Display {
    /// Between one try and the next.
    const PAUSES_MS: &[u64];

    fn no_answer_in(limit: Span) -> Self;

    /// Whether the same call might work a moment later.
    fn may_pass(&self) -> bool;
}

/// One try, with a time limit.
pub async fn once<Fault: CallFault, T>(
    limit: Duration,
    call: impl Future<Output = Result<T, impl Into<Fault>>>,
) -> Result<T, Fault> {
    match tokio::time::timeout(limit, call).await {
        Ok(answer) => answer.map_err(Into::into),
        Err(_) => Err(Fault::no_answer_in(limit.into())),
    }
}

/// Repeats a call that is safe to repeat. A stall is outlasted once, not each time.
pub async fn with_retries<Fault: CallFault, T, E: Into<Fault>, Call>(
    verb: &'static str,
    limit: Duration,
    mut call: impl FnMut() -> Call,
) -> Result<T, Fault>
where
    Call: Future<Output = Result<T, E>>,
{
    let (started, mut pauses) = (Instant::now(), Fault::PAUSES_MS.iter());
    loop {
        let fault: Fault = match once(limit, call()).await {
            Ok(answer) => {
                tracing::debug!("{verb}: {} ms", started.elapsed().as_millis());
                return Ok(answer);
            }
            Err(fault) => fault,
        };
        tracing::debug!("cannot {verb}: {fault}");
        let is_in_time = started.elapsed() < (limit * 2).max(LEAST_PATIENCE);
        match pauses.next().filter(|_| fault.may_pass() && is_in_time) {
            Some(pause) => tokio::time::sleep(Duration::from_millis(*pause)).await,
            None => return Err(fault),
        }
    }
}
