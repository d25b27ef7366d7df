//! Turns what was seen of running pods into a result.

use std::collections::HashMap;

use jiff::Timestamp;

use super::grouping::Group;
use super::tally::{ContainerPeak, MAX_PAST_WORKLOADS, Tally, WorkloadTally};
use crate::record::{
    EngineRecord, FORMAT, ObservationRecord, ObservedContainer, ObservedPods, PodRecord, Point,
    Policy, Record, ServicePolicy, ServiceRecord, Usage,
};
use crate::sizing::most_at_once;
use crate::units::{Bytes, Growth, Span};

/// The most by which a pod's total may exceed its containers' sum without the rest being charged to
/// one of them. The kubelet adds a block for /etc/hosts to every pod's total.
const NEGLIGIBLE: Bytes = Bytes(64 << 10);
const MAX_NAMES_SHOWN: usize = 10;

/// All that one source, the kubelets or Prometheus, has told of the selected pods.
pub struct Observation {
    pub tally: Tally,
    pub about: ObservationRecord,
    /// Whether the source tells init containers from those that keep running.
    pub knows_roles: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("no pod has a figure from {}{}", .0.source, as_lines(&.0.gaps))]
pub struct NothingSeen(ObservationRecord);

fn as_lines(gaps: &[String]) -> String {
    gaps.iter().flat_map(|gap| ["\n  ", gap]).collect()
}

/// Joins the first few of `names`, and counts the rest.
pub fn first_few(mut names: Vec<String>) -> String {
    if names.len() > MAX_NAMES_SHOWN {
        let rest = names.split_off(MAX_NAMES_SHOWN).len();
        names.push(format!("and {rest} more"));
    }
    names.join(", ")
}

impl Observation {
    /// Makes a result whose requests are yet to be worked out.
    pub fn into_record(mut self, name: String, policy: Policy) -> Result<Record, NothingSeen> {
        self.note_what_is_left_out();
        let titles = titles(&self.tally);
        let mut pods = Vec::new();
        let mut services = Vec::new();
        for ((group, workload), title) in self.tally.workloads.into_iter().zip(titles) {
            let Some(mut pod) = pod_record(title, &workload) else { continue };
            let own = services_of(&group, workload, &pod, self.knows_roles);
            pod.services = own.iter().map(|service| service.name.clone()).collect();
            services.extend(own);
            pods.push(pod);
        }
        if pods.is_empty() {
            return Err(NothingSeen(self.about));
        }
        Ok(Record {
            format: FORMAT,
            workload: name,
            workload_hash: String::new(),
            workload_file: None,
            background: None,
            pin: None,
            variables: Default::default(),
            given_variables: Some(Default::default()),
            complete: false,
            measured_at: to_the_second(Timestamp::now()),
            layersize_version: env!("CARGO_PKG_VERSION").to_owned(),
            engine: EngineRecord { name: Some("Kubernetes".into()), ..Default::default() },
            observation: Some(self.about),
            policy,
            node: None,
            omitted_services: Vec::new(),
            services,
            pods,
        })
    }

    fn note_what_is_left_out(&mut self) {
        let unread = self.tally.workloads.iter().filter(|(_, one)| one.unread_pods > 0);
        let unread: Vec<_> =
            unread.map(|(group, one)| format!("{} of {}", one.unread_pods, group.name)).collect();
        if !unread.is_empty() {
            self.about.gaps.push(format!(
                "Some pods were never read whole, so their size is unknown and they are left out: \
                 {}. A kubelet takes up to two minutes to read a new pod.",
                first_few(unread)
            ));
        }
        let (count, peak) = self.tally.dropped;
        if count > 0 {
            self.about.gaps.push(format!(
                "Only {MAX_PAST_WORKLOADS} workloads whose pods are all gone are kept. Another \
                 {count}, of up to {peak}, are left out: join them with --group-by LABEL."
            ));
        }
    }
}

/// Names each workload, with its kind and namespace only where another has the same name.
fn titles(tally: &Tally) -> Vec<String> {
    let mut counts = HashMap::<_, usize>::new();
    for group in tally.workloads.keys() {
        *counts.entry(&group.name).or_default() += 1;
    }
    let title = |group: &Group| match &group.namespace {
        Some(namespace) if counts[&group.name] > 1 => format!("{namespace}/{}", group.as_object()),
        _ => group.name.clone(),
    };
    tally.workloads.keys().map(title).collect()
}

