//! Fills in what the results of earlier releases lack, so that no other code knows of them.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use units::Bytes;

use super::{History, Record};

/// The keys that tell which release wrote a result.
#[derive(Deserialize)]
pub(super) struct Vintage {
    pub format: u32,
    observation: Option<ObservationKeys>,
}

#[derive(Deserialize)]
struct ObservationKeys {
    cluster: Option<IgnoredAny>,
}

pub(super) fn upgrade(record: &mut Record, vintage: &Vintage) {
    if vintage.observation.as_ref().is_some_and(|keys| keys.cluster.is_none()) {
        upgrade_observation(record);
    }
}

fn upgrade_observation(record: &mut Record) {
    let is_by_label =
        record.observation.as_ref().is_some_and(|about| about.grouped_by.starts_with("the label"));
    let mut services: HashMap<_, _> =
        record.services.iter_mut().map(|service| (service.name.clone(), service)).collect();
    for pod in &mut record.pods {
        let Some(seen) = &mut pod.observed else { continue };
        seen.history.covered_ms = seen.duration();
        seen.after_eviction = (seen.evicted_pods > 0).then(History::default);
        // Only a name that two namespaces had was stored with its namespace.
        let namespace = pod.name.split_once('/').map(|(namespace, _)| namespace.to_owned());
        let own = pod.services.iter().filter_map(|name| services.remove(name));
        let mut own: Vec<_> = own.collect();
        // Only the whole pod's request was stored, so the principal container answers for it.
        let neighbours =
            own.iter().filter(|one| one.observed.as_ref().is_some_and(|seen| !seen.is_principal));
        let lasting = neighbours.filter(|one| one.role.is_long_running());
        let of_neighbours = Bytes::saturating_total(lasting.filter_map(|one| one.request_bytes));
        for container in own.iter_mut().flat_map(|service| &mut service.observed) {
            container.origin.namespace.clone_from(&namespace);
            container.origin.is_by_label = is_by_label;
            if container.is_principal {
                container.requested_bytes =
                    seen.requested_bytes.map(|all| all.above(of_neighbours));
            }
        }
    }
}
