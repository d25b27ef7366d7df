//! A service's container as its steps use it. All of this is alike on every backend.

use std::time::Duration;

use tokio::time::sleep;

use super::open_files::OpenFileWatch;
use crate::agent::{FindProgram, Job, with_step_mark};
use crate::backend::logs::LogCounter;
use crate::backend::{Exit, Inspector, JobOutput, OutputEnd, Sandbox, Status, staging};
use crate::record::{Failure, FailureKind};
use crate::workload::{Command, MainProcess, Service, Step, VolumeKind};

/// A wait for the container's end looks at its status at least this often.
pub const LONGEST_POLL: Duration = Duration::from_millis(250);

pub struct MeasuredContainer<'a, S> {
    pub sandbox: S,
    pub service: &'a Service,
    pub log: LogCounter,
    pub open_files: OpenFileWatch,
    /// The directory that the container's main process starts in.
    pub workdir: String,
}

impl<S: Sandbox> MeasuredContainer<'_, S> {
    fn workdir_of<'s>(&'s self, step: &'s Step) -> &'s str {
        step.workdir.as_ref().unwrap_or(&self.workdir)
    }

    /// Puts the step's files in place.
    pub async fn stage(&self, step: &Step) -> Result<(), Failure> {
        let mut writable = vec!["/"];
        if self.service.is_read_only {
            let mounts = self.service.mounts.iter();
            let mounts = mounts.filter(|mount| !matches!(mount.volume.kind, VolumeKind::Tree(_)));
            writable = mounts.map(|mount| mount.path.as_str()).collect();
        }
        staging::stage(self.sandbox.inspector(), &step.files, self.workdir_of(step), &writable)
            .await
    }

    /// Runs `command` with the step's user, directory and environment.
    pub async fn exec(
        &self,
        step: &Step,
        command: &Command,
        output: &mut OutputEnd,
    ) -> Result<Exit, Failure> {
        let job = Job {
            argv: command.argv(),
            user: step.user.clone(),
            workdir: step.workdir.clone(),
            env: with_step_mark(&step.env),
        };
        let mut output = JobOutput { end: output, log: step.is_logged.then_some(&self.log) };
        self.open_files.look_as(step.user.clone());
        let exit = self.sandbox.exec(job, &mut output).await;
        self.open_files.look_as(None);
        exit
    }

    /// Says whether the step would find a file under this command's name, even a broken one.
    pub async fn has_command(&self, step: &Step, name: &str) -> Result<bool, Failure> {
        let mut variables = step.env.iter().chain(&self.service.env);
        let search_path = variables.find(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
        let workdir = self.workdir_of(step).to_owned();
        let question = FindProgram { name: name.to_owned(), search_path, workdir };
        self.sandbox.inspector().find_program(question).await
    }

    /// Says whether the container runs. Its end is a failure, unless its own entrypoint exited with 0.
    pub async fn is_alive(&self) -> Result<bool, Failure> {
        let stopped = |message: &str| Failure::new(FailureKind::ContainerStopped, message);
        let exit_code = match self.sandbox.status().await? {
            Status::Running => return Ok(true),
            Status::Ended(Some(0)) if !self.service.is_idle() => return Ok(false),
            Status::Ended(code) => code,
            Status::Removed => return Err(stopped("the container was removed from outside")),
        };
        let message = match (&self.service.main, exit_code) {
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

    /// Waits until the container has ended. Any exit code but 0 is a failure.
    pub async fn end(&self) -> Result<(), Failure> {
        let mut pause = Duration::from_millis(10);
        while self.is_alive().await? {
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_POLL);
        }
        Ok(())
    }
}
