//! Gives observed containers the names of the services that they are, in a workload file or in a
//! measurement. A cluster knows a container only by its owner or a label, its own name and its image.

use std::collections::{BTreeSet, HashMap, HashSet};

use model::identity::{ContainerRef, may_be_the_same};
use model::image_name::{is_same_image, is_same_repository};
use model::record::{
    Evidence, Method, ObservedContainer, Origin, Record, Role, ServicePolicy, ServiceRecord,
};
use model::sizing::{Keys, fill_requests};
use regex_lite::Regex;
use units::Overflow;

use super::Workload;
use super::template::{Piece, pieces};

/// A service of a workload file or of a measurement.
struct KnownService<'a> {
    name: &'a str,
    pod: &'a str,
    role: Role,
    image: &'a str,
    image_id: &'a str,
    /// Matches the service's image at any value of its variables.
    image_pattern: Option<Regex>,
    policy: &'a ServicePolicy,
    /// The policy with the keys that the flags give, by which a container may be found too.
    places: ServicePolicy,
}

/// Gives an observation the names and the policy of `workload`, and sizes it again. The workload's
/// tails are not added, since they are a guess at the real work which was observed.
pub fn adopt_workload(
    observation: &mut Record,
    workload: &Workload,
    keys: &Keys,
) -> Result<(), Overflow> {
    let known = workload.services.iter().map(|service| KnownService {
        name: &service.name,
        pod: service.pod_name(),
        role: service.role,
        image: &service.image,
        image_id: "",
        image_pattern: pattern_of(&service.image),
        places: keys.added_to(&service.policy, &[&service.name]),
        policy: &service.policy,
    });
    adopt_names(observation, &known.collect::<Vec<_>>(), keys);
    leave_out_unnamed_neighbours(observation);
    let names = workload.services.iter().map(|service| service.name.clone());
    observation.omitted_services =
        names.filter(|name| !observation.has_figures_for(name)).collect();
    observation.workload = workload.name.clone();
    observation.background = workload.background.clone();
    observation.policy = workload.policy;
    observation.node = workload.node.clone();
    fill_requests(observation)
}

/// Renames the containers of the observations among `records`, to match the measured services.
pub fn name_observations_as_measured(records: &mut [Record], keys: &Keys) -> Result<(), Overflow> {
    let (observations, measured): (Vec<_>, Vec<_>) =
        records.iter_mut().partition(|record| record.is_observed());
    let known = measured.iter().flat_map(|record| &record.services).map(|service| KnownService {
        name: &service.name,
        pod: service.pod_name(),
        role: service.role,
        image: &service.evidence.image,
        image_id: service.measured().map_or("", |measured| &measured.image_id),
        image_pattern: None,
        places: keys.added_to(&service.policy, &[&service.name]),
        policy: &service.policy,
    });
    let known: Vec<_> = known.collect();
    for observation in observations.into_iter().filter(|_| !known.is_empty()) {
        adopt_names(observation, &known, keys);
        fill_requests(observation)?;
    }
    Ok(())
}

/// Turns an image's name that still has variables into a pattern. Its repository may be any, since
/// that is the part which people most often set for their own cluster.
fn pattern_of(image: &str) -> Option<Regex> {
    let (repository, tag) = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'))?;
    let of = |template| {
        let of_piece = |piece: &Piece| match piece {
            Piece::Text(text) => regex_lite::escape(text),
            Piece::Variable(_) => ".+".to_owned(),
        };
        Some(pieces(template).ok()?.iter().map(of_piece).collect::<String>())
    };
    let (repository, tag) = (of(repository)?, of(tag)?);
    // A tag such as `{{version}}` or `v{{version}}` says nothing of what the image is.
    let tag_names_the_image = tag.contains(".+") && tag.matches(char::is_alphabetic).count() > 8;
    let repository = if tag_names_the_image { ".+" } else { &repository };
    let is_informative = tag_names_the_image || repository.contains(char::is_alphabetic);
    Regex::new(&format!("^(.+/)?{repository}:{tag}(@.+)?$")).ok().filter(|_| is_informative)
}

fn adopt_names(record: &mut Record, known: &[KnownService], keys: &Keys) {
    let mut containers = HashMap::<_, Vec<_>>::new();
    for seen in record.services.iter().filter_map(ServiceRecord::observed) {
        containers.entry(seen.origin.clone()).or_default().extend(seen.container.clone());
    }
    for service in &mut record.services {
        let Evidence { image, method: Method::Observed(seen), .. } = &mut service.evidence else {
            continue;
        };
        let itself = service_of(seen, image, &containers[&seen.origin], known);
        let has_a_place = keys.own_of(&[&service.name]).is_some() && seen.stands_for.is_none();
        let of_its_image = || known.iter().find(|other| !has_a_place && other.runs(image));
        let Some(found) = itself.or_else(of_its_image) else { continue };
        seen.stands_for = Some(found.name.to_owned());
        seen.shares_only_the_image = itself.is_none();
        service.policy = found.policy.clone();
        service.pod = Some(found.pod.to_owned());
    }
    doubt_mixed_groups(record, known);
    rename(record, known);
}

/// Services may differ only in their images' tags. A group on Docker may then hold several, and can be
/// given to only one.
fn doubt_mixed_groups(record: &mut Record, known: &[KnownService]) {
    for seen in record.pods.iter_mut().filter_map(|pod| pod.observed.as_mut()) {
        let of_image = |image: &String| known.iter().find(|service| service.runs(image));
        let names: BTreeSet<_> =
            seen.images.iter().filter_map(of_image).map(|one| one.name).collect();
        let cause = format!(
            "its containers ran the images of {}, which --group-by must tell apart",
            Vec::from_iter(names.iter().copied()).join(" and ")
        );
        if names.len() > 1 && !seen.missed.contains(&cause) {
            seen.missed.push(cause);
        }
    }
}

