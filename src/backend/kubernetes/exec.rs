//! Runs commands in one container of our pod: mostly the agent.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, AttachedProcess};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio_util::io::ReaderStream;

use super::cluster::Cluster;
use super::error::{ClusterError, Fault, Result};
use super::state::{ContainerState, PodState};
use crate::agent::{AgentCommand, PodCommand};
use crate::backend::Chunk;

const BUFFER: usize = 256 << 10;
/// An upload gets a second more for each of these.
const SLOWEST_UPLOAD: u64 = 256 << 10;

#[derive(Clone)]
pub struct Container {
    pub cluster: Cluster,
    pub pod: String,
    pub name: String,
    /// The words that start the agent in it.
    pub agent: Arc<[String]>,
    pub state: watch::Receiver<PodState>,
}

/// Dropping it closes the connection.
pub struct Session {
    process: AttachedProcess,
    pub input: Box<dyn AsyncWrite + Send + Unpin>,
    pub output: BoxStream<'static, Chunk>,
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Nothing,
    Line(&'a str),
    File(&'a std::path::Path),
}

pub fn line_of(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it holds only text and numbers") + "\n"
}

impl Container {
    pub fn argv(&self, command: AgentCommand) -> Vec<String> {
        [&self.agent[..], &command.arguments()].concat()
    }

    /// `argv` goes into a URL, and so into the cluster's audit log. It must hold no secret.
    pub async fn open(&self, argv: &[String]) -> std::result::Result<Session, Fault> {
        let parameters = AttachParams::default().container(&self.name).stdin(true);
        let parameters = parameters
            .max_stdin_buf_size(BUFFER)
            .max_stdout_buf_size(BUFFER)
            .max_stderr_buf_size(BUFFER);
        let mut process = self.cluster.api::<Pod>().exec(&self.pod, argv, &parameters).await?;
        let (Some(input), Some(out), Some(err)) =
            (process.stdin(), process.stdout(), process.stderr())
        else {
            unreachable!("all three were asked for")
        };
        let output = stream::select(chunks(out, false), chunks(err, true)).boxed();
        Ok(Session { process, input: Box::new(input), output })
    }

    /// For a command that is safe to repeat, and that answers within `limit`. Gives its stdout.
    pub async fn output_of(
        &self,
        verb: &'static str,
        argv: &[String],
        input: Input<'_>,
        limit: Duration,
    ) -> Result<Vec<u8>> {
        let attempt = || async {
            let mut printed = [Vec::new(), Vec::new()];
            let keep = |chunk: &Chunk| printed[usize::from(chunk.is_stderr)].extend(&chunk.bytes);
            let code = self.open(argv).await?.finish(input, keep).await?;
            let [answer, complaint] = printed;
            let complaint = String::from_utf8_lossy(&complaint);
            let complaint = complaint.trim().trim_start_matches("error: ");
            (code == 0)
                .then_some(answer)
                .ok_or(Fault::Exit { code, complaint: complaint.to_owned() })
        };
        let length =
            if let Input::File(path) = input { path.metadata().map_or(0, |m| m.len()) } else { 0 };
        let limit = limit + Duration::from_secs(length / SLOWEST_UPLOAD);
        tokio::select! {
            biased;
            outcome = self.cluster.call_within(limit, verb, attempt) => outcome,
            cause = self.end() => Err(ClusterError::Call { verb, fault: Fault::InContainer(cause) }),
        }
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        verb: &'static str,
        command: PodCommand,
    ) -> Result<T> {
        self.ask_with(verb, command, Input::Nothing, self.cluster.timeout).await
    }

    pub async fn ask_with<T: DeserializeOwned>(
        &self,
        verb: &'static str,
        command: PodCommand,
        input: Input<'_>,
        limit: Duration,
    ) -> Result<T> {
        let answer =
            self.output_of(verb, &self.argv(AgentCommand::InPod(command)), input, limit).await?;
        let fault =
            |error| Fault::InContainer(format!("the agent's answer cannot be read: {error}"));
        serde_json::from_slice(&answer)
            .map_err(|error| ClusterError::Call { verb, fault: fault(error) })
    }

    pub async fn unpack(&self, tar: &std::path::Path) -> Result<()> {
        let command = PodCommand::Unpack { length: tar.metadata().map_or(0, |m| m.len()) };
        self.ask_with("put files in the container", command, Input::File(tar), self.cluster.timeout)
            .await
    }

    /// Returns, with the cause, only when the container or its pod has ended.
    pub async fn end(&self) -> String {
        let mut state = self.state.clone();
        loop {
            let cause = match &*state.borrow_and_update() {
                pod if matches!(pod.container(&self.name), ContainerState::Ended { .. }) => {
                    pod.ending().or(Some("the container has ended".to_owned()))
                }
                pod => pod.ending(),
            };
            match cause {
                Some(cause) => return cause,
                None if state.changed().await.is_err() => return "the pod was closed".to_owned(),
                None => {}
            }
        }
    }
}

impl Session {
    /// Gives the exit code. Only the cluster's word on that ends a command: a stream may be cut.
    pub async fn finish(
        mut self,
        input: Input<'_>,
        mut output: impl FnMut(&Chunk),
    ) -> std::result::Result<i64, Fault> {
        let status = self.process.take_status().expect("it is taken only here");
        let send = async {
            // If this fails, the command has ended or the connection is cut, and the status tells.
            let _ = match input {
                Input::Nothing => Ok(()),
                Input::Line(line) => self.input.write_all(line.as_bytes()).await,
                Input::File(path) => {
                    async {
                        let file = tokio::fs::File::open(path).await?;
                        let mut file = tokio::io::BufReader::with_capacity(BUFFER, file);
                        tokio::io::copy_buf(&mut file, &mut self.input).await.map(drop)
                    }
                    .await
                }
            };
            future::pending().await
        };
        let receive = async {
            while let Some(chunk) = self.output.next().await {
                output(&chunk);
            }
        };
        tokio::select! { () = send => {}, () = receive => {} }
        let status = status
            .await
            .ok_or(Fault::Connection("the connection to the container was cut".into()))?;
        if status.status.as_deref() == Some("Success") {
            return Ok(0);
        }
        let causes = status.details.and_then(|details| details.causes).unwrap_or_default();
        let code = causes.into_iter().find(|cause| cause.reason.as_deref() == Some("ExitCode"));
        let code = code.and_then(|cause| cause.message?.parse().ok());
        code.ok_or(Fault::InContainer(status.message.unwrap_or_default()))
    }
}

fn chunks(stream: impl AsyncRead + Send + 'static, is_stderr: bool) -> BoxStream<'static, Chunk> {
    let chunk = move |(): &mut (), bytes: std::io::Result<_>| {
        future::ready(bytes.ok().map(|bytes| Chunk { is_stderr, bytes }))
    };
    ReaderStream::with_capacity(stream, 64 << 10).scan((), chunk).boxed()
}
