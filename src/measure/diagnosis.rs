//! Finds the cause behind a failure, since the first symptom is often not it.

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

/// Fails unless the container runs, or its own entrypoint has ended well.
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

/// `main_output` gives the end of what the container's main process printed.
pub async fn root_cause(
    symptom: Failure,
    container: &Container,
    service: &Service,
    main_output: impl Fn() -> String,
) -> Failure {
    use FailureKind::*;
    if !matches!(symptom.kind, ExitCode | ContainerStopped | ReadingsLost | Engine) {
        return symptom;
    }
    // This waits a moment, which also lets a dying container finish dying.
    let had_oom_kill = container.had_oom_kill().await;
    let mut cause = match check_alive(container, service).await {
        Err(stopped) if stopped.kind == ContainerStopped => {
            let output = if symptom.output.is_empty() || stopped.exit_code != Some(137) {
                main_output()
            } else {
                symptom.output
            };
            Failure { step: symptom.step, output, ..stopped }
        }
        _ => symptom,
    };
    if had_oom_kill {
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
