//! A service's sandbox as its steps use it, and what became of their work. All of this is alike on
//! every backend.
//!
//! A backend's futures are large, and each caller's future would hold a copy. So they are boxed
//! here, or a build without optimisation would overflow its stack.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use agent::{FindProgram, Job, with_step_mark};
use futures_util::future::LocalBoxFuture;
use model::record::{Failure, FailureKind, LogRotation};
use tokio::time::{Instant, sleep};
use units::Quantity;
use workload::{Command, MainProcess, Service, Step, StepOrigin, VolumeKind};

use super::open_files::OpenFileWatch;
use super::redactor::Redactor;
use crate::backend::logs::LogCounter;
use crate::backend::{Exit, Inspector, JobOutput, OutputEnd, Sandbox, Started, Status, staging};

/// A wait for the container's end looks at its status at least this often.
pub const LONGEST_POLL: Duration = Duration::from_millis(250);
/// A process that SIGKILL has ended has this exit code.
pub const KILLED: i64 = 137;

/// A step's processes get this long to end, since a pipeline may outlast its shell by a moment.
const TIME_TO_WIND_UP: Duration = Duration::from_millis(500);
/// The fewest looks before a process counts as left running. On a busy machine one look may take
/// all of [`TIME_TO_WIND_UP`], and show what was there when it began.
const FEWEST_LOOKS: u32 = 3;
const TIME_BETWEEN_LOOKS_FOR_A_PAUSE: Duration = Duration::from_secs(1);

/// Makes a new container for the same service, after the last one has been ended for a restart.
pub type Reopen<'a, S> = Box<dyn Fn() -> LocalBoxFuture<'a, Result<S, Failure>> + 'a>;

pub struct MeasuredContainer<'a, S> {
    /// The container that runs the service now. A restart replaces both it and `log`.
    sandbox: RefCell<Rc<S>>,
    log: RefCell<LogCounter>,
    reopen: Reopen<'a, S>,
    pub service: &'a Service,
    pub log_rotation: LogRotation,
    /// An empty buffer for the end of the main process's output.
    blank_output: OutputEnd,
    pub open_files: OpenFileWatch,
    /// The directory that the container's main process starts in.
    pub workdir: String,
    has_started: Cell<bool>,
    /// The exit code with which the main process may end, without that being a failure.
    pub expected_exit_code: Cell<i64>,
}

impl<'a, S: Sandbox> MeasuredContainer<'a, S> {
    pub fn new(
        service: &'a Service,
        sandbox: S,
        reopen: Reopen<'a, S>,
        workdir: String,
        log_rotation: LogRotation,
        blank_output: OutputEnd,
    ) -> Self {
        Self {
            sandbox: RefCell::new(sandbox.into()),
            log: LogCounter::new(log_rotation, blank_output.clone()).into(),
            reopen,
            service,
            log_rotation,
            blank_output,
            open_files: OpenFileWatch::default(),
            workdir,
            has_started: Cell::default(),
            expected_exit_code: Cell::default(),
        }
    }

    pub fn sandbox(&self) -> Rc<S> {
        self.sandbox.borrow().clone()
    }

    pub fn log(&self) -> LogCounter {
        self.log.borrow().clone()
    }

    /// Says whether the current container has been started. Until then its status means nothing.
    pub fn has_started(&self) -> bool {
        self.has_started.get()
    }

    pub async fn start(&self) -> Result<Started, Failure> {
        let started = Box::pin(self.sandbox().start(&self.log())).await?;
        self.has_started.set(true);
        Ok(started)
    }

    /// Ends the current container and puts a new one in its place. The new one has a fresh layer
    /// and a fresh log, and has not been started.
    pub async fn replace(&self) -> Result<(), Failure> {
        self.has_started.set(false);
        Box::pin(self.sandbox().crash()).await?;
        self.sandbox.replace((self.reopen)().await?.into());
        self.log.replace(LogCounter::new(self.log_rotation, self.blank_output.clone()));
        Ok(())
    }

    /// Sets the exit code that the main process is expected to end with, from the one of `steps`
    /// that waits for its end. That is done in advance, since the process may end during an earlier
    /// step.
    pub fn expect_the_end_in(&self, steps: &[Step]) {
        if let Some(step) = steps.iter().find(|step| step.waits_for_the_end()) {
            self.expected_exit_code.set(step.exit_code.into());
        }
    }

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
        let sandbox = self.sandbox();
        Box::pin(staging::stage(sandbox.inspector(), &step.files, self.workdir_of(step), &writable))
            .await
    }

    /// Runs `command` with the step's user, directory and environment.
    pub async fn exec(
        &self,
        step: &Step,
        command: &Command,
        output: &mut OutputEnd,
    ) -> Result<Exit, Failure> {
        let is_hook = step.origin == StepOrigin::PostStart;
        let job = Job {
            argv: command.argv(),
            user: step.user.clone(),
            workdir: step.workdir.clone(),
            env: if is_hook { Vec::new() } else { with_step_mark(&step.env) },
            ..Job::default()
        };
        let log = self.log();
        let mut output = JobOutput { end: output, log: step.is_logged.then_some(&log) };
        self.open_files.look_as(step.user.clone());
        let exit = Box::pin(self.sandbox().exec(job, &mut output)).await;
        self.open_files.look_as(None);
        exit
    }

    /// Says whether the step would find a file under this command's name, even a broken one.
    pub async fn has_command(&self, step: &Step, name: &str) -> Result<bool, Failure> {
        let mut variables = step.env.iter().chain(&self.service.env);
        let search_path = variables.find(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
        let workdir = self.workdir_of(step).to_owned();
        let question = FindProgram { name: name.to_owned(), search_path, workdir };
        Box::pin(self.sandbox().inspector().find_program(question)).await
    }

    /// Says whether the container runs. Its end is a failure, unless its own entrypoint exited with
    /// the expected code.
    pub async fn is_alive(&self) -> Result<bool, Failure> {
        let stopped = |message: &str| Failure::new(FailureKind::ContainerStopped, message);
        let expected = self.expected_exit_code.get();
        let exit_code = match Box::pin(self.sandbox().status()).await? {
            Status::Running => return Ok(true),
            Status::Ended(Some(code)) if code == expected && !self.service.is_idle() => {
                return Ok(false);
            }
            Status::Ended(code) => code,
            Status::Removed => return Err(stopped("the container was removed from outside")),
        };
        let message = match (&self.service.main, exit_code) {
            (MainProcess::Idle(argv), Some(126 | 127)) => format!(
                "the image cannot run the idle command `{}`: set `idle` (or --idle) to one that it has, \
                 or measure its own entrypoint with `entrypoint = true` (or --for)",
                argv[0]
            ),
            (_, Some(code)) if expected != 0 => {
                format!("the container ended with exit code {code}, not the expected {expected}")
            }
            (_, Some(code @ (137 | 143))) => format!("the container was killed (exit code {code})"),
            (_, code) => format!("the container stopped with exit code {}", code.unwrap_or(-1)),
        };
        Err(Failure { exit_code, ..stopped(&message) })
    }

    pub async fn has_ended(&self) -> bool {
        matches!(self.sandbox().status().await, Ok(Status::Ended(_)))
    }

    /// Waits until the container has ended. Any exit code but the expected one is a failure.
    pub async fn end(&self) -> Result<(), Failure> {
        let mut pause = Duration::from_millis(10);
        while self.is_alive().await? {
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_POLL);
        }
        Ok(())
    }
}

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
