//! The sizing rule for a whole pod:
//!
//! ```text
//! worst case = the pod's own peak + the tails of all its services
//! request    = the sum of its lasting containers' requests, or an init container's if that is more
//! ```
//!
//! A tail is rare work on top of the ordinary peak, and the lasting containers are all but the init
//! containers. An init container may fill a shared emptyDir further than any lasting one sees it,
//! so their requests can fall short of the margin on that worst case. The first main container gets
//! the rest.

use std::collections::HashMap;

use units::{Bytes, Overflow};

use crate::pod::most_at_once;
use crate::record::{PodRecord, Record, ServiceRecord};

/// Works out each pod's worst case, and raises its first main container's request if the pod's
/// request would not cover that with the margin. Each service must have its own worst case and
/// request by now.
pub fn cover_worst_cases(record: &mut Record) -> Result<(), Overflow> {
    record.services.iter_mut().for_each(|service| service.request.top_up = Bytes::ZERO);
    let policy = record.policy;
    for (pod, services) in whole_pods(record) {
        pod.worst_case_bytes = None;
        let Some(mut services) = services else { continue };
        let Some(request) = request(&services) else { continue };
        pod.worst_case_bytes = worst_case(pod, &services)?;
        let Some(worst_case) = pod.worst_case_bytes else { continue };
        let needed = policy.request(worst_case, None)?;
        let lasting = services.iter().filter(|service| service.role.is_long_running());
        let requested = Bytes::total(lasting.filter_map(|service| service.request.bytes))?;
        if request < needed
            && let Some(first) = services.iter_mut().find(|service| service.role.is_main())
        {
            first.request.top_up = needed.above(requested);
            first.request.bytes =
                first.request.bytes.map(|own| own.plus(first.request.top_up)).transpose()?;
        }
    }
    Ok(())
}

pub fn add_up_requests(record: &mut Record) {
    for (pod, services) in whole_pods(record) {
        pod.request_bytes = services.and_then(|services| request(&services));
    }
}

/// Gives each pod with its services, or with `None` if the result lacks one of them.
fn whole_pods(
    record: &mut Record,
) -> impl Iterator<Item = (&mut PodRecord, Option<Vec<&mut ServiceRecord>>)> {
    let mut by_name: HashMap<_, _> =
        record.services.iter_mut().map(|service| (service.name.clone(), service)).collect();
    record.pods.iter_mut().map(move |pod| {
        let services = pod.services.iter().map(|name| by_name.remove(name)).collect();
        (pod, services)
    })
}

fn request(services: &[&mut ServiceRecord]) -> Option<Bytes> {
    let requests = services.iter().map(|service| Some((service.role, service.request.bytes?.0)));
    Some(Bytes(most_at_once(requests.collect::<Option<Vec<_>>>()?)))
}

fn worst_case(pod: &PodRecord, services: &[&mut ServiceRecord]) -> Result<Option<Bytes>, Overflow> {
    let sized = services.iter().filter_map(|service| {
        let peak = service.evidence.usage(service.evidence.basis)?.peak;
        Some((service.role, service.request.worst_case?, peak))
    });
    if sized.clone().next().is_none() {
        return Ok(None);
    }
    // If the whole pod's peak was not measured, its containers are taken to peak together.
    let peaks = sized.clone().map(|(role, _, peak)| (role, peak.0));
    let peak = pod.on_disk.map_or(Bytes(most_at_once(peaks)), |usage| usage.peak);
    let tails = sized.map(|(role, worst_case, peak)| (role, worst_case.above(peak).0));
    peak.plus(Bytes(most_at_once(tails))).map(Some)
}

#[cfg(test)]
mod tests {
    use super::super::fill_requests;
    use super::super::samples::{declared, record, service, size};
    use super::*;
    use crate::record::Role;

    #[test]
    fn a_pods_request_covers_its_worst_case_with_the_margin() {
        let init = ServiceRecord { role: Role::Init, ..service("seed", "1Gi", vec![]) };
        let mains = [service("web", "2Gi", vec![declared("1Gi")]), service("log", "1Gi", vec![])];
        let mut record = record([init].into_iter().chain(mains).collect());
        let mut requests_at = |peak| {
            let services = ["seed", "web", "log"].map(String::from).into();
            record.pods = vec![PodRecord { services, ..service("p", peak, vec![]).as_a_pod() }];
            fill_requests(&mut record).unwrap();
            let requests = record.services.iter().map(|service| service.request.bytes);
            let all = requests.chain([record.pods[0].request_bytes]).flatten();
            all.map(|request| request.0 / size("1Gi").0).collect::<Vec<_>>()
        };
        assert_eq!(requests_at("3Gi"), [2, 6, 2, 8]);
        assert_eq!(requests_at("9Gi"), [2, 18, 2, 20]);
    }
}
