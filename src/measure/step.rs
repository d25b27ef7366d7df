//! Carries out one step: stages its files, then runs its command or waits.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::diagnosis::is_alive;
use crate::backend::{Exit, OutputEnd, Sandbox};
use crate::record::{Failure, FailureKind};
use crate::workload::{Action, Command, Ready, Service, Step};

/// How often a waiting step looks whether the container has ended.
const WAIT_POLL: Duration = Duration::from_millis(250);
/// The exit code after SIGKILL.
const KILLED: i64 = 137;
/// A shell's, for a command that it cannot find.
const NOT_FOUND: i64 = 127;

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
                timeout(time.duration(), self.end_of_container()).await.unwrap_or(Ok(()))?;
                is_alive(self.sandbox, self.service).await.map(|_| StepEnd::Done)
            }
            Action::WaitForEnd => {
                let ended = timeout(self.step.timeout.duration(), self.end_of_container()).await;
                ended.map_err(|_| self.timed_out("it was still running"))?.map(|()| StepEnd::Done)
            }
            Action::WaitUntil(ready) => tokio::select! {
                outcome = self.get_ready(ready, output) => outcome.map(|()| StepEnd::Done),
                ended = self.end_of_container() => ended.and(Err(Failure::new(
                    FailureKind::ContainerStopped,
                    "the container ended before it was ready",
                ))),
            },
            Action::Run(command) => self.run(command, output).await,
        }
    }

    /// An end with any exit code but 0 is a failure.
    async fn end_of_container(&self) -> Result<(), Failure> {
        let mut pause = Duration::from_millis(10);
        while is_alive(self.sandbox, self.service).await? {
            sleep(pause).await;
            pause = (pause * 2).min(WAIT_POLL);
        }
        Ok(())
    }

    async fn get_ready(&self, ready: &Ready, output: &mut OutputEnd) -> Result<(), Failure> {
        let limit = self.step.timeout.duration();
        let command = match ready {
            Ready::Command(command) => command,
            Ready::Port { port, http_path } => {
                let answer = self.sandbox.wait_for_port(*port, http_path.as_deref(), limit).await?;
                return answer.map_err(|cause| {
                    self.timed_out(&format!("port {port} was not ready ({cause})"))
                });
            }
        };
        let (deadline, blank) = (Instant::now() + limit, output.clone());
        let mut cause = "`ready` had not answered".to_owned();
        loop {
            let mut printed = blank.clone();
            match timeout_at(deadline, self.sandbox.exec(self.step, command, &mut printed)).await {
                Err(_) => return Err(self.timed_out(&cause)),
                Ok(Ok(Exit { code: 0, .. })) => return Ok(()),
                Ok(exit) => cause = format!("`ready` still gave exit code {}", exit?.code),
            }
            *output = printed;
            sleep(WAIT_POLL).await;
            if Instant::now() >= deadline {
                return Err(self.timed_out(&cause));
            }
        }
    }

    fn timed_out(&self, state: &str) -> Failure {
        let is_start_up =
            self.service.start_up.as_ref().is_some_and(|s| std::ptr::eq(s, self.step));
        let key = if is_start_up { "start_timeout" } else { "timeout" };
        Failure::new(
            FailureKind::Timeout,
            format!("{state} after {}: raise `{key}`", self.step.timeout),
        )
    }

    async fn run(&self, command: &Command, output: &mut OutputEnd) -> Result<StepEnd, Failure> {
        let step = self.step;
        let exec = timeout(step.timeout.duration(), self.sandbox.exec(step, command, output));
        let Exit { code, never_started: is_missing } =
            exec.await.map_err(|_| self.timed_out("timed out"))??;
        if code == i64::from(step.exit_code) {
            if code == KILLED {
                // Every process of a container that is being killed exits with this code, a moment
                // before the engine reports that the container has ended.
                sleep(Duration::from_secs(1)).await;
                is_alive(self.sandbox, self.service).await?;
            }
            return Ok(StepEnd::Done);
        }
        let not_found = match command {
            Command::Argv(argv) => Some(argv[0].as_str()).filter(|_| is_missing),
            Command::Shell(script) => first_word_if_not_found(script, code, &output.text()),
        };
        // A script with a missing interpreter, or a program with a missing loader, fails the same way.
        let is_broken = match not_found {
            Some(name) => self.sandbox.has_command(step, name).await?,
            None => false,
        };
        if not_found.is_some() && !is_broken && self.may_be_absent {
            return Ok(StepEnd::Absent);
        }
        let message = match command {
            _ if is_broken => format!(
                "`{}` is there, but cannot run (exit code {code}): its interpreter, its loader or \
                 its link's target is missing",
                not_found.unwrap_or_default()
            ),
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
fn first_word_if_not_found<'a>(script: &'a str, code: i64, output: &str) -> Option<&'a str> {
    let first = script.split_whitespace().next().filter(|_| code == NOT_FOUND)?;
    let says = |words| output.contains(&format!(" {first}: {words}"));
    ["not found", "command not found", "No such file"].into_iter().any(says).then_some(first)
}
