//! Groups a workload's services into pods, whose services run together.

use indexmap::{IndexMap, IndexSet};

use super::{Service, Tail, Volume, Workload};

#[derive(Debug)]
pub struct Pod<'a> {
    pub name: &'a str,
    /// The pod's services, in the order in which they start.
    pub services: Vec<&'a Service>,
}

/// A measured tail, and the service that runs it.
#[derive(Clone, Copy)]
pub struct ScheduledTail<'a> {
    pub owner: &'a Service,
    pub tail: &'a Tail,
}

impl Workload {
    pub fn pods(&self) -> Vec<Pod<'_>> {
        Pod::all(&self.services)
    }
}

impl<'a> Pod<'a> {
    pub(super) fn all(services: &'a [Service]) -> Vec<Self> {
        let mut pods = IndexMap::<_, Vec<_>>::new();
        for service in services {
            pods.entry(service.pod_name()).or_default().push(service);
        }
        for members in pods.values_mut() {
            // Init containers and sidecars start before the main containers.
            members.sort_by_key(|service| service.role.is_main());
        }
        pods.into_iter().map(|(name, services)| Self { name, services }).collect()
    }

    pub fn is_shared(&self) -> bool {
        self.services.len() > 1
    }

    /// Returns the services that keep running once the pod has started: all but its init
    /// containers.
    pub fn long_running(&self) -> impl Iterator<Item = &'a Service> + Clone {
        self.services.iter().copied().filter(|service| service.role.is_long_running())
    }

    /// Returns the pod's name for use as its host name, if the workload names the pod.
    pub fn host_name(&self) -> Option<&'a str> {
        self.services[0].pod.as_deref()
    }

    pub fn network(&self) -> Option<&'a str> {
        self.services.iter().find_map(|service| service.network.as_deref())
    }

    pub fn runtime_class(&self) -> Option<&'a str> {
        self.services.iter().find_map(|service| service.runtime_class.as_deref())
    }

    pub fn volumes(&self) -> IndexSet<&'a Volume> {
        self.services
            .iter()
            .flat_map(|service| &service.mounts)
            .map(|mount| &mount.volume)
            .collect()
    }

    /// Returns the tails that have steps, in the order in which they run. A tail can do part of a
    /// later one's work and so hide its size, which is why the counted tails go first.
    pub fn measured_tails(&self) -> Vec<ScheduledTail<'a>> {
        let of_service =
            |owner: &'a Service| owner.tails.iter().map(move |tail| ScheduledTail { owner, tail });
        let mut tails: Vec<_> = self.long_running().flat_map(of_service).collect();
        tails.retain(|scheduled| !scheduled.tail.steps().is_empty());
        tails.sort_by_key(|scheduled| !scheduled.tail.counted);
        tails
    }
}
