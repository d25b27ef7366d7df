//! Finds the cause behind a failure, since the first symptom is often not it.

use super::Subject;
use super::execution::Execution;
use crate::engine::{Container, EngineError};
use crate::record::{Failure, FailureKind};
use crate::units::Quantity;
use crate::workload::{MainProcess, Service};

pub fn fail(kind: FailureKind, message: impl Into<String>) -> Failure {
    Failure { kind, step: None, message: message.into(), exit_code: None, output: String::new() }
}

impl From<EngineError> for Failure {
    fn from(error: EngineError) -> Self {
        fail(FailureKind::Engine, error.to_string())
    }
}

/// Whether the container runs. That it does not is a failure, unless its own entrypoint ended well.
pub async fn check_alive(container: &Container, service: &Service) -> Result<bool, Failure> {
    let Some(state) = container.state().await? else {
        return Err(fail(FailureKind::ContainerStopped, "the container was removed from outside"));
    };
    if state.running || (state.exit_code == Some(0) && !service.is_idle()) {
        return Ok(state.running);
    }
    let message = match (&service.main, state.exit_code) {
        (MainProcess::Idle(argv), Some(126 | 127)) => format!(
            "the image cannot run the idle command `{}`: set `idle` (or --idle) to one that it has, \
             or measure its own entrypoint with `entrypoint = true` (or --for)",
            argv[0]
        ),
        (_, Some(code @ (137 | 143))) => format!("the container was killed (exit code {code})"),
        (_, code) => format!("the container stopped with exit code {}", code.unwrap_or(-1)),
    };
    Err(Failure { exit_code: state.exit_code, ..fail(FailureKind::ContainerStopped, message) })
}

pub async fn root_cause(symptom: Failure, execution: &Execution<'_>) -> Failure {
    use FailureKind::*;
    if matches!(symptom.kind, Timeout | SizeCap | DiskFull | Setup) {
        return symptom;
    }
    // This also lets a dying container finish dying.
    execution.oom.catch_up().await;
    let Subject { run, service, .. } = execution.subject;
    let mut cause = match check_alive(&execution.container, service).await {
        Err(stopped) if stopped.kind == ContainerStopped => {
            let was_killed_mid_step = stopped.exit_code == Some(137) && !symptom.output.is_empty();
            let main_output = || run.redactor.last_lines(&execution.sampler.logs.followed().tail);
            Failure {
                output: if was_killed_mid_step { symptom.output } else { main_output() },
                ..stopped
            }
        }
        _ => symptom,
    };
    if execution.oom.has_seen() {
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
