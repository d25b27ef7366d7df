//! Asks a sandbox what became of the work. The first symptom of a failure is often not its cause.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::redactor::Redactor;
use crate::backend::{Sandbox, Status};
use crate::record::{Failure, FailureKind};
use crate::units::Quantity;
use crate::workload::{MainProcess, Service};

/// The end of a pipeline may take a moment longer than its shell.
const TIME_TO_WIND_UP: Duration = Duration::from_millis(500);
const TIME_BETWEEN_LOOKS_FOR_A_PAUSE: Duration = Duration::from_secs(1);

/// What steps have left running, or why that is not known. `None` if nothing.
pub async fn outliving_work(sandbox: &impl Sandbox) -> Option<String> {
    let deadline = Instant::now() + TIME_TO_WIND_UP;
    loop {
        match sandbox.left_running().await {
            Ok(names) if names.is_empty() => return None,
            Ok(_) if Instant::now() < deadline => sleep(TIME_TO_WIND_UP / 5).await,
            Ok(names) => return Some(format!("still running: {:.200}", names.join(", "))),
            Err(failure) => return Some(failure.message),
        }
    }
}

/// Whether the container runs. That it does not is a failure, unless its own entrypoint ended well.
pub async fn is_alive(sandbox: &impl Sandbox, service: &Service) -> Result<bool, Failure> {
    let stopped = |message: &str| Failure::new(FailureKind::ContainerStopped, message);
    let exit_code = match sandbox.status().await? {
        Status::Running => return Ok(true),
        Status::Ended(Some(0)) if !service.is_idle() => return Ok(false),
        Status::Ended(code) => code,
        Status::Removed => return Err(stopped("the container was removed from outside")),
    };
    let message = match (&service.main, exit_code) {
        (MainProcess::Idle(argv), Some(126 | 127)) => format!(
            "the image cannot run the idle command `{}`: set `idle` (or --idle) to one that it has, \
             or measure its own entrypoint with `entrypoint = true` (or --for)",
            argv[0]
        ),
        (_, Some(code @ (137 | 143))) => format!("the container was killed (exit code {code})"),
        (_, code) => format!("the container stopped with exit code {}", code.unwrap_or(-1)),
    };
    Err(Failure { exit_code, ..stopped(&message) })
}

/// A paused container does no work, so what is read of it would be too low.
pub async fn unless_paused(
    sandbox: &impl Sandbox,
    work: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let until_paused = async {
        loop {
            sleep(TIME_BETWEEN_LOOKS_FOR_A_PAUSE).await;
            if sandbox.is_paused().await {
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
        Some(Ok(())) if !sandbox.is_paused().await => Ok(()),
        _ => Err(Failure::new(
            FailureKind::ContainerStopped,
            "the container was paused from outside, or the engine did not unpause it",
        )),
    }
}

pub async fn root_cause(
    symptom: Failure,
    sandbox: &impl Sandbox,
    service: &Service,
    redactor: &Redactor,
) -> Failure {
    use FailureKind::*;
    if matches!(symptom.kind, Timeout | SizeCap | DiskFull | Setup) {
        return symptom;
    }
    sandbox.catch_up().await;
    let was_oom_killed = sandbox.was_oom_killed().await == Some(true);
    let mut cause = match is_alive(sandbox, service).await {
        Err(stopped) if stopped.kind == ContainerStopped => {
            let was_killed_mid_step = stopped.exit_code == Some(137) && !symptom.output.is_empty();
            let main_output =
                || sandbox.main_output().map(|end| redactor.last_lines(&end)).unwrap_or_default();
            Failure {
                output: if was_killed_mid_step { symptom.output } else { main_output() },
                ..stopped
            }
        }
        _ => symptom,
    };
    if was_oom_killed {
        let limit = service.policy.memory.map(|limit| format!(" at its {} limit", Quantity(limit)));
        cause.kind = OutOfMemory;
        cause.message = format!(
            "{}, after the kernel killed a process for running out of memory{}: raise `memory`",
            cause.message,
            limit.unwrap_or_default()
        );
    } else if cause.output.to_lowercase().contains("exec format error") {
        cause.message += "; the engine cannot run this image's architecture: install QEMU emulation \
                          (binfmt), or measure on a matching host";
    }
    cause
}
