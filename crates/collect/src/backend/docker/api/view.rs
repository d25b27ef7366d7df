//! Looks at any container on the engine, whoever made it. No call here changes the container.

use std::pin::Pin;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::models::HostConfigLogConfig;
use bollard::query_parameters::{AttachContainerOptions, InspectContainerOptions, LogsOptions};
use deploy::sources::docker_size;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future};
use jiff::Timestamp;
use tokio::io::AsyncWrite;
use units::Bytes;

use super::error::{EngineFault, found};
use super::{Engine, EngineError, Result};
use crate::backend::Chunk;
use crate::retry;

/// More lines than this fill all of a kubelet's log files, however short they are.
const MOST_LOG_LINES: &str = "1500000";

/// A container that can be read, but not started, paused, entered, written to or removed.
#[derive(Clone)]
pub struct ContainerView {
    pub engine: Engine,
    pub id: String,
}

#[derive(Debug)]
pub struct State {
    pub running: bool,
    pub paused: bool,
    pub exit_code: Option<i64>,
    /// Whether the kernel killed a process for want of memory. Older engines set it only once the
    /// container has ended.
    pub oom_killed: bool,
    /// The pid of the container's first process, on the engine's host.
    pub pid: i64,
    /// The writable layer's directory on the engine's host. The containerd store does not tell it.
    pub upper_dir: Option<String>,
    /// The directories of the image's layers on the engine's host, topmost first. The containerd
    /// store does not tell them.
    pub lower_dirs: Vec<String>,
    /// The volumes that are mounted in the container, each with the path at which it is mounted.
    pub volumes: Vec<(String, EngineVolume)>,
    pub runtime: String,
    /// The size at which the engine rotates its own log of the container, if it does.
    pub log_file_size: Option<Bytes>,
}

#[derive(Clone, Debug)]
pub struct EngineVolume {
    pub name: String,
    /// The volume's directory on the engine's host.
    pub on_host: String,
}

fn log_file_size(log: HostConfigLogConfig) -> Option<Bytes> {
    let stated = log.config.and_then(|options| docker_size(options.get("max-size")?));
    // Any other driver is read through files of this size.
    let keeps_all =
        matches!(log.typ.as_deref(), None | Some("json-file" | "k8s-file" | "journald"));
    stated.or((!keeps_all).then_some(Bytes::mib(20)))
}

impl From<LogOutput> for Chunk {
    fn from(frame: LogOutput) -> Self {
        Self { is_stderr: matches!(frame, LogOutput::StdErr { .. }), bytes: frame.into_bytes() }
    }
}

pub struct Attachment {
    /// The container's stdout and stderr. The stream ends when the container does, or when the
    /// connection is lost.
    pub output: BoxStream<'static, Chunk>,
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
}

impl ContainerView {
    /// Returns the container's state, or `None` if someone has removed the container.
    pub async fn state(&self) -> Result<Option<State>> {
        let inspect =
            || self.engine.docker.inspect_container(&self.id, None::<InspectContainerOptions>);
        let Some(inspected) = found(self.engine.call("inspect the container", inspect).await)?
        else {
            return Ok(None);
        };
        let state = inspected.state.unwrap_or_default();
        let mut dirs = inspected.graph_driver.map(|driver| driver.data).unwrap_or_default();
        let lower = dirs.remove("LowerDir").unwrap_or_default();
        let volumes = inspected.mounts.into_iter().flatten().filter_map(|mount| {
            Some((mount.destination?, EngineVolume { name: mount.name?, on_host: mount.source? }))
        });
        let host = inspected.host_config.unwrap_or_default();
        Ok(Some(State {
            running: state.running.unwrap_or(false),
            paused: state.paused.unwrap_or(false),
            exit_code: state.exit_code,
            oom_killed: state.oom_killed.unwrap_or(false),
            pid: state.pid.unwrap_or(0),
            upper_dir: dirs.remove("UpperDir"),
            lower_dirs: lower.split_terminator(':').map(String::from).collect(),
            volumes: volumes.collect(),
            runtime: host.runtime.unwrap_or_default(),
            log_file_size: host.log_config.and_then(log_file_size),
        }))
    }

    /// Asks once. overlay2 answers -1 when its walk fails, which is returned as an error.
    pub async fn size_rw(&self, limit: Duration) -> Result<Bytes> {
        let inspect = async {
            let options = Some(InspectContainerOptions { size: true });
            let size = self.engine.docker.inspect_container(&self.id, options).await?.size_rw;
            let size = size.ok_or(EngineFault::Lacking("no SizeRw"))?;
            size.try_into().map(Bytes).map_err(|_| EngineFault::Lacking("a SizeRw of -1"))
        };
        retry::once(limit, inspect).await.map_err(EngineError::call("read SizeRw"))
    }

    /// Connects to the container's output from now on, and not to its input.
    pub async fn output(&self) -> Result<BoxStream<'static, Chunk>> {
        Ok(self.attach(false).await?.output)
    }

    /// Streams what the engine has logged of the container and what follows, until the container stops.
    /// Unlike [`Self::output`], this can never hold the container up.
    pub fn log(&self) -> BoxStream<'static, Result<(Option<Timestamp>, Chunk)>> {
        let options = LogsOptions {
            follow: true,
            stdout: true,
            stderr: true,
            timestamps: true,
            tail: MOST_LOG_LINES.to_owned(),
            ..Default::default()
        };
        let frames = self.engine.docker.logs(&self.id, Some(options));
        let timed = frames.map(|frame| {
            let mut chunk = Chunk::from(
                frame.map_err(|fault| EngineError::call("read its log")(fault.into()))?,
            );
            let first_word = chunk.bytes.split(|byte| *byte == b' ').next().unwrap_or_default();
            let time = str::from_utf8(first_word).ok().and_then(|word| word.parse().ok());
            if time.is_some() {
                chunk.bytes = chunk.bytes.slice((first_word.len() + 1).min(chunk.bytes.len())..);
            }
            Ok((time, chunk))
        });
        timed.boxed()
    }

    pub(super) async fn attach(&self, with_input: bool) -> Result<Attachment> {
        let options = AttachContainerOptions {
            stream: true,
            stdin: with_input,
            stdout: true,
            stderr: true,
            ..Default::default()
        };
        let attach = || self.engine.docker.attach_container(&self.id, Some(options.clone()));
        let attached = self.engine.call("attach to the container", attach).await?;
        // The output ends at the first error.
        let chunks =
            attached.output.scan((), |(), frame| future::ready(frame.ok().map(Chunk::from)));
        Ok(Attachment { output: chunks.boxed(), input: attached.input })
    }
}
