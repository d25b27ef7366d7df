//! What the requests mean for a node, and for a Kueue queue.

use indexmap::IndexMap;
use serde::Serialize;
use units::{Bytes, Overflow};

use super::images::{Images, images_on_node};
use super::pod_demand::{PodDemand, ShippedRequests};
use super::{Largest, Need};
use crate::diagnostic::{Code, Diagnostic};
use crate::record::{Node, Record};

#[derive(Debug, Serialize)]
pub struct Capacity {
    /// The node that the capacity is worked out for. Its `images` is the size that is assumed for
    /// them, whether the workload stated it or it was measured.
    pub node: Node,
    pub measured_images_bytes: Bytes,
    /// The room that one pull in flight takes, which `volume_bytes` allows for.
    pub pull_bytes: Bytes,
    /// Whether the fit rests on an image of which only the engine's size is known.
    pub is_fit_unsure: bool,
    /// There is one entry for each pod that has a request and a memory limit.
    #[serde(rename = "services")]
    pub pods: Vec<PodCapacity>,
    /// The storage that the pods of `node.samples` samples request together, where a sample is one
    /// run of all the workload's pods. It is unknown if a service has no request.
    pub quota_bytes: Option<Bytes>,
}

/// How many copies of one pod fit on a node that runs nothing else, and what they take of its disk.
#[derive(Debug, PartialEq, Serialize)]
pub struct PodCapacity {
    #[serde(rename = "service")]
    pub name: String,
    /// The storage request that one pod will be deployed with.
    pub request_bytes: Bytes,
    /// How many pods the node's memory holds, up to `max_pods`.
    pub pods_by_memory: u64,
    pub reserved_bytes: Bytes,
    pub schedules: bool,
    pub pods_that_schedule: u64,
    /// How many pods can use their whole request, beside the images, before disk pressure starts.
    /// It is unknown if the images' size is.
    pub pods_at_full_use: Option<u64>,
    /// The most inodes that one pod takes.
    pub inodes: u64,
    /// Whether inodes run out before bytes do.
    pub is_short_of_inodes: bool,
    /// The disk on which all the pods would both schedule and fit, if the images' size is known.
    pub volume_bytes: Option<Bytes>,
}

/// What the images of a new pin mean for a node that holds an earlier one.
#[derive(Debug, Serialize)]
pub struct NewPin {
    pub adds_bytes: Bytes,
    /// How many pins fit if each adds as much. It is `None` if they add nothing.
    pub pins_that_fit: Option<u64>,
    /// What a node full of the most demanding pod requests, which the pins must leave room for.
    pub beside_bytes: Bytes,
    pub is_unsure: bool,
}

impl Capacity {
    /// Works out how many pods fit on the node, or returns `None` if no result names a node. Of
    /// several nodes, the one with the least disk counts.
    pub fn of(
        records: &[Record],
        needs: &[Need],
        shipped: &ShippedRequests,
    ) -> Result<Option<Self>, Overflow> {
        let nodes = records.iter().filter_map(|record| record.node.as_ref());
        let Some(node) = nodes.min_by_key(|node| node.allocatable_disk) else { return Ok(None) };
        let measured = Images::of(records, node);
        let is_fit_unsure = measured.is_unsure && node.images.is_none();
        let node = Node { images: images_on_node(node, records)?, ..node.clone() };

        let mut containers_by_pod = IndexMap::<_, Vec<_>>::new();
        let mut needs = needs.to_vec();
        // A container that was only found running in a cluster counts only if the checked file
        // deploys it too.
        needs.retain(|need| !need.is_unnamed || shipped.by_service.contains_key(&need.service));
        for largest in Largest::by_service(&needs) {
            containers_by_pod.entry(largest.set_by().pod.clone()).or_default().push(largest);
        }
        let has_no_result =
            |name: &String| !records.iter().any(|record| record.has_figures_for(name));
        let mut omitted = records.iter().flat_map(|record| &record.omitted_services);
        let mut is_every_request_known = !omitted.any(has_no_result);
        let mut pods = Vec::new();
        let mut per_sample = shipped.of_other_pods;
        for (name, containers) in containers_by_pod {
            let Some(demand) = PodDemand::of(containers, shipped)? else {
                is_every_request_known = false;
                continue;
            };
            per_sample = per_sample.plus(demand.requested_per_sample)?;
            if demand.memory > Bytes::ZERO {
                pods.push(PodCapacity::on(&node, name, &demand, measured.largest_pull)?);
            }
        }
        let quota = per_sample.times(node.samples.into())?;
        Ok(Some(Self {
            node,
            measured_images_bytes: measured.total()?,
            pull_bytes: measured.largest_pull,
            is_fit_unsure,
            pods,
            quota_bytes: is_every_request_known.then_some(quota),
        }))
    }

