//! Runs renderings on all the cores.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

/// Returns the outcome for each of `jobs`, in their order. `on_progress` is told how many are done.
pub fn for_each<Job: Sync, Outcome: Send>(
    jobs: &[Job],
    work: impl Fn(&Job) -> Outcome + Sync,
    on_progress: impl Fn(usize),
) -> Vec<Outcome> {
    let next = AtomicUsize::new(0);
    let (sender, finished) = mpsc::channel();
    let mut outcomes = Vec::new();
    thread::scope(|scope| {
        // One thread more than there are cores makes up for the waits on a chart's repository.
        for _ in 0..jobs.len().min(thread::available_parallelism().map_or(1, usize::from) + 1) {
            let (sender, next, work) = (sender.clone(), &next, &work);
            scope.spawn(move || {
                let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for (index, job) in indices.map_while(|index| Some((index, jobs.get(index)?))) {
                    let _ = sender.send((index, work(job)));
                }
            });
        }
        drop(sender);
        for outcome in finished {
            outcomes.push(outcome);
            on_progress(outcomes.len());
        }
    });
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}
