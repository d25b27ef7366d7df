//! What the requests mean for a node, and for a Kueue queue.

use indexmap::IndexMap;
use serde::Serialize;

use super::images::images_on_disk;
use super::{Largest, largest_requests};
use crate::record::{Node, Record, Role, ServiceRecord};
use crate::units::{Bytes, Overflow};

/// The kubelet evicts when fewer than one inode in this many is free.
const INODES_PER_SPARE: u64 = 20;

#[derive(Debug, Serialize)]
pub struct Capacity {
    pub node: Node,
    pub measured_images_bytes: Bytes,
    /// For each pod that has a request and a memory limit.
    pub services: Vec<PodCapacity>,
    /// What `node.samples` samples request together. Absent if a service has no request.
    pub quota_bytes: Option<Bytes>,
}

/// A node that runs nothing but this pod.
#[derive(Debug, PartialEq, Serialize)]
pub struct PodCapacity {
    /// The pod's name.
    pub service: String,
    /// As many as the memory holds, up to `max_pods`.
    pub pods_by_memory: u64,
    pub reserved_bytes: Bytes,
    pub schedules: bool,
    pub pods_that_schedule: u64,
    /// How many can use their whole request, beside the images, before disk pressure starts.
    pub pods_at_full_use: u64,
    /// Of one pod, at its most.
    pub inodes: u64,
    /// Inodes run out before bytes do.
    pub is_short_of_inodes: bool,
    /// The disk on which all would both schedule and fit.
    pub volume_bytes: Bytes,
}

/// What one pod takes.
struct Demand {
    request: Bytes,
    memory: Bytes,
    inodes: u64,
    per_sample: u32,
}

impl Capacity {
    /// On the first node that any result names.
    pub fn of(records: &[Record]) -> Result<Option<Self>, Overflow> {
        let Some(node) = records.iter().find_map(|record| record.node) else { return Ok(None) };
        let mut pods = IndexMap::<_, Vec<_>>::new();
        for largest in largest_requests(records) {
            pods.entry(largest.set_by.service.pod_name()).or_default().push(largest);
        }
        let (mut services, mut per_sample) = (Vec::new(), Some(Bytes::ZERO));
        for (name, containers) in pods {
            let Some(demand) = Demand::of(containers) else {
                per_sample = None;
                continue;
            };
            let of_pod = demand.request.times(demand.per_sample.into())?;
            per_sample = per_sample.map(|sum| sum.plus(of_pod)).transpose()?;
            if demand.memory > Bytes::ZERO {
                services.push(PodCapacity::on(&node, name, &demand)?);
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

impl Demand {
    /// `None` if a container has no request.
    fn of(mut containers: Vec<Largest>) -> Option<Self> {
        containers.sort_by_key(|largest| largest.set_by.service.role.is_main());
        containers.iter().try_for_each(|largest| largest.request.map(drop))?;
        let at_once = |of: &dyn Fn(&ServiceRecord) -> Option<u64>| {
            Role::at_once(containers.iter().map(|largest| {
                let most = largest.sources.iter().filter_map(|source| of(source.service)).max();
                (largest.set_by.service.role, most.unwrap_or(0))
            }))
        };
        let sources = containers.iter().flat_map(|largest| &largest.sources);
        Some(Self {
            request: Bytes(at_once(&|service| Some(service.request_bytes?.0))),
            memory: Bytes(at_once(&|service| Some(service.policy.memory?.0))),
            inodes: at_once(&most_inodes),
            per_sample: sources.map(|source| source.service.policy.pods_per_sample).max()?,
        })
    }
}

fn most_inodes(service: &ServiceRecord) -> Option<u64> {
    let tails = service.tails.iter().filter(|tail| service.adds(tail));
    tails.flat_map(|tail| &tail.breakdown).map(|found| found.inodes).max().max(service.peak_inodes)
}

impl PodCapacity {
    fn on(node: &Node, name: &str, demand: &Demand) -> Result<Self, Overflow> {
        let pods_by_memory =
            (node.allocatable_memory.0 / demand.memory.0).min(node.max_pods.into());
        let pods_in = |space: Bytes| (space.0 / demand.request.0).min(pods_by_memory);
        let reserved_bytes = demand.request.times(pods_by_memory)?;
        let before_pressure = node.eviction_threshold.rest_of(node.disk)?;
        // The scheduler ignores images, and eviction ignores what the system holds back.
        let held_back = before_pressure.above(node.allocatable_disk);
        let needed = reserved_bytes.plus(node.images.max(held_back))?;
        let pods_that_schedule = pods_in(node.allocatable_disk);
        let by_bytes = pods_in(before_pressure.above(node.images)).min(pods_that_schedule);

        let usable_inodes = node.inode_count() - node.inode_count() / INODES_PER_SPARE;
        let by_inodes = usable_inodes.checked_div(demand.inodes).unwrap_or(u64::MAX);
        // A larger disk is taken to have inodes in the same proportion.
        let disk_per_inode = Bytes(node.disk.0.div_ceil(usable_inodes.max(1)));
        let for_inodes = disk_per_inode.times(demand.inodes)?.times(pods_by_memory)?;
        let volume = node.eviction_threshold.whole_that_leaves(needed)?.max(for_inodes);
        Ok(Self {
            service: name.to_owned(),
            pods_by_memory,
            reserved_bytes,
            schedules: reserved_bytes <= node.allocatable_disk,
            pods_that_schedule,
            pods_at_full_use: by_bytes.min(by_inodes),
            inodes: demand.inodes,
            is_short_of_inodes: by_inodes < by_bytes,
            volume_bytes: volume.round_up_to(Bytes::GIB)?,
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
        let expected = PodCapacity {
            service: "agent".into(),
            pods_by_memory: 7,
            reserved_bytes: size("140Gi"),
            schedules: true,
            pods_that_schedule: 7,
            pods_at_full_use: 4,
            inodes: 0,
            is_short_of_inodes: false,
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
    fn whole_pods_are_counted_up_to_max_pods_and_the_inodes() {
        let container = |name, role, memory| {
            let mut service = service(name, "1Mi", vec![]);
            (service.pod, service.role) = (Some("web".into()), role);
            (service.policy.memory, service.peak_inodes) = (Some(size(memory)), Some(100_000));
            service
        };
        let capacity = |memory| {
            let roles = [("a", Role::Main), ("b", Role::Sidecar), ("c", Role::Init)];
            let record = record(roles.map(|(name, role)| container(name, role, memory)).into());
            let mut capacity = Capacity::of(&[record]).unwrap().unwrap();
            assert_eq!((capacity.services.len(), capacity.quota_bytes), (1, Some(size("2Gi"))));
            capacity.services.remove(0)
        };
        assert_eq!(capacity("10Gi").pods_by_memory, 11);
        assert_eq!(capacity("256Mi").pods_by_memory, 110);

        let mut small = record(vec![container("a", Role::Main, "1Gi")]);
        small.node.as_mut().unwrap().inodes = Some(1_310_720);
        let pod = Capacity::of(&[small]).unwrap().unwrap().services.remove(0);
        assert_eq!((pod.pods_at_full_use, pod.is_short_of_inodes), (12, true));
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
