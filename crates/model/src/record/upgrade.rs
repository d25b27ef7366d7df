//! Fills in what the results of earlier releases lack, so that no other code knows of them.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde::de::IgnoredAny;
use units::Bytes;

use super::stored::StoredResult;
use super::{History, Record, ServiceRecord};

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

pub(super) fn upgrade(mut stored: StoredResult, vintage: &Vintage) -> Record {
    mark_services_that_were_only_watched(&mut stored);
    if vintage.observation.as_ref().is_some_and(|keys| keys.cluster.is_none()) {
        upgrade_observation(&mut stored);
    }
    let mut record = Record::from(stored);
    let in_a_pod: HashSet<_> = record.pods.iter().flat_map(|pod| &pod.services).collect();
    let alone = record.services.iter().filter(|service| !in_a_pod.contains(&service.name));
    record.pods.extend(Vec::from_iter(alone.map(ServiceRecord::as_a_pod)));
    record
}

/// Nothing tells which services a step put to work, so they had no load only if every step waited.
fn mark_services_that_were_only_watched(stored: &mut StoredResult) {
    let lasting = stored.services.iter().filter(|service| service.role.is_long_running());
    let mut steps = lasting.flat_map(|service| &service.steps).peekable();
    let only_waited = steps.peek().is_some()
        && steps.all(|step| step.waited)
        && stored.omitted_services.is_empty();
    for service in &mut stored.services {
        service.only_watched.get_or_insert(only_waited && service.role.is_long_running());
    }
}

fn upgrade_observation(record: &mut StoredResult) {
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
