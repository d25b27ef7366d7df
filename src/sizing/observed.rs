//! The warnings about a result from pods that were already running, and about a measurement of the
//! same container that they outgrew.

use super::Measurement;
use crate::diagnostic::{Code, Diagnostic};
use crate::record::Record;
use crate::units::{Bytes, Span};

/// A history is long enough if it covers a day's cycle, or the whole lives of this many pods.
const ENOUGH_TIME: Span = Span::seconds(86_400);
const ENOUGH_ENDED_PODS: u64 = 10;

pub fn observation_warnings(observed: Measurement, records: &[Record]) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    let Some(pods) = observed.pod().and_then(|pod| pod.observed.as_ref()) else { return found };
    if pods.duration() < ENOUGH_TIME && pods.ended_pods < ENOUGH_ENDED_PODS {
        let message = format!(
            "was observed for only {}, in which {} of its pods ran to their end, so its busiest \
             time may be missing",
            pods.duration(),
            pods.ended_pods
        );
        found.push(Diagnostic::new(Code::ShortHistory, message));
    }
    if pods.evicted_pods > 0 {
        let message = format!(
            "had {} of its pods evicted while observed, so the peak is only a lower bound",
            pods.evicted_pods
        );
        found.push(Diagnostic::new(Code::EvictedPeak, message));
    }
    if let Some(usage) = observed.service.on_disk
        && let Some(worst_case) = measured_worst_case(observed, records)
        && usage.peak > worst_case
    {
        let message = format!(
            "running pods used {}, more than the measured worst case of {worst_case}",
            usage.peak
        );
        found.push(Diagnostic::new(Code::AboveWorstCase, message));
    }
    found
}

/// Says whether any of `records` comes from running pods of the service `name`, and so has seen it
/// at its real work.
pub fn was_observed(name: &str, records: &[Record]) -> bool {
    Measurement::all(records).any(|one| one.record.is_observed() && one.service.sized_as() == name)
}

/// Returns the largest worst case that any measured result gives for the `observed` container. If
/// only its whole pod's size was observed, that of the measured pod is returned.
fn measured_worst_case(observed: Measurement, records: &[Record]) -> Option<Bytes> {
    let is_whole_pod = observed.service.observed.as_ref()?.is_whole_pod;
    let worst_cases = records.iter().filter(|record| !record.is_observed()).filter_map(|record| {
        let service = record.service(observed.service.sized_as())?;
        if is_whole_pod {
            Measurement { record, service }.pod()?.worst_case_bytes
        } else {
            service.worst_case
        }
    });
    worst_cases.max()
}