    /// Returns the warnings about the node. `records` are the results that this capacity was worked
    /// out from.
    pub fn warnings(&self, records: &[Record]) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for pod in self.pods.iter().filter(|pod| pod.is_short_of_inodes) {
            let message = format!(
                "a pod takes {} inodes, so only {} fit among the node's {}, and no request reserves any",
                pod.inodes,
                pods_by_inodes(&self.node, pod.inodes),
                self.node.inode_count()
            );
            warnings.push(Diagnostic::new(Code::Inodes, message).about(&pod.name));
        }
        let nodes: Vec<_> = records.iter().filter_map(|record| record.node.as_ref()).collect();
        let measured = self.measured_images_bytes;
        if let Some(assumed) = self.node.images
            && nodes.iter().any(|node| node.images == Some(assumed))
            && measured > assumed
        {
            let message = format!(
                "the measured images alone take {measured}, more than the {assumed} of node.images"
            );
            warnings.push(Diagnostic::new(Code::ImagesOutgrowNode, message));
        }
        if let Some(images) = self.node.images
            && let Ok(room) = self.node.eviction_threshold.rest_of(self.node.disk)
            && images > room
        {
            let message =
                format!("the images alone take {images}, and disk pressure starts at {room}");
            let help = "Give the node a larger disk, or fewer pins.";
            warnings.push(Diagnostic::new(Code::ImagesOutgrowNode, message).with_help(help));
        }
        if nodes.iter().any(|node| *node != nodes[0]) {
            let message =
                "the results name different nodes, and capacity is for the one with the least disk";
            warnings.push(Diagnostic::new(Code::NodesDiffer, message));
        }
        warnings
    }

    /// Compares the images of `records` with those of `baseline`. Returns `None` if some have no size.
    pub fn new_pin(
        &self,
        records: &[Record],
        baseline: &[Record],
    ) -> Result<Option<NewPin>, Overflow> {
        let node = &self.node;
        let both = Images::of(records.iter().chain(baseline), node);
        let before = Images::of(baseline, node).whole_total()?;
        let Some((together, before)) = both.whole_total()?.zip(before) else { return Ok(None) };
        let adds_bytes = together.above(before);
        let beside_bytes = self.pods.iter().map(|pod| pod.reserved_bytes).max().unwrap_or_default();
        let room =
            node.eviction_threshold.rest_of(node.disk)?.above(beside_bytes).above(self.pull_bytes);
        let further_pins = room.above(self.measured_images_bytes).0.checked_div(adds_bytes.0);
        let does_one_fit = self.measured_images_bytes <= room;
        Ok(Some(NewPin {
            adds_bytes,
            pins_that_fit: further_pins.map(|further| further + u64::from(does_one_fit)),
            beside_bytes,
            is_unsure: both.is_unsure,
        }))
    }
}

