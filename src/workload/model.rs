//! A workload that has been validated, with its variables filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::record::{Both, Node, Policy, Projection, Role, ServicePolicy, TailKind, TailRecord};
use crate::units::{Bytes, Pin, Span};

#[derive(Debug)]
pub struct Workload {
    pub name: String,
    /// Of the file's meaning: comments, layout and encoding do not change it.
    pub hash: String,
    pub background: Option<String>,
    pub pin: Option<Pin>,
    /// Every variable but the secret ones.
    pub variables: BTreeMap<String, String>,
    /// Those of them that `--set` or the environment gave.
    pub given_variables: BTreeSet<String>,
    pub secrets: Vec<(String, String)>,
    pub policy: Policy,
    pub node: Option<Node>,
    pub services: Vec<Service>,
    /// The names of those that `--service` left out.
    pub omitted_services: Vec<String>,
}

#[derive(Debug)]
pub struct Service {
    pub name: String,
    pub pod: Option<String>,
    pub role: Role,
    pub image: String,
    pub action: String,
    /// Of everything that decides what is measured, and of nothing that only decides the sizing.
    pub steps_hash: String,
    pub main: MainProcess,
    pub workdir: Option<String>,
    pub user: Option<String>,
    pub env: Vec<(String, String)>,
    pub network: Option<String>,
    pub runtime: Option<String>,
    pub runtime_class: Option<String>,
    pub is_read_only: bool,
    pub mounts: Vec<Mount>,
    pub files: Vec<StagedFile>,
    /// The emptyDirs that are read with its layer.
    pub watched: Vec<WatchedDir>,
    /// What the kubelet charges for `files`.
    pub files_charge: Bytes,
    pub policy: ServicePolicy,
    /// What must happen before its pod goes on: it gets ready, or as an init container it ends.
    pub start_up: Option<Step>,
    pub steps: Vec<Step>,
    /// Its own, and then those of the rest of its pod, which may make it grow too.
    pub tails: Vec<Tail>,
}

#[derive(Clone, Debug)]
pub struct Mount {
    pub volume: Volume,
    pub path: String,
    pub sub_path: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Volume {
    /// Unique in its pod. That of a private one has a space in it, as no given name does.
    pub name: String,
    pub kind: VolumeKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum VolumeKind {
    EmptyDir,
    Memory,
    Persistent,
    /// A read-only copy of this local tree.
    Tree(PathBuf),
}

#[derive(Clone, Debug)]
pub struct WatchedDir {
    pub volume: Volume,
    /// What its contents are listed under.
    pub path: String,
    /// Of the services that share it, only one has it in its figure.
    pub is_charged: bool,
}

#[derive(Debug)]
pub enum MainProcess {
    Idle(Vec<String>),
    /// `None` keeps the image's own.
    Entrypoint {
        command: Option<Vec<String>>,
        args: Option<Vec<String>>,
    },
}

impl MainProcess {
    pub fn is_images_entrypoint(&self) -> bool {
        matches!(self, Self::Entrypoint { command: None, .. })
    }

    /// `None` where it starts with the image's own entrypoint.
    pub fn argv(&self) -> Option<Vec<String>> {
        match self {
            Self::Idle(argv) => Some(argv.clone()),
            Self::Entrypoint { command, args } => {
                Some([command.as_deref()?, args.as_deref().unwrap_or_default()].concat())
            }
        }
    }
}

#[derive(Debug)]
pub struct Step {
    pub name: String,
    pub files: Vec<StagedFile>,
    pub action: Action,
    pub user: Option<String>,
    pub workdir: Option<String>,
    pub env: Vec<(String, String)>,
    pub timeout: Span,
    pub exit_code: u8,
    pub is_logged: bool,
}

#[derive(Debug)]
pub enum Action {
    Run(Command),
    Wait(Span),
    WaitForEnd,
    WaitUntil(Ready),
    OnlyStage,
}

#[derive(Debug)]
pub enum Ready {
    Command(Command),
    /// It takes connections, and answers a GET of `http_path` if there is one.
    Port {
        port: u16,
        http_path: Option<String>,
    },
}

#[derive(Debug)]
pub enum Command {
    Shell(String),
    Argv(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct StagedFile {
    pub path: String,
    pub content: Content,
    pub owner: Option<String>,
    pub mode: u32,
    pub is_secret: bool,
}

#[derive(Clone, Debug)]
pub enum Content {
    Text(String),
    Local(PathBuf),
    Tar(Vec<StagedFile>),
}

#[derive(Debug)]
pub struct Tail {
    pub name: String,
    pub source: TailSource,
    pub reason: Option<String>,
    pub optional: bool,
    pub counted: bool,
}

#[derive(Debug)]
pub enum TailSource {
    Measured(Vec<Step>),
    /// Measured while another service of the pod runs it.
    Neighbours,
    Projected(Projection),
    CopyUp(String),
    Declared(Bytes),
}

impl Command {
    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::Shell(script) => vec!["sh".into(), "-c".into(), script.clone()],
            Self::Argv(argv) => argv.clone(),
        }
    }
}

impl Service {
    pub fn pod_name(&self) -> &str {
        self.pod.as_ref().unwrap_or(&self.name)
    }

    pub fn mount_at(&self, path: &str) -> Option<&Mount> {
        self.mounts.iter().find(|mount| Path::new(&mount.path) == Path::new(path))
    }

    /// Whether the workload waits for its main process to end.
    pub fn runs_to_end(&self) -> bool {
        self.all_steps().any(|step| matches!(step.action, Action::WaitForEnd))
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.main, MainProcess::Idle(_))
    }

    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.start_up.iter().chain(&self.steps).chain(self.tails.iter().flat_map(Tail::steps))
    }
}

impl Volume {
    pub fn shared_name(&self) -> Option<&String> {
        Some(&self.name).filter(|name| !name.contains(' '))
    }
}

impl Step {
    /// One that the workload implies, and does not spell out.
    pub fn implied(name: &str, action: Action, timeout: Span) -> Self {
        Self {
            name: name.to_owned(),
            files: Vec::new(),
            action,
            user: None,
            workdir: None,
            env: Vec::new(),
            timeout,
            exit_code: 0,
            is_logged: false,
        }
    }
}

impl Tail {
    pub fn steps(&self) -> &[Step] {
        if let TailSource::Measured(steps) = &self.source { steps } else { &[] }
    }

    /// What the other services of its pod call it.
    pub fn name_beside(&self, owner: &str) -> String {
        format!("{owner}: {}", self.name)
    }

    /// The tail's entry in a result, before anything is measured.
    pub fn blank_record(&self) -> TailRecord {
        let (kind, declared, projection) = match &self.source {
            TailSource::Measured(_) | TailSource::Neighbours => (TailKind::Measured, None, None),
            TailSource::Projected(projection) => {
                (TailKind::Projected, None, Some(projection.clone()))
            }
            TailSource::CopyUp(_) => (TailKind::CopyUp, None, None),
            TailSource::Declared(bytes) => (TailKind::Declared, Some(*bytes), None),
        };
        TailRecord {
            name: self.name.clone(),
            kind,
            counted: self.counted,
            reason: self.reason.clone(),
            absent: false,
            path: None,
            bytes: Both::from_fn(|_| declared),
            projection,
            empty_dirs: Vec::new(),
            breakdown: None,
        }
    }
}
