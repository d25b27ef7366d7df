//! Turns what was seen of running pods into a result.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use model::identity::ContainerRef;
use model::pod::most_at_once;
use model::record::{
    Evidence, Limited, Method, ObservationRecord, ObservedContainer, ObservedPods, Origin,
    PodRecord, Point, Policy, Record, Request, Run, ServiceRecord, StorageLimit, UnreadWorkload,
    Usage, time_between,
};
use units::{Bytes, Growth};

use super::distribution::Distribution;
use super::pod_peaks::{ContainerPeak, PodSettings};
use super::tally::{MAX_PAST_WORKLOADS, Tally, WorkloadTally};

/// The most by which a pod's total may exceed its containers' sum without the rest being charged to
/// one of them. The kubelet adds a block for /etc/hosts to every pod's total.
const NEGLIGIBLE: Bytes = Bytes(64 << 10);
const POINTS_OF_A_SPREAD: u64 = 50;
const MAX_UNREAD_SHOWN: usize = 10;

/// All that one source has told of the selected pods.
pub struct Observation {
    pub tally: Tally,
    pub about: ObservationRecord,
    /// Whether the source tells init containers from those that keep running.
    pub knows_roles: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("no {} has a figure from {}{}", .0.unit(), .0.source, why_nothing_was_seen(&.0))]
pub struct NothingSeen(Box<ObservationRecord>);

fn why_nothing_was_seen(about: &ObservationRecord) -> String {
    let unread = about.unread.iter().take(MAX_UNREAD_SHOWN);
    let unread = unread.map(|one| format!("{}: {}", one.name, one.missed.join("; and ")));
    about.gaps.iter().cloned().chain(unread).map(|line| format!("\n  {line}")).collect()
}

impl Observation {
    /// Makes a result whose requests are yet to be worked out.
    pub fn into_record(mut self) -> Result<Record, NothingSeen> {
        self.note_what_was_dropped();
        let titles = titles(&self.tally);
        let mut pods = Vec::new();
        let mut services = Vec::new();
        for ((group, mut workload), name) in self.tally.workloads.into_iter().zip(titles) {
            let origin = origin_of(&group, &workload, self.tally.custom_owners.get(&group));
            let missed = what_was_missed(&mut workload);
            let Some(mut pod) = pod_record(&name, &workload, &missed) else {
                self.about.unread.push(UnreadWorkload { name, origin, missed });
                continue;
            };
            let own = services_of(origin, workload, &pod, self.knows_roles, self.about.unit());
            pod.services = own.iter().map(|service| service.name.clone()).collect();
            services.extend(own);
            pods.push(pod);
        }
        if pods.is_empty() {
            return Err(NothingSeen(Box::new(self.about)));
        }
        let name = format!("running {}s", self.about.unit());
        let blank = Record::new(&name, Run::Observed(self.about), Policy::OF_OBSERVATIONS);
        Ok(Record { services, pods, ..blank })
    }

    /// Keeps the result from passing for a whole run, since the failure may have cut any container short.
    pub fn note_that_the_command_failed(&mut self) {
        self.tally.forget_ends();
        self.about
            .gaps
            .push("The command failed, so no container counts as having ended.".to_owned());
    }

