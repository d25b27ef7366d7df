//! No call hangs, and a passing fault costs only time.

use std::time::{Duration, Instant};

use super::error::{EngineError, Fault, Result};

pub const PAUSES_MS: [u64; 5] = [20, 60, 150, 300, 600];

/// One try, with a time limit.
pub async fn once<T, F: Into<Fault>>(
    limit: Duration,
    call: impl Future<Output = std::result::Result<T, F>>,
) -> std::result::Result<T, Fault> {
    match tokio::time::timeout(limit, call).await {
        Ok(answer) => answer.map_err(Into::into),
        Err(_) => Err(Fault::Timeout(limit.into())),
    }
}

/// Repeats a call that is safe to repeat. A stall is outlasted once, not each time.
pub async fn with_retries<T, F, Call>(
    verb: &'static str,
    limit: Duration,
    mut call: impl FnMut() -> Call,
) -> Result<T>
where
    F: Into<Fault>,
    Call: Future<Output = std::result::Result<T, F>>,
{
    let started = Instant::now();
    let mut pauses = PAUSES_MS.into_iter();
    loop {
        let fault = match once(limit, call()).await {
            Ok(answer) => {
                tracing::debug!("{verb}: {} ms", started.elapsed().as_millis());
                return Ok(answer);
            }
            Err(fault) => fault,
        };
        tracing::debug!("cannot {verb}: {fault}");
        let in_time = started.elapsed() < (limit * 2).max(Duration::from_secs(2));
        match pauses.next().filter(|_| fault.may_pass() && in_time) {
            Some(pause) => tokio::time::sleep(Duration::from_millis(pause)).await,
            None => return Err(EngineError::Call { verb, fault }),
        }
    }
}