/// Several observed containers may be one service. Names are unique in a result, so only the largest
/// of them takes the service's name.
fn rename(record: &mut Record, known: &[KnownService]) {
    let mut largest = HashMap::new();
    for (index, service) in record.services.iter().enumerate() {
        if let Some(name) = service.observed().and_then(ObservedContainer::is_the_service) {
            let candidate = (service.evidence.on_disk.map(|usage| usage.peak), index);
            let best = largest.entry(name.to_owned()).or_insert(candidate);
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
    let mut pod_names = HashMap::new();
    for pod in &mut record.pods {
        for name in &mut pod.services {
            let Some((new_name, pod_name)) = new_names.get(name) else { continue };
            name.clone_from(new_name);
            if let Some(pod_name) = pod_name {
                pod.name.clone_from(pod_name);
            }
        }
        pod_names.extend(pod.services.iter().map(|name| (name, &pod.name)));
    }
    for service in record.services.iter_mut().filter(|one| is_unnamed(one)) {
        service.pod = pod_names.get(&service.name).map(|name| (*name).clone());
    }
}

fn is_unnamed(service: &ServiceRecord) -> bool {
    service.observed().is_some_and(|seen| seen.stands_for.is_none())
}

/// Finds the service that the container `seen` is. `neighbours` names all the containers of its pod.
fn service_of<'a>(
    seen: &ObservedContainer,
    image: &str,
    neighbours: &[String],
    known: &'a [KnownService<'a>],
) -> Option<&'a KnownService<'a>> {
    let has_its_name = |service: &&KnownService| {
        seen.container.as_ref().is_some_and(|name| service.has_container_name(name))
    };
    let in_its_pod = || known.iter().filter(|service| service.is_in_pod_of(&seen.origin));
    let as_the_principal = || {
        let first = in_its_pod().find(|service| service.role.is_main())?;
        let is_another = neighbours.iter().any(|name| first.has_container_name(name));
        let names_another = first.policy.container.is_some() && seen.container.is_some();
        (seen.is_principal && !is_another && !names_another).then_some(first)
    };
    // A container's name such as `app` may be in many workloads, so its image must agree too.
    let by_name_and_image = || {
        known.iter().filter(has_its_name).find(|service| {
            service.policy.object.is_none()
                && (service.runs(image) || is_same_repository(image, service.image))
        })
    };
    let as_before = known.iter().find(|service| Some(service.name) == seen.is_the_service());
    let by_both_names = || in_its_pod().find(has_its_name);
    as_before.or_else(by_both_names).or_else(as_the_principal).or_else(by_name_and_image)
}

impl KnownService<'_> {
    fn keys(&self) -> impl Iterator<Item = &str> {
        self.places.values_key.iter().chain(&self.places.also).map(String::as_str)
    }

    fn runs(&self, image: &str) -> bool {
        is_same_image(image, self.image, self.image_id)
            || self.image_pattern.as_ref().is_some_and(|pattern| pattern.is_match(image))
    }

    fn is_in_pod_of(&self, origin: &Origin) -> bool {
        let wanted = self.policy.object.as_deref().map(ContainerRef::from_selector);
        let namespace = wanted.as_ref().and_then(|wanted| wanted.namespace.clone());
        if let Some((wanted, owner)) = wanted.zip(origin.owner()) {
            return wanted.selects(&owner) || self.places.also.contains(&origin.group);
        }
        // The agent-env chart makes a new owner for each run, whose name ends in the key.
        let is_sandbox_of = |key: &str| {
            let before_key = origin.group.strip_suffix(key);
            before_key.is_some_and(|start| start.starts_with("agent-env-") && start.ends_with('-'))
        };
        may_be_the_same(&namespace, &origin.namespace)
            && self.keys().chain([self.pod]).any(|name| name == origin.group || is_sandbox_of(name))
    }

    fn has_container_name(&self, container: &str) -> bool {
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
    let mut named: HashMap<_, _> = services
        .iter_mut()
        .filter(|service| service.observed().and_then(|seen| seen.is_the_service()).is_some())
        .map(|service| (service.name.clone(), service))
        .collect();
    let mut dropped = HashSet::new();
    for pod in pods {
        if !pod.services.iter().filter_map(|name| named.get(name)).any(|one| one.role.is_main()) {
            continue;
        }
        let count = pod.services.len();
        dropped.extend(pod.services.extract_if(.., |name| !named.contains_key(name)));
        if let [only] = &pod.services[..]
            && count > 1
            && let Some(service) = named.get_mut(only)
            && let Some(observed) = service.evidence.observed_mut()
        {
            observed.is_whole_pod = true;
            service.evidence.on_disk = pod.on_disk;
        }
    }
    services.retain(|service| !dropped.contains(&service.name));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_with_variables_matches_only_where_its_fixed_parts_name_it() {
        let matches = |template, image| pattern_of(template).is_some_and(|one| one.is_match(image));
        let agent = "lean:LeanOpenProblems_agent_{{version}}_fc_{{pin}}";
        assert!(matches(agent, "ecr.example/x:LeanOpenProblems_agent_1.2_fc_67338a"));
        assert!(!matches(agent, "lean:LeanOpenProblems_comparator_1.2_fc_67338a"));
        assert!(matches("web:{{version}}", "example.org/web:3"));
        assert!(!matches("web:{{version}}", "db:3"));
        assert!(!matches("{{name}}:v{{version}}", "db:v3"));
    }
}
