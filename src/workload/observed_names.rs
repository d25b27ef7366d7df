//! Gives observed containers the names of the services that they are, in a workload file or in a
//! measurement. A cluster knows a container only by its owner or a label, and by its own name.

use std::collections::HashMap;

use super::Workload;
use crate::record::{ObservedContainer, Record, Role, ServicePolicy};
use crate::sizing::{Measurement, fill_requests};
use crate::units::Overflow;

/// A service of a workload file or of a measured result, which a container seen in a cluster may be
/// matched to.
struct KnownService<'a> {
    name: &'a str,
    pod: &'a str,
    role: Role,
    policy: &'a ServicePolicy,
}

/// Gives a result from running pods the names and the policy of `workload`, and sizes it again. The
/// workload's rare extra work is not added, since that is a guess at the real work which was
/// observed.
pub fn adopt_workload(observation: &mut Record, workload: &Workload) -> Result<(), Overflow> {
    let known = workload.services.iter().map(|service| KnownService {
        name: &service.name,
        pod: service.pod_name(),
        role: service.role,
        policy: &service.policy,
    });
    adopt_names(observation, &known.collect::<Vec<_>>());
    leave_out_unnamed_neighbours(observation);
    let names = workload.services.iter().map(|service| service.name.clone());
    observation.omitted_services =
        names.filter(|name| observation.service(name).is_none()).collect();
    observation.workload = workload.name.clone();
    observation.background = workload.background.clone();
    observation.policy = workload.policy;
    observation.node = workload.node.clone();
    fill_requests(observation)
}

/// Renames the containers in the results that come from running pods, to match the services in the
/// measured results among `records`.
pub fn name_observations_as_measured(records: &mut [Record]) -> Result<(), Overflow> {
    if !records.iter().any(Record::is_observed) || records.iter().all(Record::is_observed) {
        return Ok(());
    }
    let measured: Vec<_> = records.iter().filter(|one| !one.is_observed()).cloned().collect();
    let known = Measurement::all(&measured).map(|Measurement { service, .. }| KnownService {
        name: &service.name,
        pod: service.pod_name(),
        role: service.role,
        policy: &service.policy,
    });
    let known: Vec<_> = known.collect();
    for observation in records.iter_mut().filter(|one| one.is_observed()) {
        adopt_names(observation, &known);
        fill_requests(observation)?;
    }
    Ok(())
}

fn adopt_names(record: &mut Record, known: &[KnownService]) {
    let seen: Vec<_> = record.services.iter().filter_map(|one| one.observed.clone()).collect();
    for service in &mut record.services {
        let Some(observed) = &mut service.observed else { continue };
        if let Some(found) = service_of(observed, &seen, known) {
            observed.stands_for = Some(found.name.to_owned());
            service.policy = found.policy.clone();
            service.pod = Some(found.pod.to_owned());
        }
    }
    // Several observed containers may match one service. Names are unique in a result, so only the
    // largest of them takes the service's name.
    let mut largest = HashMap::new();
    for (index, service) in record.services.iter().enumerate() {
        if let Some(name) = service.observed.as_ref().and_then(|seen| seen.stands_for.clone()) {
            let candidate = (service.on_disk.map(|usage| usage.peak), index);
            let best = largest.entry(name).or_insert(candidate);
            *best = candidate.max(*best);
        }
    }
    let mut new_names = HashMap::new();
    for (index, service) in record.services.iter_mut().enumerate() {
        let takes_the_name = largest.get(service.sized_as()).is_some_and(|best| best.1 == index);
        let name = if takes_the_name {
            service.sized_as().to_owned()
        } else if known.iter().any(|other| other.name == service.name) {
            format!("observed/{}", service.name)
        } else {
            continue;
        };
        let pod = if takes_the_name { service.pod.clone() } else { None };
        new_names.insert(std::mem::replace(&mut service.name, name.clone()), (name, pod));
    }
    for pod in &mut record.pods {
        for name in &mut pod.services {
            let Some((new_name, pod_name)) = new_names.get(name) else { continue };
            name.clone_from(new_name);
            if let Some(pod_name) = pod_name {
                pod.name.clone_from(pod_name);
            }
        }
        for service in record.services.iter_mut().filter(|one| pod.services.contains(&one.name)) {
            if service.observed.as_ref().is_some_and(|seen| seen.stands_for.is_none()) {
                service.pod = Some(pod.name.clone());
            }
        }
    }
}

