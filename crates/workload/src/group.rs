//! Sorts a workload's pods into groups. The pods of one group run at the same time.

use super::{Pod, Service, Step, Tail, Workload};

/// The pods that run at the same time: all of a workload's with `together`, and otherwise one.
#[derive(Debug)]
pub struct Group<'a> {
    pub pods: Vec<Pod<'a>>,
}

/// A tail (a piece of rare extra work) that is really run to be measured, and the service that runs
/// it.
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

    /// Returns the tails, the pieces of rare extra work, that are really run, in the order in which
    /// they run.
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
