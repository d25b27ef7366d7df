//! Brings a service's container from its start to where its steps may begin.

use std::time::Duration;

use model::record::{Failure, FailureKind};
use tokio::time::{Instant, sleep};
use workload::StepOrigin;

use super::readiness::{Readiness, ServerState};
use super::recorder::StepRecorder;
use crate::backend::Sandbox;

/// A server is not started again once it has ended this many times without the excuse that another
/// pod was still starting.
const MAX_UNEXCUSED_ENDS: u32 = 5;
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(8);

/// Starts the container, and runs its postStart hook and its startup and readiness checks. Where
/// all pods run at once, a server that ends before all are ready is started again.
pub async fn start_up(
    recorder: &mut StepRecorder<'_, '_, impl Sandbox>,
    readiness: &Readiness<'_>,
) -> Result<(), Failure> {
    let container = recorder.container;
    let service = container.service;
    let may_start_again = recorder.in_pod.pod.serves_others() && !service.is_idle();
    let mut unexcused_ends = 0;
    let mut back_off = FIRST_BACK_OFF;
    loop {
        let start = Instant::now();
        let Err(failure) = try_once(recorder, readiness).await else { return Ok(()) };
        if !may_start_again || readiness.has_settled() || !is_from_an_end(&failure, recorder).await
        {
            return Err(failure);
        }
        readiness.set(service, ServerState::Down);
        unexcused_ends += u32::from(!readiness.excuses_the_end_of(service, start));
        if unexcused_ends == MAX_UNEXCUSED_ENDS {
            return Err(failure);
        }
        let news = "ended before all pods were ready, so it is started again";
        recorder.run.progress.event(&service.name, news);
        recorder.forget_steps();
        recorder.replace_container().await?;
        sleep(back_off).await;
        back_off = (back_off * 2).min(LONGEST_BACK_OFF);
        readiness.set(service, ServerState::StartingSince(Instant::now()));
    }
}

async fn try_once(
    recorder: &mut StepRecorder<'_, '_, impl Sandbox>,
    readiness: &Readiness<'_>,
) -> Result<(), Failure> {
    let container = recorder.container;
    let service = container.service;
    recorder.start().await?;
    for step in &service.start_up {
        // The kubelet begins its other probes once the startup probe has passed.
        recorder.probe_switch.send_replace(step.origin == StepOrigin::Ready);
        recorder.open_step(&step.name, None, false);
        let work = recorder.step_run(step, false);
        recorder.finish_step(async |output| work.perform(output).await, false).await?;
        if step.origin == StepOrigin::PostStart && service.role.is_main() {
            recorder.in_pod.let_later_containers_start(service);
        }
    }
    readiness.set(service, ServerState::ReadySince(Instant::now()));
    if !service.role.is_long_running() {
        return Ok(());
    }
    recorder.probe_switch.send_replace(true);
    recorder.in_pod.let_later_containers_start(service);
    if readiness.has_settled() {
        return Ok(());
    }
    let until_all_are_ready = async {
        tokio::select! {
            () = readiness.wait_until_settled() => Ok(()),
            ended = container.end() => {
                let message = "the container ended before the other pods were ready. If it is a \
                               Job, give it a step of wait = \"end\"";
                ended.and(Err(Failure::new(FailureKind::ContainerStopped, message)))
            }
        }
    };
    recorder.sampler.during(until_all_are_ready).await?
}

/// Says whether `failure` came of the container's end. A failed postStart hook counts, since the
/// kubelet ends the container for that.
async fn is_from_an_end(failure: &Failure, recorder: &StepRecorder<'_, '_, impl Sandbox>) -> bool {
    use FailureKind::*;
    match failure.kind {
        ExitCode => true,
        ContainerStopped | Engine | ReadingsLost => {
            if failure.kind != ContainerStopped {
                recorder.container.sandbox().wait_for_late_status().await;
            }
            // An engine that could not start the container at all also says that it is not running.
            let may_have_run = recorder.container.has_started()
                || recorder.container.service.main.uses_image_entrypoint();
            may_have_run && recorder.container.has_ended().await
        }
        _ => false,
    }
}
