//! The doubts and warnings about an observation.

use units::{Bytes, Span};

use super::Measurement;
use crate::diagnostic::{Code, Diagnostic, Reasons};
use crate::record::{History, ObservationRecord, ObservedPods, Record, SteadyGrowth};

const DAY: Span = Span::seconds(86_400);
const ENOUGH_ENDED_PODS: u64 = 10;

impl History {
    /// Says whether this covers a day's cycle, or the whole lives of enough pods.
    fn is_long_enough(self) -> bool {
        self.covered_ms >= DAY || self.ended_pods >= ENOUGH_ENDED_PODS
    }
}

pub fn observation_warnings(observed: Measurement, records: &[Record]) -> Vec<Diagnostic> {
    let Some(pod) = observed.pod() else { return Vec::new() };
    let Some(pods) = &pod.observed else { return Vec::new() };
    let growth = pods.growth.zip(pod.request_bytes);
    let found = [
        short_history(
            pods.history,
            observed.record.observation().map_or("pod", ObservationRecord::unit),
        ),
        evicted_peak(pods),
        missed_data(&pods.missed),
        growth.and_then(|(growth, request)| still_growing(growth, request)),
        unseen_containers(pods),
        above_worst_case(observed, records),
    ];
    found.into_iter().flatten().collect()
}

pub fn what_was_not_seen(observation: &ObservationRecord) -> Vec<Diagnostic> {
    let gaps = observation.gaps.iter().map(|gap| Diagnostic::new(Code::NotObserved, gap));
    let unread = observation.unread.iter().filter_map(|workload| {
        let doubt = missed_data(&workload.missed)?.about(&workload.name);
        Some(doubt.affecting(&workload.name, &Reasons::new()))
    });
    gaps.chain(unread).collect()
}

fn short_history(history: History, unit: &str) -> Option<Diagnostic> {
    // The message has no figures, so that all the workloads of a short observation share one.
    let message = format!(
        "was read for under a day, and fewer than ten of its {unit}s were seen from start \
        to end, so its busiest time may be missing"
    );
    (!history.is_long_enough()).then(|| Diagnostic::new(Code::ShortHistory, message))
}

fn evicted_peak(pods: &ObservedPods) -> Option<Diagnostic> {
    pods.after_eviction.filter(|history| !history.is_long_enough())?;
    let message =
        format!("had {} of its pods evicted, so the peak is only a lower bound", pods.evicted_pods);
    Some(Diagnostic::new(Code::EvictedPeak, message))
}

fn missed_data(reasons: &[String]) -> Option<Diagnostic> {
    let message = || format!("a peak may have been missed, since {}", reasons.join("; and "));
    (!reasons.is_empty()).then(|| Diagnostic::new(Code::MissedData, message()))
}

fn still_growing(growth: SteadyGrowth, request: Bytes) -> Option<Diagnostic> {
    let time_left = growth.per_hour.time_for(request.above(growth.last_bytes));
    let time_left = time_left.filter(|time| *time <= Span::YEAR)?;
    let message = format!(
        "a pod grew steadily for {}, by about {} a day, which would pass the request in {time_left}",
        growth.seen_for_ms,
        growth.per_hour.over(DAY).ok()?
    );
    let help = "No request cures a leak: have the old files removed. If it is a cache that is still \
        filling, observe until it levels off.";
    Some(Diagnostic::new(Code::StillGrowing, message).with_help(help))
}

/// The kubelet stops charging for an init container's layer when that ends, and the pod then holds
/// nothing that others could be evicted for. So this is no doubt.
fn unseen_containers(pods: &ObservedPods) -> Option<Diagnostic> {
    let names = pods.unseen_containers.join(", ");
    let message = format!("these init containers were unseen, since they had ended: {names}");
    let help = "If one writes much, observe while a pod starts, or measure it.";
    (!names.is_empty()).then(|| Diagnostic::new(Code::NotObserved, message).with_help(help))
}

fn above_worst_case(observed: Measurement, records: &[Record]) -> Option<Diagnostic> {
    let peak = observed.service.evidence.on_disk?.peak;
    let worst_case = measured_worst_case(observed, records).filter(|worst| peak > *worst)?;
    let message =
        format!("running pods used {peak}, more than the measured worst case of {worst_case}");
    Some(Diagnostic::new(Code::AboveWorstCase, message))
}

/// Says whether any of `records` has seen the service `name` at its real work.
pub fn was_observed(name: &str, records: &[Record]) -> bool {
    let services = records.iter().flat_map(|record| &record.services);
    services
        .filter_map(|service| service.observed())
        .any(|seen| seen.is_the_service() == Some(name))
}

/// Returns the largest worst case that any measurement gives for the `observed` container. If only
/// its whole pod's size was observed, that of the measured pod is returned.
fn measured_worst_case(observed: Measurement, records: &[Record]) -> Option<Bytes> {
    let seen = observed.service.observed()?;
    let name = seen.stands_for.as_ref()?;
    let measured = records.iter().filter(|record| !record.is_observed());
    let measured = measured.flat_map(Measurement::all_in).filter(|one| one.service.name == *name);
    let worst_case = |one: Measurement| {
        if seen.is_whole_pod { one.pod()?.worst_case_bytes } else { one.service.request.worst_case }
    };
    measured.filter_map(worst_case).max()
}
