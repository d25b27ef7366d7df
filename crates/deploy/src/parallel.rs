//! Spreads work over all the cores. Most of that work is runs of Helm or kustomize.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

/// A deeply nested file needs as much stack here as on the main thread.
const STACK_BYTES: usize = 8 << 20;

/// Returns the outcome for each of `jobs`, in their order. `on_progress` is told how many are done.
pub fn for_each<'a, Job: Sync, Outcome: Send>(
    jobs: &'a [Job],
    work: impl Fn(&'a Job) -> Outcome + Sync,
    on_progress: impl Fn(usize),
) -> Vec<Outcome> {
    let next = AtomicUsize::new(0);
    let (sender, finished) = mpsc::channel();
    let mut outcomes = Vec::new();
    thread::scope(|scope| {
        // One thread more than there are cores makes up for the waits on a chart's repository.
        for _ in 0..jobs.len().min(thread::available_parallelism().map_or(1, usize::from) + 1) {
            let (sender, next, work) = (sender.clone(), &next, &work);
            let worker = move || {
                let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for (index, job) in indices.map_while(|index| Some((index, jobs.get(index)?))) {
                    let _ = sender.send((index, work(job)));
                }
            };
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            builder.spawn_scoped(scope, worker).expect("the system starts a thread");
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
