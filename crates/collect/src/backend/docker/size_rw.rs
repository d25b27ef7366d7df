//! Polls SizeRw, which is the size of a writable layer as `docker ps -s` shows it.
//!
//! Each reading is a walk that the engine cannot cancel. So only one is in flight at a time, and the
//! rest between two of them grows with their cost.

use std::time::{Duration, Instant};

use model::record::Figure;
use tokio::time::sleep;

use super::api::DockerContainer;
use crate::sampling::{Meter, MeterChannels, Sample};

/// A reply has stalled if it takes at least this long, and [`STALL_FACTOR`] times the slowest so far.
const SHORTEST_STALL: Duration = Duration::from_secs(5);
const STALL_FACTOR: u32 = 20;
/// Where the storage request is not worked out from SizeRw, we stop reading it after this many
/// stalled replies in a row, or after twice as many failures at the end of a step.
const MAX_STALLS: u32 = 2;
/// Where the storage request is not worked out from SizeRw, readings that take this long are made
/// only when a step ends.
const SLOW: Duration = Duration::from_millis(200);

/// Makes the task that polls SizeRw. `is_basis` says that the storage request will be worked out
/// from SizeRw, which is then worth more of the engine's time.
pub fn meter(container: DockerContainer, is_basis: bool) -> Meter {
    let timeout = container.engine.timeout * 5;
    let read = Box::new(move |channels| Box::pin(poll(container, is_basis, channels)) as _);
    Meter { figure: Figure::SizeRw, is_required: is_basis, timeout, read }
}

/// Reads SizeRw again and again until it has to be given up, and then returns the cause.
async fn poll(container: DockerContainer, is_basis: bool, mut channels: MeterChannels) -> String {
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
        let read = container.size_rw(limit);
        // The containerd store fails a walk when a file vanishes. For a reading that was asked
        // for, we can afford to hold the container still.
        let outcome = if failures_when_asked >= 2 && stalls == 0 {
            container.paused_if_possible(read).await.flatten()
        } else {
            read.await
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

/// Waits after a reading of SizeRw that took `cost`. A request for a fresh reading ends the wait,
/// and so does a new peak in the size on disk.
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
