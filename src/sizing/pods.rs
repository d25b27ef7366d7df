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

use super::at_once::most_at_once;
use crate::record::{PodRecord, Record, ServiceRecord};
use crate::units::{Bytes, Overflow};

/// Works out each pod's worst case, and raises its first main container's request if the pod's
/// request would not cover that with the margin. Each service must have its own worst case and
/// request by now.
pub fn cover_worst_cases(record: &mut Record) -> Result<(), Overflow> {
    let mut pods = std::mem::take(&mut record.pods);
    for service in &mut record.services {
        service.top_up = Bytes::ZERO;
        if !pods.iter().any(|pod| pod.services.contains(&service.name)) {
            pods.push(PodRecord::of_one(service));
        }
    }
    for pod in &mut pods {
        pod.worst_case_bytes = worst_case(record, pod)?;
        let Some(worst_case) = pod.worst_case_bytes else { continue };
        let Some(request) = request(record, pod) else { continue };
        let needed = record.policy.request(worst_case, None)?;
        let lasting = record.services_of(pod).filter(|service| service.role.is_long_running());
        let requested = Bytes::total(lasting.filter_map(|service| service.request_bytes))?;
        let shortfall = needed.above(requested);
        let is_main_of_pod = |service: &&mut ServiceRecord| {
            service.role.is_main() && pod.services.contains(&service.name)
        };
        if request < needed
            && let Some(first) = record.services.iter_mut().find(is_main_of_pod)
        {
            first.top_up = shortfall;
            first.request_bytes = first.request_bytes.map(|own| own.plus(shortfall)).transpose()?;
        }
    }
    record.pods = pods;
    Ok(())
}

pub fn add_up_requests(record: &mut Record) {
    let requests: Vec<_> = record.pods.iter().map(|pod| request(record, pod)).collect();
    for (pod, request) in record.pods.iter_mut().zip(requests) {
        pod.request_bytes = request;
    }
}

/// Returns the pod's effective request, or `None` if one of its services is missing from `record`
/// or has no request.
fn request(record: &Record, pod: &PodRecord) -> Option<Bytes> {
    let mut requests = Vec::new();
    for name in &pod.services {
        let service = record.service(name)?;
        requests.push((service.role, service.request_bytes?.0));
    }
    Some(Bytes(most_at_once(requests)))
}

fn worst_case(record: &Record, pod: &PodRecord) -> Result<Option<Bytes>, Overflow> {
    if request(record, pod).is_none() {
        return Ok(None);
    }
    let sized = record.services_of(pod).filter_map(|service| {
        let peak = service.usage(service.basis)?.peak;
        Some((service.role, service.worst_case?, peak))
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
            record.pods =
                vec![PodRecord { services, ..PodRecord::of_one(&service("p", peak, vec![])) }];
            fill_requests(&mut record).unwrap();
            let requests = record.services.iter().map(|service| service.request_bytes);
            let all = requests.chain([record.pods[0].request_bytes]).flatten();
            all.map(|request| request.0 / size("1Gi").0).collect::<Vec<_>>()
        };
        assert_eq!(requests_at("3Gi"), [2, 6, 2, 8]);
        assert_eq!(requests_at("9Gi"), [2, 18, 2, 20]);
    }
}
