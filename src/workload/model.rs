//! A workload that has been validated, with its variables filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::record::{
    Node, PerFigure, Policy, Projection, Role, ServicePolicy, TailKind, TailRecord,
};
use crate::units::{Bytes, Pin, Span};

#[derive(Debug)]
pub struct Workload {
    pub name: String,
    /// A hash of what the file means. Comments, layout and encoding do not change it.
    pub hash: String,
    pub background: Option<String>,
    pub pin: Option<Pin>,
    /// The value of every variable that is not secret.
    pub variables: BTreeMap<String, String>,
    /// The names in `variables` whose values came from `--set` or the environment.
    pub given_variables: BTreeSet<String>,
    pub secrets: Vec<(String, String)>,
    pub policy: Policy,
    pub node: Option<Node>,
    pub services: Vec<Service>,
    /// The names of the services that `--service` left out.
    pub omitted_services: Vec<String>,
}

#[derive(Debug)]
pub struct Service {
    pub name: String,
    pub pod: Option<String>,
    pub role: Role,
    pub image: String,
    pub action: String,
    /// A hash of the keys that decide what is measured. It leaves out those that only decide how a
    /// measurement is sized.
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
    /// The emptyDirs whose sizes are read together with this service's layer.
    pub watched: Vec<WatchedDir>,
    /// The ephemeral storage that the kubelet charges for `files`.
    pub files_charge: Bytes,
    pub policy: ServicePolicy,
    /// The step that must finish before the pod starts its next container. It waits for this one to
    /// get ready or, for an init container, to end.
    pub start_up: Option<Step>,
    pub steps: Vec<Step>,
    /// The service's own tails, followed by those of the other services in its pod, which may make
    /// it grow too.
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
    /// The volume's name, which is unique in its pod. A volume that only one service sees gets a
    /// made-up name with a space in it, which no name from the workload can have.
    pub name: String,
    pub kind: VolumeKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum VolumeKind {
    EmptyDir,
    Memory,
    Persistent,
    /// The volume is a read-only copy of this local directory or file.
    Tree(PathBuf),
}

/// An emptyDir whose size is read together with a service's layer.
#[derive(Clone, Debug)]
pub struct WatchedDir {
    pub volume: Volume,
    /// The path under which reports list the emptyDir's contents.
    pub path: String,
    /// Whether the emptyDir counts in this service's size. It counts for only one of the services
    /// that share it.
    pub is_charged: bool,
}

#[derive(Debug)]
pub enum MainProcess {
    /// The container runs this command, which only keeps it alive for the steps.
    Idle(Vec<String>),
    /// The container runs a real program. Where `command` or `args` is `None`, the image's own is
    /// kept.
    Entrypoint { command: Option<Vec<String>>, args: Option<Vec<String>> },
}

impl MainProcess {
    pub fn uses_image_entrypoint(&self) -> bool {
        matches!(self, Self::Entrypoint { command: None, .. })
    }

    /// Returns the full command line, or `None` if it starts with the image's own entrypoint.
    pub fn argv(&self) -> Option<Vec<String>> {
        match self {
            Self::Idle(argv) => Some(argv.clone()),
            Self::Entrypoint { command, args } => {
                let command = command.as_deref()?;
                let args = args.as_deref().unwrap_or_default();
                Some([command, args].concat())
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
    /// The step only puts its files in the container.
    OnlyStage,
}

#[derive(Debug)]
pub enum Ready {
    Command(Command),
    /// The service is ready once this port accepts connections, and answers a GET of `http_path` if
    /// that is set.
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

/// Something that a bad day adds to a service's ordinary work, such as a heap dump.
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
    /// The tail belongs to another service of the pod. This service is measured while that one runs
    /// it.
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

    /// Returns whether the workload waits for this service's main process to end.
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
    /// Returns the name that the workload gave to the volume, or `None` if it is private to one
    /// service.
    pub fn shared_name(&self) -> Option<&String> {
        let is_private = self.name.contains(' ');
        if is_private { None } else { Some(&self.name) }
    }
}

impl Step {
    /// Makes a step that the workload implies without listing it, such as the wait for `ready`.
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

    /// Returns the name that this tail of the service `owner` has in the other services of its pod.
    pub fn name_beside(&self, owner: &str) -> String {
        format!("{owner}: {}", self.name)
    }

    /// Returns the tail's entry for a result, as it is before anything is measured.
    pub fn blank_record(&self) -> TailRecord {
        let kind = match self.source {
            TailSource::Measured(_) | TailSource::Neighbours => TailKind::Measured,
            TailSource::Projected(_) => TailKind::Projected,
            TailSource::CopyUp(_) => TailKind::CopyUp,
            TailSource::Declared(_) => TailKind::Declared,
        };
        let declared = match self.source {
            TailSource::Declared(bytes) => Some(bytes),
            _ => None,
        };
        let projection = match &self.source {
            TailSource::Projected(projection) => Some(projection.clone()),
            _ => None,
        };
        TailRecord {
            name: self.name.clone(),
            kind,
            counted: self.counted,
            reason: self.reason.clone(),
            absent: false,
            path: None,
            bytes: PerFigure::from_fn(|_| declared),
            projection,
            empty_dirs: Vec::new(),
            breakdown: None,
        }
    }
}
