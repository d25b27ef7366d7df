//! Sizes saved measurements again under a changed workload.

use model::record::{Record, ServiceRecord, TailKind, TailRecord};
use model::sizing::{LogsUnknown, NoRate, Sizing, reconcile_requests};
use units::Overflow;

use super::{Service, Workload};

#[derive(Debug, thiserror::Error)]
pub enum ResizeError {
    #[error("the workload has no service `{0}`: measure again")]
    ServiceGone(String),
    #[error("the steps, trees or image of `{0}` have changed since it was measured: measure again")]
    StepsChanged(String),
    #[error("the optional tail `{0}` was absent, and is no longer optional: measure again")]
    NoLongerOptional(String),
    #[error(
        "the tail `{0}` ran before one that is now counted, and may have done part of its work: \
         measure again"
    )]
    HidesAnother(String),
    #[error("{0}; then measure again")]
    NoRate(#[from] NoRate),
    #[error(transparent)]
    LogsUnknown(#[from] LogsUnknown),
    #[error(transparent)]
    Overflow(#[from] Overflow),
}

pub fn resize(record: &mut Record, workload: &Workload) -> Result<(), ResizeError> {
    let mut requests_before = Vec::new();
    for measured in &record.services {
        requests_before.push(Sizing::of(measured, record.policy)?.map(|sizing| sizing.request));
    }
    record.rotate_logs_by(workload.log_rotation)?;
    for (measured, before) in record.services.iter_mut().zip(requests_before) {
        let service = workload.services.iter().find(|service| service.name == measured.name);
        let service = service.ok_or_else(|| ResizeError::ServiceGone(measured.name.clone()))?;
        adopt_settings(measured, service)?;
        let after = Sizing::of(measured, workload.policy)?.map(|sizing| sizing.request);
        // The request in the file was computed under the old settings. It is kept, to warn if this
        // version of layersize computes another, only if the new settings make no difference.
        measured.request.bytes = if after == before { measured.request.stored } else { None };
    }
    let names = workload.services.iter().map(|service| service.name.clone());
    record.omitted_services = names.filter(|name| record.service(name).is_none()).collect();
    record.policy = workload.policy;
    record.background = workload.background.clone();
    // A result from a cluster keeps the node that it was measured on, unless the workload has one.
    let is_from_a_cluster =
        record.services.iter().filter_map(ServiceRecord::measured).any(|one| one.node.is_some());
    if workload.node.is_some() || !is_from_a_cluster {
        record.node = workload.node.clone();
    }
    Ok(reconcile_requests(record)?)
}

/// Gives a saved measurement the settings of `service` that can change without measuring again: how
/// its tails are counted, its policy, its `not_carried` list and its description.
fn adopt_settings(measured: &mut ServiceRecord, service: &Service) -> Result<(), ResizeError> {
    if measured.measured().is_none_or(|run| run.steps_hash != service.steps_hash) {
        return Err(ResizeError::StepsChanged(service.name.clone()));
    }
    let mut tails = Vec::new();
    for tail in &service.tails {
        let mut fresh = tail.blank_record();
        let old = measured.evidence.tails.iter().find(|old| old.name == tail.name);
        // A tail whose size is declared, or projected from a rate, is computed again. The other
        // kinds keep what was measured.
        let needs_measuring = !matches!(fresh.kind, TailKind::Declared | TailKind::Projected);
        if needs_measuring && let Some(old) = old {
            if old.absent && !tail.optional {
                return Err(ResizeError::NoLongerOptional(tail.name.clone()));
            }
            fresh = TailRecord { counted: fresh.counted, reason: fresh.reason, ..old.clone() };
        }
        tails.push(fresh);
    }
    let hid_before = tails_that_hide_others(measured);
    measured.evidence.tails = tails;
    let hide_now = tails_that_hide_others(measured);
    if let Some(name) = hide_now.into_iter().find(|name| !hid_before.contains(name)) {
        return Err(ResizeError::HidesAnother(name));
    }
    if measured.evidence.failure().is_none() {
        measured.evidence.project_tails()?;
    }
    measured.policy = service.policy.clone();
    if let Some(run) = measured.evidence.measured_mut() {
        run.not_carried = service.not_carried.clone();
    }
    measured.action = service.action.clone();
    Ok(())
}

/// Returns the names of the tails that are left out of the request but ran before one that counts,
/// and so may have done part of its work.
fn tails_that_hide_others(service: &ServiceRecord) -> Vec<String> {
    let tails =
        service.evidence.tails.iter().filter(|tail| service.evidence.hides_a_counted_tail(tail));
    tails.map(|tail| tail.name.clone()).collect()
}
