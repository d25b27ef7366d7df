//! Finds out what became of the work. The first symptom of a failure is often not its cause.

use std::time::Duration;

use model::record::{Failure, FailureKind};
use tokio::time::{Instant, sleep};
use units::Quantity;

use super::container::MeasuredContainer;
use super::redactor::Redactor;
use crate::backend::{Inspector, Sandbox};

/// A step's processes get this long to end, since a pipeline may outlast its shell by a moment.
const TIME_TO_WIND_UP: Duration = Duration::from_millis(500);
/// The fewest looks before a process counts as left running. On a busy machine one look may take
/// all of [`TIME_TO_WIND_UP`], and show what was there when it began.
const FEWEST_LOOKS: u32 = 3;
const TIME_BETWEEN_LOOKS_FOR_A_PAUSE: Duration = Duration::from_secs(1);

/// Names what steps have left running, or says why that is unknown. Returns `None` if nothing is.
pub async fn outliving_work(container: &MeasuredContainer<'_, impl Sandbox>) -> Option<String> {
    let deadline = Instant::now() + TIME_TO_WIND_UP;
    let service = container.service;
    let has_only_steps = service.is_idle() && !service.has_hook() && service.probes.is_empty();
    let mut looks = 0;
    loop {
        looks += 1;
        match container.sandbox().inspector().left_running(has_only_steps).await {
            Ok(names) if names.is_empty() => return None,
            Ok(_) if looks < FEWEST_LOOKS => {}
            _ if Instant::now() < deadline => {}
            Ok(names) => return Some(format!("still running: {:.200}", names.join(", "))),
            // A container that has just ended cannot be asked, and has no process left.
            Err(_) if container.has_ended().await => return None,
            Err(failure) => return Some(failure.message),
        }
        sleep(TIME_TO_WIND_UP / 5).await;
    }
}

/// Runs `work`, and fails if someone pauses the container. A paused container writes nothing, so
/// its measured size would be too low.
pub async fn unless_paused(
    container: &MeasuredContainer<'_, impl Sandbox>,
    work: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let is_paused = async || container.has_started() && container.sandbox().is_paused().await;
    let until_paused = async {
        loop {
            sleep(TIME_BETWEEN_LOOKS_FOR_A_PAUSE).await;
            if is_paused().await {
                break;
            }
        }
    };
    let outcome = tokio::select! {
        outcome = work => Some(outcome),
        () = until_paused => None,
    };
    match outcome {
        Some(Err(failure)) => Err(failure),
        Some(Ok(())) if !is_paused().await => Ok(()),
        _ => Err(Failure::new(
            FailureKind::ContainerStopped,
            "the container was paused from outside, or the engine did not unpause it",
        )),
    }
}

/// Replaces `symptom` with the container's end or an out-of-memory kill, if one of those caused it.
pub async fn root_cause(
    symptom: Failure,
    container: &MeasuredContainer<'_, impl Sandbox>,
    redactor: &Redactor,
) -> Failure {
    use FailureKind::*;
    if matches!(symptom.kind, Timeout | SizeCap | DiskFull | Setup) || !container.has_started() {
        return symptom;
    }
    container.sandbox().wait_for_late_status().await;
    let was_oom_killed = container.sandbox().was_oom_killed().await == Some(true);
    let mut cause = match container.is_alive().await {
        Err(stopped) if stopped.kind == ContainerStopped => {
            let was_killed_mid_step = stopped.exit_code == Some(137) && !symptom.output.is_empty();
            let output = if was_killed_mid_step {
                symptom.output
            } else {
                redactor.last_lines(&container.log().main_output())
            };
            Failure { output, ..stopped }
        }
        _ => symptom,
    };
    if was_oom_killed {
        let limit = container.service.policy.memory;
        let at_limit = limit.map(|limit| format!(" at its {} limit", Quantity(limit)));
        cause.kind = OutOfMemory;
        cause.message = format!(
            "{}, after the kernel killed a process for running out of memory{}: raise `memory`",
            cause.message,
            at_limit.unwrap_or_default()
        );
    } else if cause.output.to_lowercase().contains("exec format error") {
        cause.message += "; the engine cannot run this image's architecture: install QEMU emulation \
                          (binfmt), or measure on a matching host";
    }
    cause
}
