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

/// `is_basis`: the request rests on this figure, so it is worth more of the engine's time.
pub fn meter(container: Container, is_basis: bool) -> Meter {
    let timeout = container.engine.timeout * 5;
    let read = Box::new(move |feed| Box::pin(poll(container, is_basis, feed)) as _);
    Meter { figure: Figure::SizeRw, timeout, read }
}

async fn poll(container: Container, is_basis: bool, mut feed: Feed) -> String {
    let (shortest_rest, rest_per_walk) = if is_basis { (25, 2) } else { (250, 19) };
    // Some drivers compare the whole image on each reading, so the first may take minutes.
    let longest = container.engine.timeout * 4;
    let mut limit = longest;
    let (mut slowest, mut failures, mut answered) = (Duration::ZERO, 0, 0);
    loop {
        let (ticket, started) = (feed.requests.borrow_and_update().ticket, Instant::now());
        let read = container.size_rw(limit);
        // The containerd store fails a walk when a file vanishes. Between steps we can afford
        // to hold the container still for it.
        let outcome = match ticket > answered && failures >= 2 {
            true => container.while_paused(read).await.flatten(),
            false => read.await,
        };
        let cost = started.elapsed();
        slowest = slowest.max(cost);
        limit = (slowest * STALL_FACTOR).max(SHORTEST_STALL).min(longest);
        (failures, answered) = if outcome.is_ok() { (0, ticket) } else { (failures + 1, answered) };
        feed.send(Sample::of_size(ticket, outcome.map_err(|error| error.to_string())));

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