impl PodCapacity {
    fn on(node: &Node, name: String, demand: &PodDemand, pull: Bytes) -> Result<Self, Overflow> {
        let pods_by_memory =
            (node.allocatable_memory.0 / demand.memory.0).min(node.max_pods.into());
        let pods_in = |space: Bytes| (space.0 / demand.request.0).min(pods_by_memory);
        let reserved_bytes = demand.request.times(pods_by_memory)?;
        let images = node.images.unwrap_or_default();
        let before_pressure = node.eviction_threshold.rest_of(node.disk)?;
        // The scheduler ignores images, and eviction ignores the disk that is not allocatable. So
        // the requests need room beside the larger of the two, and not beside both.
        let held_back = before_pressure.above(node.allocatable_disk);
        let needed = reserved_bytes.plus(images.plus(pull)?.max(held_back))?;
        let pods_that_schedule = pods_in(node.allocatable_disk);
        let by_bytes = pods_in(before_pressure.above(images)).min(pods_that_schedule);

        let by_inodes = pods_by_inodes(node, demand.inodes);
        // A larger disk is taken to have inodes in the same proportion.
        let disk_per_inode = Bytes(node.disk.0.div_ceil(node.usable_inodes().max(1)));
        let for_inodes = disk_per_inode.times(demand.inodes)?.times(pods_by_memory)?;
        let volume = node.eviction_threshold.whole_that_leaves(needed)?.max(for_inodes);
        let are_images_known = node.images.is_some();
        Ok(Self {
            name,
            request_bytes: demand.request,
            pods_by_memory,
            reserved_bytes,
            schedules: reserved_bytes <= node.allocatable_disk,
            pods_that_schedule,
            pods_at_full_use: are_images_known.then_some(by_bytes.min(by_inodes)),
            inodes: demand.inodes,
            is_short_of_inodes: by_inodes < by_bytes,
            volume_bytes: are_images_known.then_some(volume.round_up_to(Bytes::GIB)?),
        })
    }
}

/// Returns how many pods fit on `node` if each takes `inodes_per_pod` inodes.
fn pods_by_inodes(node: &Node, inodes_per_pod: u64) -> u64 {
    node.usable_inodes().checked_div(inodes_per_pod).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::super::samples::{record, service, size};
    use super::*;
    use crate::record::Role;

    fn capacity_of(record: Record) -> Capacity {
        super::super::samples::capacity_of(&[record]).unwrap().unwrap()
    }

    #[test]
    fn seven_pods_at_20gi_schedule_but_only_four_can_use_it_all() {
        let capacity = capacity_of(record(vec![service("agent", "10Gi", vec![])]));
        let expected = PodCapacity {
            name: "agent".into(),
            request_bytes: size("20Gi"),
            pods_by_memory: 7,
            reserved_bytes: size("140Gi"),
            schedules: true,
            pods_that_schedule: 7,
            pods_at_full_use: Some(4),
            inodes: 0,
            is_short_of_inodes: false,
            volume_bytes: Some(size("260Gi")),
        };
        assert_eq!(capacity.pods, [expected]);
    }

    #[test]
    fn seven_pods_at_30gi_do_not_schedule() {
        let capacity = capacity_of(record(vec![service("agent", "15Gi", vec![])]));
        let agent = &capacity.pods[0];
        assert_eq!((agent.schedules, agent.pods_that_schedule), (false, 6));
    }

    #[test]
    fn whole_pods_are_counted_up_to_max_pods_and_the_inodes() {
        let container = |name, role, memory| {
            let mut service = service(name, "1Mi", vec![]);
            service.pod = Some("web".into());
            service.role = role;
            service.policy.memory = Some(size(memory));
            super::super::samples::measured(&mut service).peak_inodes = Some(100_000);
            service
        };
        let capacity = |memory| {
            let roles = [("a", Role::Main), ("b", Role::Sidecar), ("c", Role::Init)];
            let record = record(roles.map(|(name, role)| container(name, role, memory)).into());
            let mut capacity = capacity_of(record);
            assert_eq!((capacity.pods.len(), capacity.quota_bytes), (1, Some(size("2Gi"))));
            capacity.pods.remove(0)
        };
        assert_eq!(capacity("10Gi").pods_by_memory, 11);
        assert_eq!(capacity("256Mi").pods_by_memory, 110);

        let mut small = record(vec![container("a", Role::Main, "1Gi")]);
        small.node.as_mut().unwrap().inodes = Some(1_310_720);
        let pod = capacity_of(small).pods.remove(0);
        assert_eq!((pod.pods_at_full_use, pod.is_short_of_inodes), (Some(12), true));
    }

    #[test]
    fn the_quota_counts_every_pod_of_every_sample() {
        let mut record =
            record(vec![service("agent", "10Gi", vec![]), service("comparator", "4Gi", vec![])]);
        record.services[0].policy.pods_per_sample = 3;
        record.node.as_mut().unwrap().samples = 10;
        let quota = |record: &Record| capacity_of(record.clone()).quota_bytes;
        assert_eq!(quota(&record), Some(size("680Gi")));
        record.omitted_services.push("unmeasured".into());
        assert_eq!(quota(&record), None);
    }
}
