//! The traits that a backend must implement.
//!
//! They are at a higher level than Docker's calls, because a pod in a cluster has no pause, no
//! archive API, and no state of being created but not started.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use agent::{
    Accounts, AwaitPort, FindProgram, FoundTree, Job, LeftRunning, Question, ReadAccounts,
    RemovedButOpen, SizeTrees, Unpack, View,
};
use model::record::{
    EngineRecord, Failure, KubeletFigure, Layers, LogRotation, Node, NodeFacts, PerFigure,
    ProbeKind, RunConditions,
};
use tokio::time::Instant;
use units::Bytes;
use workload::{Pod, Service};

use super::logs::LogCounter;
use super::{Chunk, OutputEnd};
use crate::payload::Payload;
use crate::sampling::Meter;

/// How long an engine may take to learn that a container has died, and why.
const ENGINE_LAG: Duration = Duration::from_millis(200);

/// The kubelet reads a layer this often, so it could also miss what comes and goes in a start that
/// goes unwatched for no longer.
pub(super) const HARMLESS_UNWATCHED_START: Duration = Duration::from_secs(10);

/// The time allowed for sizing trees, as a multiple of `--engine-timeout`. It is long because the
/// walk may meet a million files that are not cached.
pub(super) const CALLS_PER_WALK: u32 = 20;

pub trait Backend {
    fn engine(&self) -> EngineRecord;

    /// Returns the first node that a pod ran on, if the backend has nodes and could read it.
    fn node(&self) -> Option<Node> {
        None
    }

    /// Returns what is known so far of a service's image. In a cluster, nothing is known until the
    /// service's container has started.
    fn image_of(&self, service: &Service) -> ImageFacts;

    /// Makes what the services of `pod` share. If this future is dropped, the backend's own
    /// clean-up removes whatever it had made.
    async fn open<'a>(&'a self, pod: &'a Pod<'a>) -> Result<impl PodSandbox + 'a, Failure>;
}

/// What the services of one pod share: a network, and volumes.
pub trait PodSandbox {
    /// Makes the container of one service, with its files and mounts in place. This is called in
    /// the order in which the kubelet would start the containers. After [`Sandbox::crash`] it is
    /// called again, and then gives a fresh layer and the same volumes.
    async fn open<'a>(&'a self, service: &'a Service) -> Result<impl Sandbox + 'a, Failure>;

    /// Starts to remove the pod. Call this once each of its containers has been closed.
    async fn close(&self);

    /// Returns the pod's IP address, on a backend where the pods of a group must be told each
    /// other's.
    fn address(&self) -> Option<IpAddr> {
        None
    }

    /// Tells the pod the host names and addresses of its group. It is called before any of the
    /// pod's containers is opened.
    async fn learn_of(&self, _hosts: &[(&str, IpAddr)]) -> Result<(), Failure> {
        Ok(())
    }
}

pub trait Sandbox {
    fn inspector(&self) -> &impl Inspector;

    /// Starts the main process, and returns a meter for each figure. All that the main process
    /// prints must go to `log`.
    async fn start(&self, log: &LogCounter) -> Result<Started, Failure>;

    /// Runs a command to its end, or until the job's time limit. Dropping this future does not stop
    /// the command; closing the container does.
    async fn exec(&self, job: Job, output: &mut JobOutput<'_>) -> Result<Exit, Failure>;

    async fn status(&self) -> Result<Status, Failure>;

    /// Says at once whether word has come that the kernel killed a process for want of memory.
    fn has_heard_of_oom(&self) -> bool;

    /// Finds out whether the kernel killed a process for want of memory. Returns `None` if that
    /// cannot be known.
    async fn was_oom_killed(&self) -> Option<bool>;

    /// Ends the container at once if it still runs, so that its service can be opened again.
    async fn crash(&self) -> Result<(), Failure>;

    /// Starts to remove the container, and does not wait, so that the result can be saved first.
    /// If `is_mid_step`, a command may still be at work.
    async fn close(&self, is_mid_step: bool);

    /// Waits, after a failure, until `status` would tell of the container's end if it has ended.
    async fn wait_for_late_status(&self) {
        tokio::time::sleep(ENGINE_LAG).await;
    }

    /// Returns the ephemeral-storage limit that the container really has, on a backend that sets
    /// one.
    fn storage_limit(&self) -> Option<Bytes> {
        None
    }

    /// Says whether someone else has frozen the container's processes.
    async fn is_paused(&self) -> bool {
        false
    }

    /// Fetches the layer's size as the kubelet reports it after the last step, on a backend that
    /// has a kubelet.
    async fn ask_the_kubelet(&self) -> Option<KubeletFigure> {
        None
    }
}

/// Hears how a run is going. The `subject` is a service, or an image that is being pulled.
pub trait ProgressListener {
    /// Tells of something that a log should keep.
    fn event(&self, subject: &str, text: &str);
    /// Tells of the latest state, which replaces the one before. It comes many times a second.
    fn status(&self, subject: &str, text: &str);
}

#[derive(Clone, Debug, Default)]
pub struct ImageFacts {
    pub id: String,
    pub bytes: Bytes,
    pub layers: Layers,
    pub platform: String,
    pub runtime: String,
    pub workdir: String,
    /// The paths that the image declares as `VOLUME`s.
    pub volumes: Vec<String>,
    /// The node that the image ran on, if it ran in a cluster.
    pub node: Option<NodeFacts>,
    /// How the kubelet of the node that ran the image rotates logs, if we may read its settings.
    pub log_rotation: Option<LogRotation>,
}

pub struct Started {
    pub meters: Vec<Meter>,
    /// The earliest time at which the main process may have begun to write.
    pub at: Instant,
    /// The probe, or the reason that the figure on disk cannot be read.
    pub probe: Result<ProbeKind, String>,
    /// What the backend has noticed that makes the measured size less reliable.
    pub conditions: RunConditions,
}

/// Where a command's output goes.
pub struct JobOutput<'a> {
    pub end: &'a mut OutputEnd,
    /// The container's log, if the output counts as part of it.
    pub log: Option<&'a LogCounter>,
}

