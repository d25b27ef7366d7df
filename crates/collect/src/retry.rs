//! Puts a time limit on calls to an engine or a cluster, and repeats those that may work next time.

use std::fmt::Display;
use std::time::{Duration, Instant};

use units::Span;

/// The least time for which a call may be retried, however short the time limit of one try.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE_WITH_A_BUSY_SERVER: u32 = 10;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

/// Returns the pause that an answer's `Retry-After` asks for, in seconds or until a date.
pub fn retry_after(headers: &hyper::HeaderMap) -> Option<Duration> {
    let text = headers.get(hyper::header::RETRY_AFTER)?.to_str().ok()?.trim();
    let until_the_date = || {
        let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        Some(date.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    };
    text.parse().ok().map(Duration::from_secs).or_else(until_the_date)
}

/// How one call to an engine or a cluster failed.
pub trait CallFault: Display {
    /// The pauses between one try and the next, in milliseconds. There is one for each retry.
    const PAUSES_MS: &[u64];

    fn no_answer_in(limit: Span) -> Self;

    /// Whether the same call might work a moment later.
    fn may_pass(&self) -> bool;

    /// Returns how long the server has told us to wait before the next try, if it has.
    fn pause_asked_for(&self) -> Option<Duration> {
        None
    }
}

/// Makes a call once, and fails if it takes longer than `limit`.
pub async fn once<F: CallFault, T>(
    limit: Duration,
    call: impl Future<Output = Result<T, impl Into<F>>>,
) -> Result<T, F> {
    match tokio::time::timeout(limit, call).await {
        Ok(answer) => answer.map_err(Into::into),
        Err(_) => Err(F::no_answer_in(limit.into())),
    }
}

/// Makes a call that is safe to repeat, and retries it after a fault that may pass. No try starts
/// once twice `limit` has gone by (or `LEAST_PATIENCE`, if that is longer), so a stall is waited
/// out once, and not on every try.
pub async fn with_retries<F: CallFault, T, E: Into<F>, Call>(
    verb: &'static str,
    limit: Duration,
    mut call: impl FnMut() -> Call,
) -> Result<T, F>
where
    Call: Future<Output = Result<T, E>>,
{
    let started = Instant::now();
    let mut pauses = F::PAUSES_MS.iter();
    loop {
        let fault: F = match once(limit, call()).await {
            Ok(answer) => {
                tracing::debug!("{verb}: {} ms", started.elapsed().as_millis());
                return Ok(answer);
            }
            Err(fault) => fault,
        };
        tracing::debug!("cannot {verb}: {fault}");
        let patience = (limit * 2).max(LEAST_PATIENCE);
        // A server that names a pause is alive and only busy, so it gets longer, and any number of
        // tries.
        let (pause, patience) = match fault.pause_asked_for() {
            Some(pause) => {
                (Some(pause.max(SHORTEST_PAUSE)), patience * PATIENCE_WITH_A_BUSY_SERVER)
            }
            None => (pauses.next().map(|pause| Duration::from_millis(*pause)), patience),
        };
        let asked_for = fault.pause_asked_for().unwrap_or_default();
        match pause {
            Some(pause)
                if fault.may_pass() && started.elapsed().saturating_add(asked_for) < patience =>
            {
                tokio::time::sleep(pause).await
            }
            _ => return Err(fault),
        }
    }
}
