//! Carries out one step: stages its files, then runs its command or waits.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::diagnosis::is_alive;
use crate::backend::{Exit, OutputEnd, Sandbox};
use crate::record::{Failure, FailureKind};
use crate::workload::{Action, Command, Service, Step};

/// How often a waiting step looks whether the container has ended.
const WAIT_POLL: Duration = Duration::from_millis(250);
/// The exit code after SIGKILL.
const KILLED: i64 = 137;

#[derive(PartialEq)]
pub enum StepEnd {
    Done,
    /// The image lacks the command, and the step's tail is optional.
    Absent,
}

pub struct StepRun<'a, S> {
    pub sandbox: &'a S,
    pub service: &'a Service,
    pub step: &'a Step,
    pub may_be_absent: bool,
}

impl<S: Sandbox> StepRun<'_, S> {
    pub async fn perform(&self, output: &mut OutputEnd) -> Result<StepEnd, Failure> {
        self.sandbox.stage(self.step).await?;
        match &self.step.action {
            Action::OnlyStage => Ok(StepEnd::Done),
            Action::Wait(time) => {
                let deadline = Instant::now() + time.duration();
                while is_alive(self.sandbox, self.service).await? && Instant::now() < deadline {
                    sleep_until(deadline.min(Instant::now() + WAIT_POLL)).await;
                }
                Ok(StepEnd::Done)
            }
            Action::Run(command) => self.run(command, output).await,
        }
    }

    async fn run(&self, command: &Command, output: &mut OutputEnd) -> Result<StepEnd, Failure> {
        let step = self.step;
        let exec = timeout(step.timeout.duration(), self.sandbox.exec(step, command, output));
        let Exit { code, never_started: is_missing } = exec.await.map_err(|_| {
            let message = format!("timed out after {}: raise `timeout`", step.timeout);
            Failure::new(FailureKind::Timeout, message)
        })??;
        if code == i64::from(step.exit_code) {
            if code == KILLED {
                // Every process of a container that is being killed exits with this code, a moment
                // before the engine reports that the container has ended.
                sleep(Duration::from_secs(1)).await;
                is_alive(self.sandbox, self.service).await?;
            }
            return Ok(StepEnd::Done);
        }
        let printed = output.text();
        let message = match command {
            Command::Argv(_) if is_missing && self.may_be_absent => return Ok(StepEnd::Absent),
            Command::Shell(script)
                if code == 127
                    && self.may_be_absent
                    && first_command_not_found(script, &printed) =>
            {
                return Ok(StepEnd::Absent);
            }
            Command::Argv(argv) if is_missing && argv[0].contains(' ') => format!(
                "the image has no `{}` (exit code {code}): put a shell's line after `sh -c`",
                argv[0]
            ),
            Command::Argv(argv) if is_missing => {
                format!("the image has no `{}` (exit code {code})", argv[0])
            }
            Command::Shell(_) if is_missing => format!(
                "the image has no shell to run a string with (exit code {code}): give `run` as a \
                 list, such as [\"/app\", \"--flag\"]"
            ),
            _ if step.exit_code == 0 => format!("failed with exit code {code}"),
            _ => format!("ended with exit code {code}, not the expected {}", step.exit_code),
        };
        Err(Failure { exit_code: Some(code), ..Failure::new(FailureKind::ExitCode, message) })
    }
}

/// A later command that is missing is a mistake in the script, and may follow real work.
fn first_command_not_found(script: &str, output: &str) -> bool {
    let first = script.split_whitespace().next().unwrap_or_default();
    ["not found", "command not found"]
        .iter()
        .any(|words| output.contains(&format!(" {first}: {words}")))
}