impl JobOutput<'_> {
    pub fn push(&mut self, chunk: &Chunk) {
        self.end.push(chunk);
        if let Some(log) = self.log {
            log.add(chunk);
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Exit {
    pub code: i64,
    /// Whether the runtime found no program under the command's first word. For a job with a time
    /// limit, a program that it could not run counts too.
    pub never_started: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Running,
    /// The main process has ended, with this exit code if it is known.
    Ended(Option<i64>),
    Removed,
}

/// What it takes to put files into a container.
pub trait FileAccess {
    async fn accounts(&self) -> Result<Accounts, Failure>;

    async fn unpack(&self, directory: &str, tar: &Payload) -> Result<(), Failure>;
}

/// Looks into a sandbox. A backend that runs the agent inside it implements only [`AgentLink`], and
/// gets this. Docker asks nothing of an agent there, so it has its own.
pub trait Inspector: FileAccess {
    /// Sizes directory trees of the image, before the container's work starts. A path that the
    /// image lacks gives `None`.
    async fn size_trees(&self, paths: &[PathBuf]) -> Result<Vec<Option<Tree>>, Failure>;

    /// Tries a port until it answers or the time is up. The inner error is that of the last try.
    async fn await_port(&self, question: AwaitPort) -> Result<Result<(), String>, Failure>;

    async fn find_program(&self, question: FindProgram) -> Result<bool, Failure>;

    /// Returns the names of the processes that steps have left running.
    async fn left_running(&self, is_idle: bool) -> Result<Vec<String>, Failure>;

    /// Returns the size of the removed files that are still open, or `None` if it cannot be known.
    async fn removed_but_open(&self, question: RemovedButOpen) -> Result<Option<Bytes>, Failure>;
}

/// A directory tree of the image, with the cost of rewriting it.
#[derive(Clone, Debug)]
pub struct Tree {
    /// The tree's path, with its symlinks resolved.
    pub path: String,
    /// What rewriting all of the tree would add to the layer.
    pub cost: PerFigure<Bytes>,
    pub has_files: bool,
}

impl From<FoundTree> for Tree {
    fn from(FoundTree { path, size }: FoundTree) -> Self {
        let cost = PerFigure { size_rw: None, on_disk: Some(Bytes(size.allocated)) };
        Self { path, cost, has_files: size.files > 0 }
    }
}

/// A way to put questions to the agent, where it runs inside the sandbox.
pub trait AgentLink {
    fn container_name(&self) -> &str;

    /// Returns how the writable layer is told from the image, when both are seen from inside the
    /// container.
    fn view(&self) -> &View;

    /// Returns the time limit of one question. Those that are known to be slow get longer.
    fn timeout(&self) -> Duration;

    /// Sends `question`, followed by the contents of `file`, and waits up to `limit` for the
    /// answer.
    async fn ask_with<Q: Question>(
        &self,
        question: Q,
        file: Option<&Payload>,
        limit: Duration,
    ) -> Result<Q::Answer, Failure>;

    async fn ask<Q: Question>(&self, question: Q) -> Result<Q::Answer, Failure> {
        self.ask_with(question, None, self.timeout()).await
    }
}

impl<Link: AgentLink> FileAccess for Link {
    async fn accounts(&self) -> Result<Accounts, Failure> {
        self.ask(ReadAccounts).await
    }

    async fn unpack(&self, directory: &str, tar: &Payload) -> Result<(), Failure> {
        let question = Unpack { directory: directory.into(), length: tar.length };
        self.ask_with(question, Some(tar), self.timeout()).await
    }
}

impl<Link: AgentLink> Inspector for Link {
    async fn size_trees(&self, paths: &[PathBuf]) -> Result<Vec<Option<Tree>>, Failure> {
        let view = self.view().clone();
        let question = SizeTrees { paths: paths.into(), further_mounts: Vec::new(), view };
        let found = self.ask_with(question, None, self.timeout() * CALLS_PER_WALK).await?;
        Ok(found.into_iter().map(|tree| tree.map(Tree::from)).collect())
    }

    async fn await_port(&self, question: AwaitPort) -> Result<Result<(), String>, Failure> {
        let limit = question.limit + self.timeout();
        self.ask_with(question, None, limit).await
    }

    async fn find_program(&self, question: FindProgram) -> Result<bool, Failure> {
        self.ask(question).await
    }

    async fn left_running(&self, is_idle: bool) -> Result<Vec<String>, Failure> {
        self.ask(LeftRunning { container: self.container_name().to_owned(), is_idle }).await
    }

    async fn removed_but_open(&self, question: RemovedButOpen) -> Result<Option<Bytes>, Failure> {
        // gVisor keeps the whole layer in one file, so the measured size includes the removed files
        // already.
        if *self.view() == View::Gvisor {
            return Ok(None);
        }
        self.ask(question).await.map(Some)
    }
}
