//! What a validated service does: its ordinary steps, its repeated probes and its tails.

use std::path::PathBuf;

use model::record::{EmptyDirRecord, PerFigure, Projection, TailKind, TailRecord};
use units::{Bytes, Span};

#[derive(Debug)]
pub struct Step {
    pub name: String,
    pub origin: StepOrigin,
    pub files: Vec<StagedFile>,
    pub action: Action,
    /// The names of the services in other pods that this step puts to work.
    pub loads: Vec<String>,
    pub user: Option<String>,
    pub workdir: Option<String>,
    pub env: Vec<(String, String)>,
    pub timeout: Span,
    pub exit_code: u8,
    pub is_logged: bool,
}

/// The key of the workload that a step comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepOrigin {
    Steps,
    PostStart,
    Startup,
    Ready,
    Init,
}

/// A command that is repeated for as long as its container runs, as the kubelet repeats an exec
/// probe.
#[derive(Debug)]
pub struct RepeatedProbe {
    pub command: Command,
    pub period: Span,
    pub timeout: Span,
}

#[derive(Debug)]
pub enum Action {
    Run(Command),
    Wait(Span),
    WaitForEnd,
    /// The step waits until no file in its pod has grown for a while, or until its time is up.
    WaitForQuiet,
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

/// Rare work that is added on top of a service's ordinary peak, such as a heap dump.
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
    /// The main process is started again this many times.
    Restarts(u32),
    /// The tail belongs to another service of the group. This one is measured while it runs.
    Neighbours,
    Projected(Projection),
    CopyUp(String),
    /// The workload states the tail's size. `mounts` has an entry for each path at which the
    /// service mounts the emptyDir that takes it, if the workload names one.
    Declared {
        bytes: Bytes,
        mounts: Vec<EmptyDirRecord>,
    },
}

impl Command {
    /// Returns the command's first word, which names it without showing its arguments.
    pub fn program(&self) -> &str {
        match self {
            Self::Shell(script) => script.split_whitespace().next().unwrap_or_default(),
            Self::Argv(argv) => &argv[0],
        }
    }

    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::Shell(script) => vec!["sh".into(), "-c".into(), script.clone()],
            Self::Argv(argv) => argv.clone(),
        }
    }
}

impl Step {
    /// Makes a step that the workload implies without listing it, such as the wait for `ready`.
    pub fn implied(origin: StepOrigin, action: Action, timeout: Span) -> Self {
        let name = match origin {
            StepOrigin::Steps => "settle",
            StepOrigin::PostStart => "post_start",
            StepOrigin::Startup => "start up",
            StepOrigin::Ready => "get ready",
            StepOrigin::Init => "run to its end",
        };
        Self {
            name: name.to_owned(),
            origin,
            files: Vec::new(),
            action,
            loads: Vec::new(),
            user: None,
            workdir: None,
            env: Vec::new(),
            timeout,
            exit_code: 0,
            is_logged: false,
        }
    }

    /// Says whether the step only watches, so that its end does not mean that any work has ended.
    pub fn only_watches(&self) -> bool {
        matches!(self.action, Action::Wait(_) | Action::WaitForQuiet)
    }

    pub fn waits_for_the_end(&self) -> bool {
        matches!(self.action, Action::WaitForEnd)
    }
}

impl StepOrigin {
    /// Returns the workload's key that sets the time limit of a step with this origin.
    pub fn timeout_key(self) -> &'static str {
        match self {
            Self::Steps => "timeout",
            Self::Startup => "startup_timeout",
            Self::PostStart | Self::Ready | Self::Init => "start_timeout",
        }
    }
}

impl Tail {
    pub fn steps(&self) -> &[Step] {
        if let TailSource::Measured(steps) = &self.source { steps } else { &[] }
    }

    pub fn restarts(&self) -> Option<u32> {
        if let TailSource::Restarts(count) = self.source { Some(count) } else { None }
    }

    /// Returns the name under which this tail of `owner` is recorded for the other services of its
    /// group.
    pub fn name_beside(&self, owner: &str) -> String {
        format!("{owner}: {}", self.name)
    }

    /// Returns the tail's record, as it is before anything is measured.
    pub fn blank_record(&self) -> TailRecord {
        let kind = match self.source {
            TailSource::Measured(_) | TailSource::Restarts(_) | TailSource::Neighbours => {
                TailKind::Measured
            }
            TailSource::Projected(_) => TailKind::Projected,
            TailSource::CopyUp(_) => TailKind::CopyUp,
            TailSource::Declared { .. } => TailKind::Declared,
        };
        let (declared, empty_dirs) = match &self.source {
            TailSource::Declared { bytes, mounts } => (Some(*bytes), mounts.clone()),
            _ => (None, Vec::new()),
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
            restarts: self.restarts(),
            empty_dirs,
            breakdown: None,
        }
    }
}
