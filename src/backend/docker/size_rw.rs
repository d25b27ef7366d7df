//! Polls Docker's own figure. Each reading is a walk that the engine cannot cancel, so there is
//! one in flight at a time, and the rest between them grows with their cost.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::api::Container;
use crate::record::Figure;
use crate::sampling::{Feed, Meter, Sample};

/// A reply that takes this long, and far longer than any before it, has stalled.
const SHORTEST_STALL: Duration = Duration::from_secs(5);
const STALL_FACTOR: u32 = 20;
/// Where the request does not rest on it, the figure is given up after this many stalls in a row,
/// or twice as many failures at the end of a step.
const MAX_STALLS: u32 = 2;
/// Where the request does not rest on it, a figure that takes this long is read only when a step ends.
const SLOW: Duration = Duration::from_millis(200);

/// `is_basis`: the request rests on this figure, so it is worth more of the engine's time.
pub fn meter(container: Container, is_basis: bool) -> Meter {
    let timeout = container.engine.timeout * 5;
    let read = Box::new(move |feed| Box::pin(poll(container, is_basis, feed)) as _);
    Meter { figure: Figure::SizeRw, is_required: is_basis, timeout, read }
}

async fn poll(container: Container, is_basis: bool, mut feed: Feed) -> String {
    let (shortest_rest, rest_per_walk) = if is_basis { (25, 2) } else { (250, 19) };
    // Some drivers compare the whole image on each reading, so the first may take minutes.
    let longest = container.engine.timeout * if is_basis { 4 } else { 1 };
    let mut limit = longest;
    let (mut slowest, mut last_cost, mut answered) = (Duration::ZERO, Duration::ZERO, 0);
    let (mut failures_when_asked, mut stalls) = (0, 0);
    loop {
        let (ticket, started) = (feed.requests.borrow_and_update().ticket, Instant::now());
        let read = container.size_rw(limit);
        // The containerd store fails a walk when a file vanishes. For a reading that was asked
        // for, we can afford to hold the container still.
        let outcome = match failures_when_asked >= 2 && stalls == 0 {
            true => container.paused_if_possible(read).await.flatten(),
            false => read.await,
        };
        let cost = started.elapsed();
        let quickest_of_two = std::mem::replace(&mut last_cost, cost).min(cost);
        slowest = slowest.max(cost);
        limit = (slowest * STALL_FACTOR).max(SHORTEST_STALL).min(longest);
        match &outcome {
            Ok(_) => (answered, failures_when_asked, stalls) = (ticket, 0, 0),
            Err(error) => {
                failures_when_asked += u32::from(ticket > answered);
                stalls = if error.is_timeout() { stalls + 1 } else { 0 };
                if !is_basis && (stalls >= MAX_STALLS || failures_when_asked >= 2 * MAX_STALLS) {
                    return error.to_string();
                }
            }
        }
        feed.send(Sample::of_size(ticket, outcome.map_err(|error| error.to_string())));

        if !is_basis && quickest_of_two > SLOW && feed.requests.changed().await.is_ok() {
            continue;
        }
        let rest = Duration::from_millis(shortest_rest).max(cost * rest_per_walk);
        let peaks_seen = feed.latest.borrow().peaks_seen;
        let on_disk_peaks = async {
            sleep(cost * 4).await;
            let _ =
                feed.latest.wait_for(|latest| !is_basis && latest.peaks_seen > peaks_seen).await;
        };
        tokio::select! {
            () = sleep(rest) => {}
            () = on_disk_peaks => {}
            _ = feed.requests.changed() => {}
        }
    }
}
