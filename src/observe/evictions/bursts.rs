//! Groups evictions into bursts. A kubelet goes on evicting until its cached figures catch up, and a
//! controller sends each pod's successor to the same fate.

use std::collections::HashMap;

use k8s_openapi::jiff::SignedDuration;

use super::Eviction;
use crate::observe::workload_name::workload_name;

/// A longer time than this between two evictions ends a burst.
const LONGEST_GAP: SignedDuration = SignedDuration::from_mins(10);

/// Evictions of one workload from one node, for one cause and close in time.
pub struct Burst<'a> {
    pub workload: String,
    /// There is at least one, and the oldest is first.
    pub evictions: Vec<&'a Eviction>,
}

/// `evictions` must be in order of time, and so are the bursts, by their beginnings.
pub fn bursts(evictions: &[Eviction]) -> Vec<Burst<'_>> {
    let mut bursts: Vec<Burst> = Vec::new();
    let mut latest_burst = HashMap::new();
    for eviction in evictions {
        let workload = workload_name(&eviction.name, eviction.pod.as_ref()).to_owned();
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
