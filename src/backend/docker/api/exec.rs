//! Runs one command in a container. Only the engine's word on the exit code ends it.

use std::time::{Duration, Instant};

use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::{ExecConfig, ExecInspectResponse};
use futures_util::TryStreamExt;
use tokio::time::{sleep, timeout};

use super::create::env_strings;
use super::error::Fault;
use super::turns::StartTurn;
use super::{Container, EngineError, Result};
use crate::backend::Chunk;
use crate::backend::retry::{self, CallFault};

const POLL: Duration = Duration::from_secs(1);
/// After the exit, for output that is still on its way.
const DRAIN: Duration = Duration::from_millis(500);

pub struct ExecSpec<'a> {
    pub argv: Vec<String>,
    pub user: Option<String>,
    pub workdir: Option<String>,
    pub env: &'a [(String, String)],
}

pub struct ExecEnd {
    pub code: i64,
    /// On the engine's host. It is also the id of the session that the command led.
    pub pid: Option<i64>,
    /// The stream was lost while the command still ran.
    pub is_output_cut: bool,
}

impl Container {
    /// What a script of ours prints. `None` if the image cannot run it: it may have no `sh`.
    pub async fn ask(&self, script: &str, user: Option<String>) -> Result<Option<String>> {
        let argv = ["sh", "-c", script].map(String::from).into();
        let (spec, mut printed) = (ExecSpec { argv, user, workdir: None, env: &[] }, Vec::new());
        let exec = self
            .exec(spec, |chunk| printed.extend(chunk.bytes.iter().filter(|_| !chunk.is_stderr)));
        let limit = self.engine.timeout;
        let too_slow = |_| EngineError::call("run the command")(Fault::Timeout(limit.into()));
        let end = timeout(limit, exec).await.map_err(too_slow)??;
        Ok((end.code < 126).then(|| String::from_utf8_lossy(&printed).into_owned()))
    }

    /// Dropping this does not stop the command; removing the container does.
    pub async fn exec(
        &self,
        spec: ExecSpec<'_>,
        mut output: impl FnMut(&Chunk),
    ) -> Result<ExecEnd> {
        let config = ExecConfig {
            cmd: Some(spec.argv),
            user: spec.user,
            working_dir: spec.workdir,
            env: Some(env_strings(spec.env)),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let create = || self.engine.docker.create_exec(&self.id, config.clone());
        let mut turn = self.turns.for_a_start().await;
        let id = self.engine.call("run the command", create).await.inspect_err(|_| turn.end())?.id;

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
                let code = self.exit_code(&id, POLL, &mut turn).await;
                sleep(DRAIN).await;
                code
            };
            tokio::select! {
                () = copy => {}
                code = watch => return code,
            }
        }
        // The end of the stream proves nothing: it may have been cut.
        let stream_ended = Instant::now();
        let end = self.exit_code(&id, Duration::ZERO, &mut turn).await?;
        Ok(ExecEnd { is_output_cut: !is_attached || stream_ended.elapsed() > 2 * POLL, ..end })
    }

    /// `None` if the command started but the reply was lost. It is never started twice.
    async fn start_exec(&self, id: &str) -> Result<Option<StartExecResults>> {
        let options = StartExecOptions { output_capacity: Some(64 << 10), ..Default::default() };
        let mut pauses = Fault::PAUSES_MS.iter().copied();
        let mut stalled = false;
        loop {
            let start = self.engine.docker.start_exec(id, Some(options));
            let fault: Fault = match retry::once(self.engine.timeout, start).await {
                Ok(started) => return Ok(Some(started)),
                Err(fault) => fault,
            };
            let pause = pauses.next().filter(|_| fault.may_pass() && !stalled);
            stalled = matches!(fault, Fault::Timeout(_));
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

    async fn exit_code(
        &self,
        id: &str,
        mut rest: Duration,
        turn: &mut StartTurn<'_>,
    ) -> Result<ExecEnd> {
        let mut unstarted = Duration::ZERO;
        loop {
            if !rest.is_zero() {
                sleep(rest).await;
            }
            match self.inspect_exec(id).await? {
                // Docker says `running` from the request on. Only a pid shows that it has started.
                ExecInspectResponse { running: Some(true), pid: Some(1..), .. } => turn.end(),
                ExecInspectResponse { running: Some(true), .. } => {}
                ExecInspectResponse { exit_code: Some(code), pid, .. } => {
                    turn.end();
                    return Ok(ExecEnd { code, pid, is_output_cut: false });
                }
                _ if unstarted < self.engine.timeout => unstarted += rest,
                _ => {
                    return Err(EngineError::call("run the command")(Fault::Lacking(
                        "no exit code",
                    )));
                }
            }
            rest = (rest * 2).clamp(Duration::from_millis(2), POLL);
        }
    }

    async fn inspect_exec(&self, id: &str) -> Result<ExecInspectResponse> {
        let state =
            self.engine.call("follow the command", || self.engine.docker.inspect_exec(id)).await?;
        // Podman gives an exit code of 0 from the start, and tells of the end only here.
        let is_unfinished = self.engine.facts.is_podman && state.can_remove != Some(true);
        Ok(ExecInspectResponse { exit_code: state.exit_code.filter(|_| !is_unfinished), ..state })
    }
}
