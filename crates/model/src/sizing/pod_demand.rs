//! What one pod takes of a node and of a Kueue queue's quota, counted from the requests that it
//! will be deployed with.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use units::{Bytes, Overflow};

use super::Largest;
use crate::pod::most_at_once;

/// What the checked file, such as a manifest, requests for the pods that it deploys. With no file,
/// every field is empty.
#[derive(Default)]
pub struct ShippedRequests {
    /// The file's requests for each service, one for each pod that gets the service's request. A
    /// service that is not listed is taken to get the request that we recommend.
    pub by_service: HashMap<String, Vec<ShippedRequest>>,
    /// The pairs of a service and one of its `also` keys, which name further containers that get
    /// its request, where that container is counted already. Such a key adds no pod to the quota.
    pub repeated_keys: HashSet<(String, String)>,
    /// The sum of the requests of the file's pods that have no result.
    pub of_other_pods: Bytes,
}

impl ShippedRequests {
    fn of(&self, container: &Largest) -> &[ShippedRequest] {
        self.by_service.get(&container.set_by().service).map_or(&[], Vec::as_slice)
    }
}

/// What a file will request for one container, once `apply` has edited it.
#[derive(Clone, Copy, Debug)]
pub struct ShippedRequest {
    pub own: Bytes,
    /// What the pod's unmeasured containers add to its request. It is set on only one container of
    /// a pod, so that it counts once.
    pub of_neighbours: Bytes,
    /// The container's memory, if the file shows it.
    pub memory: Option<Bytes>,
}

pub struct PodDemand {
    /// The pod's request. If the file has the pod in several places, this is the largest of their
    /// requests.
    pub request: Bytes,
    pub requested_per_sample: Bytes,
    pub memory: Bytes,
    pub inodes: u64,
}

impl PodDemand {
    /// Adds up what a pod's `containers` take, or returns `None` if one of them has no request.
    pub fn of(
        mut containers: Vec<Largest>,
        shipped: &ShippedRequests,
    ) -> Result<Option<Self>, Overflow> {
        if containers.iter().any(|container| container.request().is_none()) {
            return Ok(None);
        }
        containers.sort_by_key(|container| container.set_by().role.is_main());
        let places_in_file = containers.iter().map(|container| shipped.of(container).len());
        let place_count = places_in_file.max().unwrap_or(0).max(1);
        let requests = (0..place_count).map(|place| request_at(place, &containers, shipped));
        let requests = requests.collect::<Result<Vec<_>, _>>()?;

        // If more copies of the pod run than the file lists, the rest get the request of the first.
        let pods_per_sample =
            containers.iter().map(|one| pods_per_sample(one, shipped)).max().unwrap_or(1);
        let copies = requests[0].times(pods_per_sample.saturating_sub(place_count as u64))?;
        Ok(Some(Self {
            request: requests.iter().copied().max().unwrap_or_default(),
            requested_per_sample: Bytes::total(requests)?.plus(copies)?,
            memory: Bytes(at_once(&containers, |container| Some(memory(container, shipped)?.0))),
            inodes: at_once(&containers, |container| {
                container.all().iter().filter_map(|need| need.inodes).max()
            }),
        }))
    }
}

/// Returns how many pods run this container in one sample, which is one run of the workload. Each
/// `also` key is one more pod, unless the workload's `pods_per_sample` counts it already.
fn pods_per_sample(container: &Largest, shipped: &ShippedRequests) -> u64 {
    let policies = container.all().iter().map(|need| &need.service_policy);
    let mut further_places: IndexSet<_> =
        policies.clone().flat_map(|policy| &policy.also).collect();
    let service = &container.set_by().service;
    further_places
        .retain(|key| !shipped.repeated_keys.contains(&(service.clone(), (*key).clone())));
    let stated = policies.map(|policy| policy.pods_per_sample).max().unwrap_or(1);
    u64::from(stated).max(1 + further_places.len() as u64)
}

/// Returns the whole pod's request at the given one of its occurrences in the checked file.
fn request_at(
    place: usize,
    containers: &[Largest],
    shipped: &ShippedRequests,
) -> Result<Bytes, Overflow> {
    let mut own_requests = Vec::new();
    let mut of_neighbours = Bytes::ZERO;
    for container in containers {
        let need = container.set_by();
        let places = shipped.of(container);
        let request = places.get(place).or(places.first());
        let own = request.map(|request| request.own).max(need.request);
        own_requests.push((need.role, own.unwrap_or_default().0));
        if let Some(request) = request {
            of_neighbours = of_neighbours.plus(request.of_neighbours)?;
        }
    }
    Bytes(most_at_once(own_requests)).plus(of_neighbours)
}

/// Returns the container's memory as the checked file gives it, or else as the workload states it.
///
/// If the file has the container several times, the least memory counts, since a node holds the
/// most of those.
fn memory(container: &Largest, shipped: &ShippedRequests) -> Option<Bytes> {
    let in_file = shipped.of(container).iter().filter_map(|request| request.memory).min();
    in_file.or(container.all().iter().filter_map(|need| need.service_policy.memory).max())
}

/// Returns the most of some resource that the pod holds at once, given each container's amount.
fn at_once(containers: &[Largest], amount_of: impl Fn(&Largest) -> Option<u64>) -> u64 {
    let amounts = containers.iter().map(|one| (one.set_by().role, amount_of(one).unwrap_or(0)));
    most_at_once(amounts)
}