/// Finds the known service that the observed container `seen` matches. `all` are the containers
/// that were observed with it.
fn service_of<'a>(
    seen: &ObservedContainer,
    all: &[ObservedContainer],
    known: &'a [KnownService<'a>],
) -> Option<&'a KnownService<'a>> {
    let in_its_pod = || known.iter().filter(|service| service.is_in_pod_of(seen));
    let by_both_names = || in_its_pod().find(|service| service.has_container_name_of(seen));
    let as_the_principal = || {
        let first = in_its_pod().find(|service| service.role.is_main())?;
        let mut neighbours = all.iter().filter(|other| other.group == seen.group);
        let is_another = neighbours.any(|other| first.has_container_name_of(other));
        let names_another = first.policy.container.is_some() && seen.container.is_some();
        (seen.is_principal && !is_another && !names_another).then_some(first)
    };
    // A container's name such as `app` may be in many workloads, and then says nothing. But the
    // agent-env Helm chart makes a new owner for each run, and names the container after its key in
    // the values file, so a name that is such a key matches even if it is not unique.
    let by_container_name = || {
        let is_unique =
            || all.iter().filter(|other| other.container == seen.container).count() == 1;
        known.iter().find(|service| {
            service.policy.object.is_none()
                && service.has_container_name_of(seen)
                && (service.keys().any(|key| Some(key) == seen.container.as_deref()) || is_unique())
        })
    };
    let as_before = known.iter().find(|service| Some(service.name) == seen.stands_for.as_deref());
    as_before.or_else(by_both_names).or_else(as_the_principal).or_else(by_container_name)
}

impl KnownService<'_> {
    fn keys(&self) -> impl Iterator<Item = &str> {
        self.policy.values_key.iter().chain(&self.policy.also).map(String::as_str)
    }

    fn is_in_pod_of(&self, seen: &ObservedContainer) -> bool {
        match (&self.policy.object, &seen.object) {
            // Either side may leave out the kind and the namespace, which come before the name.
            (Some(wanted), Some(object)) => {
                let mut parts = wanted.rsplit('/').zip(object.rsplit('/'));
                parts.all(|(ours, theirs)| ours.eq_ignore_ascii_case(theirs))
            }
            _ => self.keys().chain([self.pod]).any(|name| name == seen.group),
        }
    }

    fn has_container_name_of(&self, seen: &ObservedContainer) -> bool {
        let Some(container) = &seen.container else { return false };
        match &self.policy.container {
            Some(wanted) => wanted == container,
            None => self.keys().chain([self.name]).any(|name| name == container),
        }
    }
}

/// Drops the containers that share a pod with one of the workload's services but are not in the
/// workload, such as a chart's own sidecar. No request would reach them, so the pod's peak must be
/// covered by the others.
fn leave_out_unnamed_neighbours(record: &mut Record) {
    let Record { pods, services, .. } = record;
    for pod in pods {
        let named = services.iter().filter(|service| {
            let is_named = service.observed.as_ref().is_some_and(|seen| seen.stands_for.is_some());
            is_named && pod.services.contains(&service.name)
        });
        if !named.clone().any(|service| service.role.is_main()) {
            continue;
        }
        let named: Vec<_> = named.map(|service| service.name.clone()).collect();
        if named.len() == pod.services.len() {
            continue;
        }
        services.retain(|one| named.contains(&one.name) || !pod.services.contains(&one.name));
        pod.services.retain(|name| named.contains(name));
        if let [only] = &named[..]
            && let Some(service) = services.iter_mut().find(|service| service.name == *only)
            && let Some(observed) = &mut service.observed
        {
            service.on_disk = pod.on_disk;
            observed.is_whole_pod = true;
        }
    }
}
