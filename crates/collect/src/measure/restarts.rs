//! Measures what restarts of a container add to its ordinary peak.
//!
//! The kubelet charges a restarted container for its fresh layer, for its emptyDirs, which keep their
//! files, and for the log of the one container before it.

use std::slice;

use model::record::{Failure, PerFigure};
use units::Bytes;
use workload::{Action, LONGEST_WAIT_FOR_QUIET, Service, Step, StepOrigin, Tail};

use super::recorder::StepRecorder;
use super::step::StepEnd;
use crate::backend::{OutputEnd, Sandbox};
use crate::sampling::Phase;

/// Starts the container `count` more times, and returns the disk use that was seen meanwhile. Its
/// `rise` is what restarts add to the peak of `ordinary`, the use over the ordinary steps.
pub async fn restart(
    recorder: &mut StepRecorder<'_, '_, impl Sandbox>,
    tail: &Tail,
    count: u32,
    ordinary: &Phase,
) -> Result<Phase, Failure> {
    let service = recorder.container.service;
    let until_quiet =
        Step::implied(StepOrigin::Steps, Action::WaitForQuiet, LONGEST_WAIT_FOR_QUIET);
    let watch = first_wait(service).unwrap_or(&until_quiet);
    let mut largest_layer = Bytes::ZERO;
    let mut largest_size_rw = Bytes::ZERO;
    let mut largest_log = ordinary.peak_of_logs;
    for number in 1..=count {
        recorder.open_step(&format!("restart {number}"), Some(&tail.name), watch.only_watches());
        recorder.replace_container().await?;
        recorder.container.expected_exit_code.set(0);
        recorder.container.expect_the_end_in(slice::from_ref(watch));
        recorder.start().await?;
        let steps = service.start_up.iter().chain([watch]);
        let steps: Vec<_> = steps.map(|step| recorder.step_run(step, false)).collect();
        let probe_switch = recorder.probe_switch;
        let work = async |output: &mut OutputEnd| {
            for run in steps {
                let is_past_startup =
                    matches!(run.step.origin, StepOrigin::Ready | StepOrigin::Steps);
                probe_switch.send_replace(is_past_startup);
                run.perform(output).await?;
            }
            Ok(StepEnd::Done)
        };
        recorder.finish_step(work, false).await?;
        let seen = recorder.sampler.phase();
        largest_layer = largest_layer.max(seen.peak_of_layer);
        largest_log = largest_log.max(seen.peak_of_logs);
        let size_rw = recorder.sampler.step().size_rw.map(|usage| usage.peak);
        largest_size_rw = largest_size_rw.max(size_rw.unwrap_or_default());
    }

    let phase = recorder.sampler.phase();
    let is_charged =
        |path: &str| service.watched.iter().any(|dir| dir.path == path && dir.is_charged);
    let charged_dirs = phase.empty_dirs.iter().filter(|dir| is_charged(&dir.path));
    let on_disk = Bytes::saturating_total(charged_dirs.map(|dir| dir.peak).chain([
        largest_layer.above(ordinary.peak_of_layer),
        // Both the earlier log and the current one may be as large as any that was seen.
        largest_log,
        largest_log.above(ordinary.peak_of_logs),
    ]));
    let rise = PerFigure {
        on_disk: phase.rise.on_disk.and(Some(on_disk)),
        size_rw: phase
            .rise
            .size_rw
            .and(ordinary.usage.size_rw)
            .map(|usage| largest_size_rw.above(usage.peak)),
    };
    Ok(Phase { rise, ..phase })
}

/// Returns the first of the service's ordinary steps if that only waits, since it then says how
/// long a start of the main process takes.
fn first_wait(service: &Service) -> Option<&Step> {
    service.steps.first().filter(|step| step.only_watches() || step.waits_for_the_end())
}
