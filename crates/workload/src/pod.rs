//! Sorts a workload's services into pods, and its pods into groups.

use std::net::IpAddr;

use indexmap::{IndexMap, IndexSet};

use super::{Service, Step, Tail, Volume, Workload};

#[derive(Debug)]
pub struct Pod<'a> {
    pub name: &'a str,
    /// The pod's services, in the order in which they start.
    pub services: Vec<&'a Service>,
    /// Whether the pod runs on the private network that all the workload's pods share.
    pub is_together: bool,
}

impl<'a> Pod<'a> {
    pub(super) fn all(services: &'a [Service], is_together: bool) -> Vec<Self> {
        let mut pods = IndexMap::<_, Vec<_>>::new();
        for service in services {
            pods.entry(service.pod_name()).or_default().push(service);
        }
        for members in pods.values_mut() {
            // Init containers and sidecars start before the main containers.
            members.sort_by_key(|service| service.role.is_main());
        }
        pods.into_iter().map(|(name, services)| Self { name, services, is_together }).collect()
    }

    pub fn is_shared(&self) -> bool {
        self.services.len() > 1
    }

    /// Returns the services that keep running once the pod has started: all but its init
    /// containers.
    pub fn long_running(&self) -> impl Iterator<Item = &'a Service> + Clone {
        self.services.iter().copied().filter(|service| service.role.is_long_running())
    }

    /// Says whether all the pod's main containers run to their end, as a Job's do.
    pub fn is_job(&self) -> bool {
        let mut mains = self.services.iter().filter(|service| service.role.is_main());
        mains.all(|service| service.runs_to_end())
    }

    /// Says whether the pod is a server that other pods may depend on: the workload runs all its
    /// pods at once, and this one is not a Job. Such pods start first, and their containers are
    /// started again if they end before the others are ready.
    pub fn serves_others(&self) -> bool {
        self.is_together && !self.is_job()
    }

    /// Says whether the container of `service` may have to be started more than once.
    pub fn may_restart(&self, service: &Service) -> bool {
        service.has_restarts() || (self.serves_others() && !service.is_idle())
    }

    /// Returns the pod's name for use as its host name, if the workload names the pod.
    pub fn host_name(&self) -> Option<&'a str> {
        self.services[0].pod.as_deref()
    }

    /// Returns the names under which pods that run together find this one. Its own name is among
    /// them, if that can be a host's.
    pub fn hostnames(&self) -> IndexSet<&'a str> {
        let given = self.services.iter().flat_map(|service| &service.hostnames);
        let own = is_host_name(self.name).then_some(self.name);
        given.map(String::as_str).chain(own).collect()
    }

    pub fn host_aliases(&self) -> IndexSet<&'a (String, IpAddr)> {
        self.services.iter().flat_map(|service| &service.host_aliases).collect()
    }

    pub fn fs_group(&self) -> Option<u32> {
        self.services.iter().find_map(|service| service.fs_group)
    }

    /// Returns the supplementary Unix groups that every process of the pod belongs to.
    pub fn groups(&self) -> Vec<u32> {
        let given = self.services.iter().flat_map(|service| &service.groups).copied();
        let distinct: IndexSet<_> = given.chain(self.fs_group()).collect();
        distinct.into_iter().collect()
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
}

/// Says whether `name` can stand in /etc/hosts and be looked up in DNS.
pub fn is_host_name(name: &str) -> bool {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.bytes().all(fits) && !label.starts_with('-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// The pods that run at the same time: all of a workload's with `together`, and otherwise one.
#[derive(Debug)]
pub struct Group<'a> {
    pub pods: Vec<Pod<'a>>,
}

/// A measured tail, and the service that runs it.
#[derive(Clone, Copy)]
pub struct ScheduledTail<'a> {
    pub owner: &'a Service,
    pub tail: &'a Tail,
}

impl Workload {
    pub fn groups(&self) -> Vec<Group<'_>> {
        Group::all(&self.services, self.is_together)
    }

    /// Says whether `service` is a server that nothing puts to work: no step works in its pod, and
    /// none names it in `loads`.
    pub fn only_watches(&self, service: &Service) -> bool {
        let is_watched = !service.is_idle() || service.all_steps().any(Step::only_watches);
        let is_loaded_by = |other: &Service| {
            let is_in_its_pod = other.pod_name() == service.pod_name();
            other.working_steps().any(|step| is_in_its_pod || step.loads.contains(&service.name))
        };
        service.role.is_long_running() && is_watched && !self.services.iter().any(is_loaded_by)
    }
}

impl<'a> Group<'a> {
    pub(super) fn all(services: &'a [Service], is_together: bool) -> Vec<Self> {
        let pods = Pod::all(services, is_together);
        if is_together {
            vec![Self { pods }]
        } else {
            pods.into_iter().map(|pod| Self { pods: vec![pod] }).collect()
        }
    }

    /// Returns the services that keep running once their pods have started.
    pub fn long_running(&self) -> impl Iterator<Item = &'a Service> + Clone {
        self.pods.iter().flat_map(Pod::long_running)
    }

    /// Returns the measured tails, in the order in which they run.
    ///
    /// A tail can do part of a later one's work and so hide its size, which is why those that count
    /// towards the request go first. Nothing more can run in a container whose main process has
    /// ended, and restarts throw its layer away, so those two kinds go late.
    pub fn measured_tails(&self) -> Vec<ScheduledTail<'a>> {
        let of_service =
            |owner: &'a Service| owner.tails.iter().map(move |tail| ScheduledTail { owner, tail });
        let mut tails: Vec<_> = self.long_running().flat_map(of_service).collect();
        tails.retain(|one| !one.tail.steps().is_empty() || one.tail.restarts().is_some());
        tails.sort_by_key(|ScheduledTail { tail, .. }| {
            let ends_the_process = tail.steps().iter().any(Step::waits_for_the_end);
            (tail.restarts().is_some(), !tail.counted, ends_the_process)
        });
        tails
    }
}
