//! Carries out one step: stages its files, then runs its command or waits.

use std::time::Duration;

use agent::AwaitPort;
use model::record::{Failure, FailureKind};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use workload::{Action, Command, Ready, Step, StepOrigin};

use super::container::{KILLED, LONGEST_POLL, MeasuredContainer};
use super::coordinator::PodCoordinator;
use crate::backend::{Exit, Inspector, OutputEnd, Sandbox};

/// A shell exits with this code when it cannot find a command.
const NOT_FOUND: i64 = 127;

#[derive(PartialEq)]
pub enum StepEnd {
    Done,
    /// The image lacks the step's command, which is no failure in an optional tail.
    Absent,
}

pub struct StepRun<'a, 'pod, S> {
    pub container: &'a MeasuredContainer<'pod, S>,
    pub coordinator: &'a PodCoordinator<'a>,
    pub step: &'a Step,
    /// Whether the step begins an optional tail, so that a missing command only means that the tail
    /// does not apply to this image.
    pub may_be_absent: bool,
}

impl<S: Sandbox> StepRun<'_, '_, S> {
    pub async fn perform(&self, output: &mut OutputEnd) -> Result<StepEnd, Failure> {
        let container = self.container;
        container.stage(self.step).await?;
        match &self.step.action {
            Action::OnlyStage => {}
            Action::Wait(time) => {
                timeout(time.duration(), container.end()).await.unwrap_or(Ok(()))?;
                container.is_alive().await?;
            }
            Action::WaitForQuiet => {
                tokio::select! {
                    () = self.coordinator.wait_for_quiet() => {}
                    () = sleep(self.step.timeout.duration()) => {}
                    ended = container.end() => ended?,
                }
                container.is_alive().await?;
            }
            Action::WaitForEnd => {
                let ended = timeout(self.step.timeout.duration(), container.end()).await;
                ended.map_err(|_| self.timed_out("it was still running"))??;
            }
            Action::WaitUntil(ready) => tokio::select! {
                outcome = self.get_ready(ready, output) => outcome?,
                ended = container.end() => {
                    ended?;
                    let message = "the container ended before it was ready";
                    return Err(Failure::new(FailureKind::ContainerStopped, message));
                }
            },
            Action::Run(command) => return self.run(command, output).await,
        }
        Ok(StepEnd::Done)
    }

    async fn get_ready(&self, ready: &Ready, output: &mut OutputEnd) -> Result<(), Failure> {
        match ready {
            Ready::Command(command) => self.repeat_until_it_passes(command, output).await,
            Ready::Port { port, http_path } => {
                let limit = self.step.timeout.duration();
                let question = AwaitPort { port: *port, http_path: http_path.clone(), limit };
                let answer = self.container.sandbox().inspector().await_port(question).await?;
                answer.map_err(|cause| {
                    self.timed_out(&format!("port {port} was not ready ({cause})"))
                })
            }
        }
    }

    /// Runs `command` until it exits with 0, or the step's time is up. What the last failed try
    /// printed is left in `output`.
    async fn repeat_until_it_passes(
        &self,
        command: &Command,
        output: &mut OutputEnd,
    ) -> Result<(), Failure> {
        let deadline = Instant::now() + self.step.timeout.duration();
        let blank = output.clone();
        let key = if self.step.origin == StepOrigin::Startup { "startup" } else { "ready" };
        let mut last_code = None;
        while Instant::now() < deadline {
            let mut printed = blank.clone();
            let attempt = self.container.exec(self.step, command, &mut printed);
            let Ok(exit) = timeout_at(deadline, attempt).await else { break };
            let code = exit?.code;
            if code == 0 {
                return Ok(());
            }
            last_code = Some(code);
            *output = printed;
            sleep(LONGEST_POLL).await;
        }
        Err(match last_code {
            None => self.timed_out(&format!("`{key}` had not answered")),
            // Shells and engines give these two codes for a program that is missing or cannot run.
            Some(code @ (126 | 127)) => Failure::new(
                FailureKind::Timeout,
                format!("`{key}` still gave exit code {code}: the image cannot run its program"),
            ),
            Some(code) => self.timed_out(&format!("`{key}` still gave exit code {code}")),
        })
    }

    fn timed_out(&self, state: &str) -> Failure {
        let key = self.step.origin.timeout_key();
        let message = format!("{state} after {}: raise `{key}`", self.step.timeout);
        Failure::new(FailureKind::Timeout, message)
    }

    async fn run(&self, command: &Command, output: &mut OutputEnd) -> Result<StepEnd, Failure> {
        let step = self.step;
        let exec = timeout(step.timeout.duration(), self.container.exec(step, command, output));
        let exit = exec.await.map_err(|_| self.timed_out("timed out"))??;
        let code = exit.code;
        if code == i64::from(step.exit_code) {
            if code == KILLED {
                // Every process of a container that is being killed exits with this code, a moment
                // before the engine reports that the container has ended.
                sleep(Duration::from_secs(1)).await;
                self.container.is_alive().await?;
            }
            return Ok(StepEnd::Done);
        }
        let message = match program_not_found(command, exit, &output.text()) {
            // A script with a missing interpreter fails in the same way as a missing program.
            Some(name) if self.container.has_command(step, name).await? => format!(
                "`{name}` is there, but cannot run (exit code {code}): its interpreter, its loader or \
                 its link's target is missing"
            ),
            Some(_) if self.may_be_absent => return Ok(StepEnd::Absent),
            _ => self.describe_failure(command, exit),
        };
        Err(Failure { exit_code: Some(code), ..Failure::new(FailureKind::ExitCode, message) })
    }

    fn describe_failure(&self, command: &Command, Exit { code, never_started }: Exit) -> String {
        let expected = self.step.exit_code;
        match command {
            Command::Argv(argv) if never_started && argv[0].contains(' ') => format!(
                "the image has no `{}` (exit code {code}): put a shell's line after `sh -c`",
                argv[0]
            ),
            Command::Argv(argv) if never_started => {
                format!("the image has no `{}` (exit code {code})", argv[0])
            }
            Command::Shell(_) if never_started => format!(
                "the image has no shell to run a string with (exit code {code}): give `run` as a \
                 list, such as [\"/app\", \"--flag\"]"
            ),
            _ if expected == 0 => format!("failed with exit code {code}"),
            _ => format!("ended with exit code {code}, not the expected {expected}"),
        }
    }
}

/// Returns the command's first word, if the command failed because no such program was found.
///
/// A later command of a script does not count: that is a mistake in the script, and may follow real
/// work.
pub fn program_not_found<'a>(command: &'a Command, exit: Exit, output: &str) -> Option<&'a str> {
    match command {
        Command::Argv(argv) => exit.never_started.then_some(&argv[0]),
        Command::Shell(script) if exit.code == NOT_FOUND => {
            let first = script.split_whitespace().next()?;
            let says = |words| output.contains(&format!(" {first}: {words}"));
            ["not found", "command not found", "No such file"]
                .into_iter()
                .any(says)
                .then_some(first)
        }
        Command::Shell(_) => None,
    }
}
