//! What the requests mean for a node, and for a Kueue queue.

use serde::Serialize;

use super::images::images_on_disk;
use super::largest_requests;
use crate::record::{Node, Record};
use crate::units::{Bytes, Overflow};

#[derive(Debug, Serialize)]
pub struct Capacity {
    pub node: Node,
    pub measured_images_bytes: Bytes,
    /// For each service that has a request and a memory limit.
    pub services: Vec<ServiceCapacity>,
    /// What `node.samples` samples request together. Absent if a service has no request.
    pub quota_bytes: Option<Bytes>,
}

/// A node that runs nothing but this service.
#[derive(Debug, PartialEq, Serialize)]
pub struct ServiceCapacity {
    pub service: String,
    pub pods_by_memory: u64,
    pub reserved_bytes: Bytes,
    pub schedules: bool,
    pub pods_that_schedule: u64,
    /// How many can use their whole request, beside the images, before disk pressure starts.
    pub pods_at_full_use: u64,
    /// The disk on which all would both schedule and fit.
    pub volume_bytes: Bytes,
}

impl Capacity {
    /// On the first node that any result names.
    pub fn of(records: &[Record]) -> Result<Option<Self>, Overflow> {
        let Some(node) = records.iter().find_map(|record| record.node) else { return Ok(None) };
        let mut services = Vec::new();
        let mut per_sample = Some(Bytes::ZERO);
        for largest in largest_requests(records) {
            let service = largest.set_by.service;
            let Some(request) = largest.request else {
                per_sample = None;
                continue;
            };
            let pods = largest.sources.iter().map(|s| s.service.policy.pods_per_sample).max();
            let of_service = request.times(pods.unwrap_or(1).into())?;
            per_sample = per_sample.map(|sum| sum.plus(of_service)).transpose()?;
            if let Some(memory) = service.policy.memory {
                services.push(ServiceCapacity::on(&node, &service.name, memory, request)?);
            }
        }
        let is_missing = |name: &String| records.iter().all(|r| r.service(name).is_none());
        let is_whole = !records.iter().flat_map(|record| &record.omitted_services).any(is_missing);
        let quota = per_sample.filter(|_| is_whole).map(|sum| sum.times(node.samples.into()));
        Ok(Some(Self {
            node,
            measured_images_bytes: images_on_disk(records)?,
            services,
            quota_bytes: quota.transpose()?,
        }))
    }
}

impl ServiceCapacity {
    fn on(node: &Node, service: &str, memory: Bytes, request: Bytes) -> Result<Self, Overflow> {
        let pods_by_memory = node.allocatable_memory.0 / memory.0;
        let pods_in = |space: Bytes| (space.0 / request.0).min(pods_by_memory);
        let reserved_bytes = request.times(pods_by_memory)?;
        let before_pressure = node.eviction_threshold.rest_of(node.disk)?;
        // The scheduler ignores images, and eviction ignores what the system holds back.
        let held_back = before_pressure.above(node.allocatable_disk);
        let needed = reserved_bytes.plus(node.images.max(held_back))?;
        let pods_that_schedule = pods_in(node.allocatable_disk);
        Ok(Self {
            service: service.to_owned(),
            pods_by_memory,
            reserved_bytes,
            schedules: reserved_bytes <= node.allocatable_disk,
            pods_that_schedule,
            pods_at_full_use: pods_in(before_pressure.above(node.images)).min(pods_that_schedule),
            volume_bytes: node
                .eviction_threshold
                .whole_that_leaves(needed)?
                .round_up_to(Bytes::GIB)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::samples::{record, service, size};
    use super::*;

    #[test]
    fn seven_pods_at_20gi_schedule_but_only_four_can_use_it_all() {
        let capacity = Capacity::of(&[record(vec![service("agent", "10Gi", vec![])])]);
        let expected = ServiceCapacity {
            service: "agent".into(),
            pods_by_memory: 7,
            reserved_bytes: size("140Gi"),
            schedules: true,
            pods_that_schedule: 7,
            pods_at_full_use: 4,
            volume_bytes: size("260Gi"),
        };
        assert_eq!(capacity.unwrap().unwrap().services, [expected]);
    }

    #[test]
    fn seven_pods_at_30gi_do_not_schedule() {
        let capacity = Capacity::of(&[record(vec![service("agent", "15Gi", vec![])])]);
        let agent = &capacity.unwrap().unwrap().services[0];
        assert_eq!((agent.schedules, agent.pods_that_schedule), (false, 6));
    }

    #[test]
    fn the_quota_counts_every_pod_of_every_sample() {
        let mut record =
            record(vec![service("agent", "10Gi", vec![]), service("comparator", "4Gi", vec![])]);
        record.services[0].policy.pods_per_sample = 3;
        record.node.as_mut().unwrap().samples = 10;
        let quota = |record: &Record| {
            Capacity::of(std::slice::from_ref(record)).unwrap().unwrap().quota_bytes
        };
        assert_eq!(quota(&record), Some(size("680Gi")));
        record.omitted_services.push("unmeasured".into());
        assert_eq!(quota(&record), None);
    }
}
