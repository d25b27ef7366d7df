//! The meters of a Docker container. The figure on disk joins a probe's readings with the size of
//! the logs, and SizeRw is what `docker ps -s` shows.

use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use model::record::Figure;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use units::Bytes;

use super::Probe;
use crate::backend::docker::api::{ContainerView, EngineError};
use crate::backend::logs::LogCounter;
use crate::sampling::{Meter, MeterChannels, Sample};

/// A reply has stalled if it takes at least this long, and [`STALL_FACTOR`] times the slowest so
/// far.
const SHORTEST_STALL: Duration = Duration::from_secs(5);
const STALL_FACTOR: u32 = 20;
/// Unless SizeRw is the basis, it is given up after this many stalled replies in a row, or after
/// twice as many failures at the end of a step.
const MAX_STALLS: u32 = 2;
/// Unless SizeRw is the basis, readings that take this long are made only when a step ends.
const SLOW: Duration = Duration::from_millis(200);

/// A reading of SizeRw that has yet to begin.
pub type SizeRwCall = BoxFuture<'static, Result<Bytes, EngineError>>;

/// Makes a reading of SizeRw run while the container writes nothing.
pub type HoldStill = Box<dyn Fn(SizeRwCall) -> SizeRwCall + Send + Sync>;

pub fn on_disk_meter(probe: Probe, log: LogCounter, engine_timeout: Duration) -> Meter {
    let read = Box::new(move |channels| Box::pin(relay(probe, log, channels)) as _);
    Meter { figure: Figure::OnDisk, is_required: true, timeout: engine_timeout * 5, read }
}

/// Passes tickets to `probe`, and its readings back with the logs' size. Returns only to give up,
/// with the cause.
async fn relay(mut probe: Probe, log: LogCounter, channels: MeterChannels) -> String {
    let mut requests = channels.requests.clone();
    let to_probe = probe.requests.clone();
    let send_requests = async {
        while requests.changed().await.is_ok() {
            let request = *requests.borrow_and_update();
            log.catch_up().await;
            to_probe.send_replace(request);
        }
        "the sampler has gone".to_owned()
    };
    let receive_readings = async {
        loop {
            let (at, message) = probe.next().await?;
            let logs = log.read()?;
            channels.send(Sample { ticket: message.ticket, at, reading: message.outcome, logs });
        }
    };
    tokio::select! {
        cause = send_requests => cause,
        Err::<(), _>(cause) = receive_readings => cause,
    }
}

/// Counts the container's output in a task, which ends when the returned handle is dropped.
///
/// A main process that `is_idle` is not expected to print, so a cut stream is just attached again.
pub async fn count_logs(
    container: ContainerView,
    mut is_idle: bool,
    counter: LogCounter,
) -> Result<AbortOnDropHandle<()>, EngineError> {
    let mut output = container.output().await?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            while let Some(chunk) = output.next().await {
                counter.add_from_main_process(&chunk, counter.age());
                is_idle = false;
            }
            // The stream also ends with the container, a moment before the engine says so.
            tokio::time::sleep(Duration::from_millis(if is_idle { 20 } else { 500 })).await;
            if container.state().await.is_ok_and(|state| state.is_none_or(|state| !state.running)) {
                return;
            }
            match container.output().await {
                Ok(again) if is_idle => output = again,
                _ => return counter.mark_as_broken(),
            }
        }
    })))
}

/// SizeRw is worth more of the engine's time if it `is_basis`. `hold_still` is used only for a
/// reading that was asked for and keeps failing.
pub fn size_rw_meter(
    container: ContainerView,
    is_basis: bool,
    hold_still: Option<HoldStill>,
) -> Meter {
    let timeout = container.engine.timeout * 5;
    let read =
        Box::new(move |channels| Box::pin(poll(container, is_basis, hold_still, channels)) as _);
    Meter { figure: Figure::SizeRw, is_required: is_basis, timeout, read }
}

/// Reads SizeRw again and again until it has to be given up, and then returns the cause.
///
/// Each reading is a walk that the engine cannot cancel. So only one is in flight at a time, and
/// the rest between two of them grows with their cost.
async fn poll(
    container: ContainerView,
    is_basis: bool,
    hold_still: Option<HoldStill>,
    mut channels: MeterChannels,
) -> String {
    // Some drivers compare the whole image on each reading, so the first may take minutes.
    let longest_limit = container.engine.timeout * if is_basis { 4 } else { 1 };
    let mut limit = longest_limit;
    let mut slowest = Duration::ZERO;
    let mut last_cost = Duration::ZERO;
    let mut answered_ticket = 0;
    let mut failures_when_asked = 0;
    let mut stalls = 0;
    loop {
        let ticket = channels.requests.borrow_and_update().ticket;
        let started = Instant::now();
        let container = container.clone();
        let read = async move { container.size_rw(limit).await };
        // The containerd store fails a walk when a file vanishes. For a reading that was asked
        // for, we can afford to hold the container still.
        let outcome = match &hold_still {
            Some(hold_still) if failures_when_asked >= 2 && stalls == 0 => {
                hold_still(read.boxed()).await
            }
            _ => read.await,
        };
        let cost = started.elapsed();
        let were_two_slow = std::mem::replace(&mut last_cost, cost).min(cost) > SLOW;
        slowest = slowest.max(cost);
        limit = (slowest * STALL_FACTOR).max(SHORTEST_STALL).min(longest_limit);
        match &outcome {
            Ok(_) => {
                answered_ticket = ticket;
                failures_when_asked = 0;
                stalls = 0;
            }
            Err(error) => {
                failures_when_asked += u32::from(ticket > answered_ticket);
                stalls = if error.is_timeout() { stalls + 1 } else { 0 };
                if !is_basis && (stalls >= MAX_STALLS || failures_when_asked >= 2 * MAX_STALLS) {
                    return error.to_string();
                }
            }
        }
        channels.send(Sample::of_size(ticket, outcome.map_err(|error| error.to_string())));

        if !is_basis && were_two_slow && channels.requests.changed().await.is_ok() {
            continue;
        }
        rest(cost, is_basis, &mut channels).await;
    }
}

/// Waits after a reading of SizeRw that took `cost`. A ticket ends the wait, and so does a new peak
/// in the size on disk.
async fn rest(cost: Duration, is_basis: bool, channels: &mut MeterChannels) {
    let time = if is_basis {
        Duration::from_millis(25).max(cost * 2)
    } else {
        Duration::from_millis(250).max(cost * 19)
    };
    let peaks_seen = channels.latest.borrow().peaks_seen;
    let new_peak_on_disk = async {
        sleep(cost * 4).await;
        let _ =
            channels.latest.wait_for(|latest| !is_basis && latest.peaks_seen > peaks_seen).await;
    };
    tokio::select! {
        () = sleep(time) => {}
        () = new_peak_on_disk => {}
        _ = channels.requests.changed() => {}
    }
}