fn to_the_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Makes the result's entry for all the pods of one workload. Returns `None` if the size of none of
/// them is known.
fn pod_record(name: String, workload: &WorkloadTally) -> Option<PodRecord> {
    let (from, to) = workload.read_between?;
    let peak = workload.peaks.largest()?;
    let point = |(at, size): &(Timestamp, Bytes)| {
        Point(Span(u64::try_from(at.duration_since(from).as_millis()).unwrap_or(0)), *size)
    };
    let series: Vec<_> = workload.curve.values().map(point).collect();
    let highest = series.iter().rev().max_by_key(|point| point.1);
    let peak_at_ms = highest.map(|point| point.0).unwrap_or_default();
    Some(PodRecord {
        name,
        // Many pods have no one final size, so the peak stands in for it.
        on_disk: Some(Usage { peak, peak_at_ms, r#final: peak, growth: Growth(0) }),
        series,
        observed: Some(ObservedPods {
            pods: workload.peaks.count(),
            from: to_the_second(from),
            to: to_the_second(to),
            median_bytes: workload.peaks.percentile(50)?,
            p99_bytes: workload.peaks.percentile(99)?,
            ended_pods: workload.ended_pods,
            evicted_pods: workload.evicted_pods,
            requested_bytes: workload.request,
        }),
        ..Default::default()
    })
}

fn services_of(
    group: &Group,
    workload: WorkloadTally,
    pod: &PodRecord,
    knows_roles: bool,
) -> Vec<ServiceRecord> {
    let Some(of_pod) = pod.on_disk else { return Vec::new() };
    let mut containers: Vec<_> =
        workload.containers.into_iter().map(|(name, one)| (Some(name), one)).collect();
    containers.sort_by_key(|(_, container)| container.position);
    if containers.is_empty() {
        containers.push((None, ContainerPeak { peak: of_pod.peak, ..Default::default() }));
    }
    let mains = || containers.iter().enumerate().filter(|(_, (_, one))| one.role.is_main());
    let namesake = mains().find(|(_, (name, _))| name.as_ref() == Some(&group.name));
    let principal = namesake.or(mains().next()).map(|(index, _)| index);

    // The containers' requests must cover at least the pod's peak. If any container may be an init
    // container, their peaks cannot be added up, and only giving the pod's whole peak to one of
    // them is sure to cover it.
    let explained = most_at_once(containers.iter().map(|(_, one)| (one.role, one.peak.0)));
    let rest = of_pod.peak.above(Bytes(explained));
    if let Some(index) = principal {
        let principal = &mut containers[index].1;
        if !knows_roles {
            principal.peak = principal.peak.max(of_pod.peak);
        } else if rest > NEGLIGIBLE {
            principal.peak = Bytes::saturating_total([principal.peak, rest]);
        }
    }
    let is_alone = containers.len() == 1;
    let pod_count = workload.peaks.count();
    let is_by_label = group.namespace.is_none();
    let services = containers.into_iter().enumerate().map(|(index, (container, figures))| {
        let is_principal = principal == Some(index);
        let name = match &container {
            Some(own) if !is_alone && *own != group.name => format!("{}/{own}", pod.name),
            _ => pod.name.clone(),
        };
        ServiceRecord {
            name,
            pod: Some(pod.name.clone()),
            role: figures.role,
            action: format!("observed in {pod_count} pod{}", if pod_count == 1 { "" } else { "s" }),
            image: figures.image,
            policy: ServicePolicy {
                pods_per_sample: 1,
                constant_unit: Bytes::GIB,
                // The agent-env Helm chart labels each pod with its key in the values file, so the
                // value of the label that the pods were grouped by is taken as that key.
                values_key: (is_by_label && is_principal).then(|| group.name.clone()),
                object: workload.object.clone(),
                container: container.clone(),
                ..Default::default()
            },
            on_disk: Some(Usage { peak: figures.peak, r#final: figures.peak, ..of_pod }),
            empty_dirs: figures.empty_dirs,
            observed: Some(ObservedContainer {
                group: group.name.clone(),
                object: workload.object.clone(),
                is_whole_pod: is_principal && (container.is_none() || !knows_roles),
                container,
                is_principal,
                stands_for: None,
            }),
            ..Default::default()
        }
    });
    services.collect()
}
