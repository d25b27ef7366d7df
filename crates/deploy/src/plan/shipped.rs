//! Works out the requests that a file will hold after `apply`, which never lowers one unasked.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use model::sizing::{ShippedRequest, ShippedRequests};
use units::Bytes;

use super::matching::ContainerId;
use super::placement::Placement;

impl Placement<'_> {
    pub fn shipped_requests(&self) -> ShippedRequests {
        let mut planned = HashMap::new();
        for entry in &self.entries {
            for id in entry.reached() {
                planned.insert(id, entry.recommended.max(self.current_request(id)));
            }
        }
        let measured_pods: HashSet<usize> =
            self.entries.iter().map(|entry| entry.container.pod).collect();
        let mut counted_pods = HashSet::new();
        let mut shipped = ShippedRequests {
            by_service: HashMap::new(),
            repeated_keys: self.repeated_keys.clone(),
            of_other_pods: Bytes::saturating_total(
                self.other_pods().iter().filter_map(|pod| pod.request_bytes),
            ),
        };
        for entry in &self.entries {
            let mut services: IndexSet<_> =
                entry.largest.all().iter().map(|need| need.service.clone()).collect();
            services.retain(|name| self.counted_places.contains(&(name.clone(), entry.container)));
            // A container in an unmeasured pod that takes its resources from the same spot in the
            // file counts as one more copy of the measured container.
            let copies = entry.sharers.iter().filter(|id| !measured_pods.contains(&id.pod));
            for id in [&entry.container].into_iter().chain(copies) {
                let is_first_of_its_pod = counted_pods.insert(id.pod);
                if !is_first_of_its_pod && *id != entry.container {
                    continue;
                }
                let mut of_neighbours = Bytes::ZERO;
                if is_first_of_its_pod {
                    of_neighbours = self.added_by_neighbours(*id, &planned);
                }
                for service in &services {
                    let memory = id.get(&self.pods).memory;
                    let request = ShippedRequest { own: planned[id], of_neighbours, memory };
                    shipped.by_service.entry(service.clone()).or_default().push(request);
                }
            }
        }
        shipped
    }

    fn current_request(&self, id: ContainerId) -> Bytes {
        self.pods[id.pod].effective_request(id.index).map_or(Bytes::ZERO, |amount| amount.bytes)
    }

    /// Returns how much the unmeasured containers beside `own` raise the request of their pod.
    fn added_by_neighbours(
        &self,
        own: ContainerId,
        planned: &HashMap<ContainerId, Bytes>,
    ) -> Bytes {
        let request_of = |index| {
            let id = ContainerId { index, ..own };
            planned.get(&id).copied().unwrap_or_else(|| self.current_request(id))
        };
        let is_measured =
            |index| index == own.index || self.entry_of(ContainerId { index, ..own }).is_some();
        let pod = &self.pods[own.pod];
        let of_all = pod.total(|index| Some(request_of(index)));
        let of_measured = pod.total(|index| is_measured(index).then(|| request_of(index)));
        of_all.unwrap_or_default().above(of_measured.unwrap_or_default())
    }
}
