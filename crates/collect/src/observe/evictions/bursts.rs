//! Groups evictions into bursts. A kubelet goes on evicting until its cached disk statistics catch
//! up, and a controller sends each pod's successor to the same fate.

use std::collections::HashMap;

use jiff::SignedDuration;

use super::Eviction;
use crate::observe::grouping::{Parents, guess_owner, top_owner};

/// A longer time than this between two evictions ends a burst.
const LONGEST_GAP: SignedDuration = SignedDuration::from_mins(10);

/// Evictions of one workload from one node, for one cause and close in time.
pub struct Burst<'a> {
    pub workload: String,
    /// The evictions of the burst, oldest first. There is at least one.
    pub evictions: Vec<&'a Eviction>,
}

/// Sorts `evictions`, which must be in order of time, into runs of related ones. Those are returned
/// in the order in which they began.
pub fn bursts(evictions: &[Eviction]) -> Vec<Burst<'_>> {
    let mut bursts: Vec<Burst> = Vec::new();
    let mut latest_burst = HashMap::new();
    for eviction in evictions {
        let workload = workload_of(eviction);
        let key = (&eviction.node, &eviction.namespace, workload.clone(), eviction.cause);
        let goes_on = |index: &&usize| {
            let earlier = bursts[**index].evictions.last().and_then(|earlier| earlier.time);
            earlier
                .zip(eviction.time)
                .is_some_and(|(then, now)| now.duration_since(then) <= LONGEST_GAP)
        };
        if let Some(&index) = latest_burst.get(&key).filter(goes_on) {
            bursts[index].evictions.push(eviction);
        } else {
            latest_burst.insert(key, bursts.len());
            bursts.push(Burst { workload, evictions: vec![eviction] });
        }
    }
    bursts
}

/// Names the pod's workload without asking the cluster, since the evictions may come from saved
/// JSON.
fn workload_of(Eviction { namespace, name, pod, .. }: &Eviction) -> String {
    let group = match pod {
        Some(pod) => top_owner(namespace, name, pod.owner.as_ref(), &Parents::new()),
        None => guess_owner(namespace, name),
    };
    group.name
}
