//! A workload that has been validated, with its variables filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::record::{Both, Node, Policy, ServicePolicy, TailKind, TailRecord};
use crate::units::{Bytes, Pin, Span};

#[derive(Debug)]
pub struct Workload {
    pub name: String,
    /// Of the file's meaning: comments, layout and encoding do not change it.
    pub hash: String,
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
    pub empty_dirs: Vec<String>,
    pub policy: ServicePolicy,
    pub steps: Vec<Step>,
    pub tails: Vec<Tail>,
}

/// What the container's init runs.
#[derive(Debug)]
pub enum MainProcess {
    Idle(Vec<String>),
    Entrypoint { args: Option<Vec<String>> },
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
}

#[derive(Debug)]
pub enum Action {
    Run(Command),
    Wait(Span),
    OnlyStage,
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
    pub fn has_empty_dir(&self, path: &str) -> bool {
        self.empty_dirs.iter().any(|declared| Path::new(declared) == Path::new(path))
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.main, MainProcess::Idle(_))
    }

    /// In the order in which they run. One tail can do another's work, so those that count go first.
    pub fn measured_tails(&self) -> impl Iterator<Item = (&Tail, &[Step])> {
        let tails = |counted| self.tails.iter().filter(move |tail| tail.counted == counted);
        tails(true).chain(tails(false)).filter_map(|tail| match &tail.source {
            TailSource::Measured(steps) => Some((tail, steps.as_slice())),
            _ => None,
        })
    }

    /// The ordinary steps, then those of the measured tails.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().chain(self.measured_tails().flat_map(|(_, steps)| steps))
    }
}

impl Tail {
    /// The tail's entry in a result, before anything is measured.
    pub fn blank_record(&self) -> TailRecord {
        let (kind, declared) = match self.source {
            TailSource::Measured(_) => (TailKind::Measured, None),
            TailSource::CopyUp(_) => (TailKind::CopyUp, None),
            TailSource::Declared(bytes) => (TailKind::Declared, Some(bytes)),
        };
        TailRecord {
            name: self.name.clone(),
            kind,
            counted: self.counted,
            reason: self.reason.clone(),
            absent: false,
            path: None,
            bytes: Both::from_fn(|_| declared),
            empty_dirs: Vec::new(),
            breakdown: None,
        }
    }
}
