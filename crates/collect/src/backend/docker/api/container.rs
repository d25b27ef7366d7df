//! Starts, inspects and removes a container that we created, and attaches to its output.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::query_parameters::{
    AttachContainerOptions, InspectContainerOptions, KillContainerOptions, StartContainerOptions,
    TopOptions,
};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future};
use tokio::io::AsyncWrite;
use units::Bytes;

use super::error::{EngineFault, found};
use super::pause_lock::PauseLock;
use super::{Engine, EngineError, Result};
use crate::backend::Chunk;
use crate::retry;

#[derive(Clone)]
pub struct DockerContainer {
    pub engine: Engine,
    pub id: String,
    pub(super) pause_lock: Arc<PauseLock>,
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
}

#[derive(Clone, Debug)]
pub struct Mounted {
    pub source: MountSource,
    /// The path of the mount inside the container.
    pub path: String,
    pub is_read_only: bool,
}

#[derive(Clone, Debug)]
pub enum MountSource {
    /// A new, empty volume, which is removed with the container.
    Scratch,
    Volume(String),
    /// A path on the engine's host.
    Host(String),
}

/// One of Docker's volumes.
#[derive(Clone, Debug)]
pub struct EngineVolume {
    pub name: String,
    /// The volume's directory on the engine's host.
    pub on_host: String,
}

impl Mounted {
    pub fn scratch(path: &str) -> Self {
        Self { source: MountSource::Scratch, path: path.to_owned(), is_read_only: false }
    }
}

impl From<LogOutput> for Chunk {
    fn from(frame: LogOutput) -> Self {
        Self { is_stderr: matches!(frame, LogOutput::StdErr { .. }), bytes: frame.into_bytes() }
    }
}

/// A process in a container. Docker gives its ids as they are on the engine's host, and Podman as
/// they are inside the container.
pub struct ListedProcess {
    pub pid: i64,
    pub session: i64,
    pub name: String,
}

pub struct Attachment {
    /// The container's stdout and stderr. The stream ends when the container does, or when the
    /// connection is lost.
    pub output: BoxStream<'static, Chunk>,
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
}

impl DockerContainer {
    pub async fn start(&self) -> Result<()> {
        let start = || self.engine.docker.start_container(&self.id, None::<StartContainerOptions>);
        self.engine.call("start the container", start).await
    }

    /// Connects to the container's output and, if asked, its input. Call it before the container
    /// starts, so that no output is missed.
    pub async fn attach(&self, with_input: bool) -> Result<Attachment> {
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
        Ok(Some(State {
            running: state.running.unwrap_or(false),
            paused: state.paused.unwrap_or(false),
            exit_code: state.exit_code,
            oom_killed: state.oom_killed.unwrap_or(false),
            pid: state.pid.unwrap_or(0),
            upper_dir: dirs.remove("UpperDir"),
            lower_dirs: lower.split_terminator(':').map(String::from).collect(),
            volumes: volumes.collect(),
        }))
    }

    /// Lists the container's processes, except zombies, which have ended and only wait to be
    /// reaped.
    pub async fn processes(&self) -> Result<Vec<ListedProcess>> {
        let process = |row: Vec<String>| {
            let [pid, session, state, name] = <[String; 4]>::try_from(row).ok()?;
            let process =
                ListedProcess { pid: pid.parse().ok()?, session: session.parse().ok()?, name };
            (!state.starts_with('Z')).then_some(process)
        };
        // Without `ax`, Podman's `ps` lists only root's processes.
        Ok(self.top("ax -o pid,sid,stat,comm").await?.into_iter().filter_map(process).collect())
    }

    /// Returns the pids of the processes whose command line and environment, as one text, pass
    /// `test`.
    pub async fn pids_where(&self, test: impl Fn(&str) -> bool) -> Result<Vec<i64>> {
        let pid = |row: Vec<String>| {
            let (pid, text) = row.split_first()?;
            let pid = pid.parse().ok()?;
            test(&text.join(" ")).then_some(pid)
        };
        Ok(self.top("axeww -o pid,args").await?.into_iter().filter_map(pid).collect())
    }

    async fn top(&self, ps_args: &str) -> Result<Vec<Vec<String>>> {
        let options = TopOptions { ps_args: ps_args.to_owned() };
        let top = || self.engine.docker.top_processes(&self.id, Some(options.clone()));
        let listed = self.engine.call("list the container's processes", top).await?;
        Ok(listed.processes.unwrap_or_default())
    }

    /// Asks once for SizeRw, Docker's own figure for the layer's size. overlay2 answers -1 when its
    /// walk fails, which is returned as an error.
    pub async fn size_rw(&self, limit: Duration) -> Result<Bytes> {
        let inspect = async {
            let options = Some(InspectContainerOptions { size: true });
            let size = self.engine.docker.inspect_container(&self.id, options).await?.size_rw;
            let size = size.ok_or(EngineFault::Lacking("no SizeRw"))?;
            size.try_into().map(Bytes).map_err(|_| EngineFault::Lacking("a SizeRw of -1"))
        };
        retry::once(limit, inspect).await.map_err(EngineError::call("read SizeRw"))
    }

    /// Kills the container and ignores any error, since it may have stopped already.
    pub async fn kill(&self) {
        let kill = self.engine.docker.kill_container(&self.id, None::<KillContainerOptions>);
        let _ = retry::once::<EngineFault, _>(self.engine.timeout, kill).await;
    }

    pub async fn remove(self) -> Result<()> {
        self.engine.remove_container(&self.id).await
    }
}