    fn note_what_was_dropped(&mut self) {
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
    let title = |group: &ContainerRef| match counts[&group.name] {
        1 => group.name.clone(),
        _ => group.full_title(),
    };
    tally.workloads.keys().map(title).collect()
}

fn origin_of(
    group: &ContainerRef,
    workload: &WorkloadTally,
    custom_owner: Option<&ContainerRef>,
) -> Origin {
    let only = |set: &BTreeSet<String>| {
        set.first().filter(|only| set.len() == 1 && !only.is_empty()).cloned()
    };
    let is_by_label = group.namespace.is_none();
    Origin {
        group: group.name.clone(),
        object: if is_by_label { only(&workload.objects) } else { Some(group.to_string()) },
        namespace: only(&workload.namespaces),
        custom_owner: custom_owner.map(ToString::to_string),
        is_by_label,
    }
}

fn what_was_missed(workload: &mut WorkloadTally) -> Vec<String> {
    let mut missed: Vec<_> = std::mem::take(&mut workload.missed).into_values().collect();
    let read = workload.peaks.count();
    if workload.brief_pods > read {
        missed.push(format!(
            "{} of its pods ended before the kubelet had read them",
            workload.brief_pods
        ));
    } else if read == 0 && workload.evicted_pods > 0 {
        missed.push("its pods were evicted before the kubelet had read them".to_owned());
    } else if read == 0 && missed.is_empty() {
        missed
            .push("its pods are new, and a kubelet takes up to two minutes to read one".to_owned());
    }
    missed
}

fn to_the_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Makes the result's entry for all the pods of one workload. Returns `None` if the size of none of
/// them is known.
fn pod_record(name: &str, workload: &WorkloadTally, missed: &[String]) -> Option<PodRecord> {
    let (from, to) = workload.read_between?;
    let newest = workload.newest.as_ref()?;
    let peak = workload.highest;
    let series: Vec<_> =
        workload.curve().map(|(at, size)| Point(time_between(from, at), size)).collect();
    let highest = series.iter().rev().max_by_key(|point| point.1);
    let peak_at_ms = highest.map(|point| point.0).unwrap_or_default();
    let limits = newest.settings.limits.as_ref().filter(|_| newest.is_running);
    let still_stands = |passed: &&StorageLimit| {
        limits.is_none_or(|limits| {
            limits.iter().any(|one| one.on == passed.on && one.bytes <= passed.bytes)
        })
    };
    let mut unseen_containers = newest.settings.init_containers.clone();
    unseen_containers.retain(|name| !workload.containers.contains_key(name));
    Some(PodRecord {
        name: name.to_owned(),
        // Many pods have no one final size, so the peak stands in for it.
        on_disk: Some(Usage { peak, peak_at_ms, r#final: peak, growth: Growth(0) }),
        series,
        observed: Some(ObservedPods {
            pods: workload.peaks.count(),
            from: to_the_second(from),
            to: to_the_second(to),
            median_bytes: workload.peaks.percentile(50)?,
            p99_bytes: workload.peaks.percentile(99)?,
            spread_bytes: spread_of(&workload.peaks),
            largest: workload.largest.clone(),
            named_volumes: workload.named_volumes.iter().cloned().collect(),
            images: workload.images.iter().cloned().collect(),
            history: workload.history_after(None),
            evicted_pods: workload.evicted_pods,
            after_eviction: workload.last_eviction.map(|at| workload.history_after(Some(at))),
            passed_limits: workload.passed_limits.iter().filter(still_stands).cloned().collect(),
            requested_bytes: newest.settings.request,
            limit_bytes: limits
                .into_iter()
                .flatten()
                .find(|one| one.on == Limited::Pod)
                .map(|one| one.bytes),
            running_on: workload.running_on.clone(),
            growth: workload.lasting_growth(),
            missed: missed.to_vec(),
            unseen_containers,
        }),
        ..Default::default()
    })
}

/// Returns each pod's peak if they are few, and otherwise evenly spaced percentiles.
fn spread_of(peaks: &Distribution) -> Vec<Bytes> {
    let (pods, points) = (peaks.count(), peaks.count().min(POINTS_OF_A_SPREAD));
    (1..=points).filter_map(|point| peaks.at_rank((pods * point).div_ceil(points))).collect()
}

fn services_of(
    origin: Origin,
    workload: WorkloadTally,
    pod: &PodRecord,
    knows_roles: bool,
    unit: &str,
) -> Vec<ServiceRecord> {
    let Some(of_pod) = pod.on_disk else { return Vec::new() };
    let PodSettings { request, requests, .. } =
        workload.newest.map(|pod| pod.settings).unwrap_or_default();
    let mut containers: Vec<_> =
        workload.containers.into_iter().map(|(name, one)| (Some(name), one)).collect();
    containers.sort_by_key(|(_, container)| container.position);
    if !containers.iter().any(|(_, container)| container.role.is_main()) {
        containers.push((None, ContainerPeak { peak: of_pod.peak, ..Default::default() }));
    }
    let mains = || containers.iter().enumerate().filter(|(_, (_, one))| one.role.is_main());
    let namesake = mains().find(|(_, (name, _))| name.as_ref() == Some(&origin.group));
    let principal = namesake.or(mains().next()).map_or(0, |(index, _)| index);

    // The containers' requests must cover at least the pod's peak. If any container may be an init
    // container, their peaks cannot be added up, and only giving the pod's whole peak to one of
    // them is sure to cover it.
    let explained = most_at_once(containers.iter().map(|(_, one)| (one.role, one.peak.0)));
    let rest = of_pod.peak.above(Bytes(explained));
    let peak = &mut containers[principal].1.peak;
    if !knows_roles {
        *peak = of_pod.peak.max(*peak);
    } else if rest > NEGLIGIBLE {
        *peak = Bytes::saturating_total([*peak, rest]);
    }

    let pod_count = workload.peaks.count();
    let is_alone = containers.len() == 1;
    let service = |(index, (container, figures)): (usize, (Option<String>, ContainerPeak))| {
        let is_principal = index == principal;
        let name = match &container {
            Some(own) if !is_alone && *own != origin.group => format!("{}/{own}", pod.name),
            None if !is_alone => format!("{}/*", pod.name),
            _ => pod.name.clone(),
        };
        let observed = ObservedContainer {
            origin: origin.clone(),
            is_principal,
            is_whole_pod: is_principal && (container.is_none() || !knows_roles),
            requested_bytes: container.as_ref().map_or(request, |name| requests.get(name).copied()),
            container,
            ..Default::default()
        };
        ServiceRecord {
            name,
            pod: Some(pod.name.clone()),
            role: figures.role,
            action: format!(
                "observed in {pod_count} {unit}{}",
                if pod_count == 1 { "" } else { "s" }
            ),
            policy: observed.own_policy(),
            evidence: Evidence {
                image: figures.image,
                on_disk: Some(Usage { peak: figures.peak, r#final: figures.peak, ..of_pod }),
                empty_dirs: figures.empty_dirs,
                volumes: figures.volumes,
                method: Method::Observed(observed),
                ..Default::default()
            },
            request: Request::default(),
        }
    };
    containers.into_iter().enumerate().map(service).collect()
}
