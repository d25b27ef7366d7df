//! Sizes saved measurements again under a changed workload.

use super::{Service, Workload};
use crate::record::{Record, ServiceRecord, TailKind, TailRecord};
use crate::sizing::{NoRate, Sizing, reconcile_requests};
use crate::units::Overflow;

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
    Overflow(#[from] Overflow),
}

pub fn resize(record: &mut Record, workload: &Workload) -> Result<(), ResizeError> {
    for measured in &mut record.services {
        let before = Sizing::of(measured, record.policy)?.map(|sizing| sizing.request);
        let service = workload.services.iter().find(|service| service.name == measured.name);
        adopt(measured, service.ok_or_else(|| ResizeError::ServiceGone(measured.name.clone()))?)?;
        // A stored request that differs from today's rule says nothing of other settings.
        let after = Sizing::of(measured, workload.policy)?.map(|sizing| sizing.request);
        measured.request_bytes = measured.stored_request.filter(|_| after == before);
    }
    let names = workload.services.iter().map(|service| service.name.clone());
    record.omitted_services = names.filter(|name| record.service(name).is_none()).collect();
    record.policy = workload.policy;
    record.background = workload.background.clone();
    // A result from a cluster keeps the node that it learned of there.
    let is_from_a_cluster = record.services.iter().any(|service| service.node.is_some());
    if workload.node.is_some() || !is_from_a_cluster {
        record.node = workload.node.clone();
    }
    Ok(reconcile_requests(record)?)
}

fn adopt(measured: &mut ServiceRecord, service: &Service) -> Result<(), ResizeError> {
    if measured.steps_hash != service.steps_hash {
        return Err(ResizeError::StepsChanged(service.name.clone()));
    }
    let mut tails = Vec::new();
    for tail in &service.tails {
        let mut fresh = tail.blank_record();
        let old = measured.tails.iter().find(|old| old.name == tail.name);
        if let Some(old) =
            old.filter(|_| !matches!(fresh.kind, TailKind::Declared | TailKind::Projected))
        {
            if old.absent && !tail.optional {
                return Err(ResizeError::NoLongerOptional(tail.name.clone()));
            }
            fresh = TailRecord { counted: fresh.counted, reason: fresh.reason, ..old.clone() };
        }
        tails.push(fresh);
    }
    let hiding = |service: &ServiceRecord| -> Vec<String> {
        let tails = service.tails.iter().filter(|tail| service.hides_a_counted_tail(tail));
        tails.map(|tail| tail.name.clone()).collect()
    };
    let hid_before = hiding(measured);
    measured.tails = tails;
    if let Some(name) = hiding(measured).into_iter().find(|name| !hid_before.contains(name)) {
        return Err(ResizeError::HidesAnother(name));
    }
    if measured.failure.is_none() {
        measured.project_tails()?;
    }
    measured.policy = service.policy.clone();
    measured.action = service.action.clone();
    Ok(())
}
