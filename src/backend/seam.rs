//! What a backend must do. It is cut above the container: a pod in a cluster has no pause, no
//! archive API, and no state of being created but not started.

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::Instant;

use super::OutputEnd;
use crate::record::{
    Both, Caveats, EngineRecord, Failure, KubeletFigure, Layers, Node, NodeFacts, ProbeKind,
};
use crate::sampling::Meter;
use crate::units::Bytes;
use crate::workload::{Command, Pod, Service, Step};

/// How long an engine may take to learn that a container has died, and why.
const ENGINE_LAG: Duration = Duration::from_millis(200);

pub trait Backend {
    fn engine(&self) -> EngineRecord;

    /// The first that a pod ran on, if it could be read.
    fn node(&self) -> Option<Node> {
        None
    }

    /// As much as is known so far.
    fn image_of(&self, service: &Service) -> ImageFacts;

    /// If this is dropped, the backend's own clean-up removes whatever it had made.
    async fn open<'a>(&'a self, pod: &'a Pod<'a>) -> Result<impl PodSandbox + 'a, Failure>;
}

/// What the services of one pod share: a network, and volumes.
pub trait PodSandbox {
    /// Called for each service when its turn has come, with its files and mounts put in place.
    async fn open<'a>(&'a self, service: &'a Service) -> Result<impl Sandbox + 'a, Failure>;

    /// After its sandboxes have been closed. It does not wait for a slow removal.
    async fn close(&self);
}

/// The place where one service runs.
pub trait Sandbox {
    /// Before the start. `None` for a path that the image lacks.
    async fn size_trees(&self, paths: &[PathBuf]) -> Result<Vec<Option<Tree>>, Failure>;

    /// `output` is for the end of what the main process prints.
    async fn start(&self, output: OutputEnd) -> Result<Started, Failure>;

    /// Puts the step's files in place.
    async fn stage(&self, step: &Step) -> Result<(), Failure>;

    /// Dropping this does not stop the command; closing the sandbox does.
    async fn exec(
        &self,
        step: &Step,
        command: &Command,
        output: &mut OutputEnd,
    ) -> Result<Exit, Failure>;

    /// Tries until the port answers, or for `limit`. The inner error is that of the last try.
    async fn wait_for_port(
        &self,
        port: u16,
        http_path: Option<&str>,
        limit: Duration,
    ) -> Result<Result<(), String>, Failure>;

    /// After a failure: waits until `status` would tell of the container's end, if it has ended.
    async fn catch_up(&self) {
        tokio::time::sleep(ENGINE_LAG).await;
    }

    async fn status(&self) -> Result<Status, Failure>;

    /// Whether its processes have been frozen, and not just for one of our own readings.
    async fn is_paused(&self) -> bool {
        false
    }

    fn main_output(&self) -> Option<OutputEnd>;

    /// Whether word has come that the kernel killed a process for want of memory.
    fn has_heard_of_oom(&self) -> bool;

    /// The same, looked into. `None` if there is no telling.
    async fn was_oom_killed(&self) -> Option<bool>;

    /// Whether a step would find a file under this command's name, be it a broken one.
    async fn has_command(&self, step: &Step, name: &str) -> Result<bool, Failure>;

    /// The names of the processes that steps have left running.
    async fn left_running(&self) -> Result<Vec<String>, Failure>;

    /// After the last step: the kubelet's own figure for the layer, where it can be had.
    async fn ask_the_kubelet(&self) -> Option<KubeletFigure> {
        None
    }

    /// What the backend has noticed so far.
    fn caveats(&self) -> Caveats;

    /// `is_mid_step`: a command may still be at work. It does not wait for a slow removal, so that
    /// the result can be saved first.
    async fn close(&self, is_mid_step: bool);
}

/// Hears how a run is going. `subject` is a service, or an image that is being pulled.
pub trait Observer {
    /// Something that a log should keep.
    fn event(&self, subject: &str, text: &str);
    /// The latest state, which the next one replaces. Comes many times a second.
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
    /// Its `VOLUME` paths.
    pub volumes: Vec<String>,
    /// Where it ran, in a cluster.
    pub node: Option<NodeFacts>,
}

/// A tree of the image.
#[derive(Clone, Debug)]
pub struct Tree {
    /// With its symlinks resolved.
    pub path: String,
    /// What rewriting it would add.
    pub cost: Both<Bytes>,
    pub has_files: bool,
}

pub struct Started {
    pub meters: Vec<Meter>,
    /// When the main process may have begun to write.
    pub at: Instant,
    /// How the on-disk figure is read, or why it cannot be.
    pub probe: Result<ProbeKind, String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Exit {
    pub code: i64,
    /// The runtime found nothing to run under the command's first word.
    pub never_started: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Running,
    Ended(Option<i64>),
    Removed,
}
