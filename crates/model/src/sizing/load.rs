//! Decides whether a server was only watched, and never put to work.

use super::Measurement;
use crate::record::StepRecord;

/// The name under which older results, which lack `only_watched`, list the wait for readiness among
/// their steps.
const WAIT_FOR_READY: &str = "get ready";

pub fn had_no_load(Measurement { record, service, .. }: Measurement) -> bool {
    // A process that ended may have done all its work, and gets a warning of its own.
    if service.failure.is_some() || service.entrypoint_ended {
        return false;
    }
    service.only_watched.unwrap_or_else(|| {
        // An older result does not say which services a step put to work. So the service counts as
        // having had no load only if no step in the whole workload did any work.
        let long_running = record.services.iter().filter(|other| other.role.is_long_running());
        let mut steps = long_running.flat_map(|other| &other.steps);
        let is_work = |step: &StepRecord| !step.waited && step.name != WAIT_FOR_READY;
        let was_watched = service.role.is_long_running() && steps.clone().any(|step| step.waited);
        was_watched && record.omitted_services.is_empty() && !steps.any(is_work)
    })
}
