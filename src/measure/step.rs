//! Carries out one step: stages its files, then runs its command or waits.

use std::time::Duration;

use super::Subject;
use super::diagnosis::{check_alive, fail};
use super::output::OutputTail;
use super::staging::stage;
use crate::engine::{Container, ExecSpec};
use crate::record::{Failure, FailureKind};
use crate::workload::{Action, Command, Step};

/// How often a waiting step looks whether the container has ended.
const WAIT_POLL: Duration = Duration::from_millis(250);
/// The exit code after SIGKILL.
const KILLED: i64 = 137;

#[derive(PartialEq)]
pub enum Outcome {
    Done,
    /// The image lacks the command, and the step's tail is optional.
    Absent,
}

pub struct StepRun<'a> {
    pub subject: Subject<'a>,
    pub container: &'a Container,
    pub step: &'a Step,
    pub may_be_absent: bool,
}

impl StepRun<'_> {
    pub async fn perform(&self, output: &mut OutputTail) -> Result<Outcome, Failure> {
        let Self { subject: Subject { service, image, .. }, container, step, .. } = *self;
        let workdir = step.workdir.as_ref().or(service.workdir.as_ref()).unwrap_or(&image.workdir);
        stage(container, &step.files, workdir).await?;
        match &step.action {
            Action::OnlyStage => Ok(Outcome::Done),
            Action::Wait(time) => {
                let deadline = tokio::time::Instant::now() + time.duration();
                while check_alive(container, service).await? && deadline.elapsed().is_zero() {
                    tokio::time::sleep_until(deadline.min(tokio::time::Instant::now() + WAIT_POLL))
                        .await;
                }
                Ok(Outcome::Done)
            }
            Action::Run(command) => self.run(command, output).await,
        }
    }

    async fn run(&self, command: &Command, output: &mut OutputTail) -> Result<Outcome, Failure> {
        let step = self.step;
        let spec = ExecSpec {
            argv: command.argv(),
            user: step.user.clone(),
            workdir: step.workdir.clone(),
            env: &step.env,
        };
        let exec = self.container.exec(spec, |chunk| output.push(chunk));
        let code = tokio::time::timeout(step.timeout.duration(), exec).await.map_err(|_| {
            fail(FailureKind::Timeout, format!("timed out after {}: raise `timeout`", step.timeout))
        })??;
        if code == i64::from(step.exit_code) {
            if code == KILLED {
                // Each process of a dying container ends so, a moment before the engine knows.
                tokio::time::sleep(Duration::from_secs(1)).await;
                check_alive(self.container, self.subject.service).await?;
            }
            return Ok(Outcome::Done);
        }
        let printed = output.unredacted();
        let is_missing = matches!(code, 126 | 127) && never_started(&printed);
        let message = match command {
            Command::Argv(_) if is_missing && self.may_be_absent => return Ok(Outcome::Absent),
            Command::Shell(script)
                if code == 127
                    && self.may_be_absent
                    && first_command_not_found(script, &printed) =>
            {
                return Ok(Outcome::Absent);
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
        Err(Failure { exit_code: Some(code), ..fail(FailureKind::ExitCode, message) })
    }
}

/// The runtime reports a command that it cannot find as that command's output.
fn never_started(output: &str) -> bool {
    let is_missing = ["executable file not found", "no such file or directory"];
    output.starts_with("OCI runtime exec failed")
        && !output.contains("chdir")
        && is_missing.iter().any(|words| output.contains(words))
}

/// A later command that is missing is a mistake in the script, and may follow real work.
fn first_command_not_found(script: &str, output: &str) -> bool {
    let first = script.split_whitespace().next().unwrap_or_default();
    ["not found", "command not found"]
        .iter()
        .any(|words| output.contains(&format!(" {first}: {words}")))
}
