//! Runs one command in a container. It counts as ended only when the engine reports its exit code.

use std::time::{Duration, Instant};

use agent::Job;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::{ExecConfig, ExecInspectResponse};
use futures_util::TryStreamExt;
use tokio::time::{sleep, timeout};

use super::container::StartGuard;
use super::create::env_strings;
use super::error::EngineFault;
use super::{DockerContainer, EngineError, Result};
use crate::backend::Chunk;
use crate::retry;
use crate::retry::CallFault;

const POLL: Duration = Duration::from_secs(1);
/// The time to wait after a command has exited, for output that is still on its way.
const DRAIN: Duration = Duration::from_millis(500);

pub struct ExecEnd {
    pub code: i64,
    /// The command's pid on the engine's host. It is also the id of the session that the command
    /// led.
    pub pid: Option<i64>,
    /// Whether the output stream was lost while the command still ran.
    pub is_output_cut: bool,
}

impl DockerContainer {
    /// Runs a shell script in the container and returns its stdout. Returns `None` if the image
    /// cannot run it, as when it has no `sh`.
    pub async fn run_script(&self, script: &str, user: Option<String>) -> Result<Option<String>> {
        self.output_of(["sh", "-c", script].map(String::from).into(), user).await
    }

    /// Runs a short command and returns its stdout, or `None` if the container cannot run it.
    pub async fn output_of(
        &self,
        argv: Vec<String>,
        user: Option<String>,
    ) -> Result<Option<String>> {
        let job = Job { argv, user, ..Job::default() };
        let mut printed = Vec::new();
        let exec = self.exec(job, |chunk| {
            if !chunk.is_stderr {
                printed.extend_from_slice(&chunk.bytes);
            }
        });
        let limit = self.engine.timeout;
        let too_slow = |_| EngineError::call("run the command")(EngineFault::Timeout(limit.into()));
        let end = timeout(limit, exec).await.map_err(too_slow)??;
        // Exit codes from 126 up mean that a command could not be run, or was killed.
        let has_run = end.code < 126;
        Ok(has_run.then(|| String::from_utf8_lossy(&printed).into_owned()))
    }

    /// Runs a command to its end, and passes what it prints to `output`. Dropping the future does
    /// not stop the command; removing the container does.
    pub async fn exec(&self, job: Job, mut output: impl FnMut(&Chunk)) -> Result<ExecEnd> {
        let config = ExecConfig {
            cmd: Some(job.argv),
            user: job.user,
            working_dir: job.workdir,
            env: Some(env_strings(&job.env)),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let create = || self.engine.docker.create_exec(&self.id, config.clone());
        let mut start_guard = self.pause_lock.for_a_start().await;
        let created = self.engine.call("run the command", create).await;
        if created.is_err() {
            start_guard.release();
        }
        let id = created?.id;

        let started = self.start_exec(&id).await?;
        let is_attached = started.is_some();
        if let Some(StartExecResults::Attached { output: mut frames, .. }) = started {
            let copy = async {
                while let Ok(Some(frame)) = frames.try_next().await {
                    output(&frame.into());
                }
            };
            // A process left in the background can hold the stream open for ever.
            let watch = async {
                let code = self.exit_code(&id, POLL, &mut start_guard).await;
                sleep(DRAIN).await;
                code
            };
            tokio::select! {
                () = copy => {}
                code = watch => return code,
            }
        }
        // The end of the output does not prove that the command has ended, since the connection may
        // have been cut.
        let stream_ended = Instant::now();
        let end = self.exit_code(&id, Duration::ZERO, &mut start_guard).await?;
        Ok(ExecEnd { is_output_cut: !is_attached || stream_ended.elapsed() > 2 * POLL, ..end })
    }

    /// Starts a command, and never starts it twice. Returns `None` if it started but the reply, and
    /// with it the output stream, was lost.
    async fn start_exec(&self, id: &str) -> Result<Option<StartExecResults>> {
        let options = StartExecOptions { output_capacity: Some(64 << 10), ..Default::default() };
        let mut pauses = EngineFault::PAUSES_MS.iter().copied();
        let mut stalled = false;
        loop {
            let start = self.engine.docker.start_exec(id, Some(options));
            let fault: EngineFault = match retry::once(self.engine.timeout, start).await {
                Ok(started) => return Ok(Some(started)),
                Err(fault) => fault,
            };
            let pause = if fault.may_pass() && !stalled { pauses.next() } else { None };
            stalled = matches!(fault, EngineFault::Timeout(_));
            sleep(Duration::from_millis(pause.unwrap_or(0))).await;
            let state = self.inspect_exec(id).await?;
            if state.running == Some(true) || state.exit_code.is_some() {
                return Ok(None);
            }
            if pause.is_none() {
                return Err(EngineError::Call { verb: "run the command", fault });
            }
        }
    }

    /// Polls a command until it has ended, with `rest` before the first look. Releases
    /// `start_guard` as soon as the command is known to have started.
    async fn exit_code(
        &self,
        id: &str,
        mut rest: Duration,
        start_guard: &mut StartGuard<'_>,
    ) -> Result<ExecEnd> {
        let mut unstarted = Duration::ZERO;
        loop {
            if !rest.is_zero() {
                sleep(rest).await;
            }
            match self.inspect_exec(id).await? {
                // Docker says `running` from the request on. Only a pid shows that it has started.
                ExecInspectResponse { running: Some(true), pid: Some(1..), .. } => {
                    start_guard.release()
                }
                ExecInspectResponse { running: Some(true), .. } => {}
                ExecInspectResponse { exit_code: Some(code), pid, .. } => {
                    start_guard.release();
                    return Ok(ExecEnd { code, pid, is_output_cut: false });
                }
                _ if unstarted < self.engine.timeout => unstarted += rest,
                _ => {
                    return Err(EngineError::call("run the command")(EngineFault::Lacking(
                        "no exit code",
                    )));
                }
            }
            rest = (rest * 2).clamp(Duration::from_millis(2), POLL);
        }
    }

    async fn inspect_exec(&self, id: &str) -> Result<ExecInspectResponse> {
        let mut state =
            self.engine.call("follow the command", || self.engine.docker.inspect_exec(id)).await?;
        // Podman gives an exit code of 0 from the start, and tells of the end only in `can_remove`.
        let is_unfinished = self.engine.facts.is_podman && state.can_remove != Some(true);
        if is_unfinished {
            state.exit_code = None;
        }
        Ok(state)
    }
}
