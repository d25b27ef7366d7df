//! The workload file as it is written. The doc comments become the JSON Schema's descriptions.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::raw_pod::{Directory, Init, LocalTree, Ready};
use crate::record::Role;

/// The newest workload format that this release reads.
pub const FORMAT: u32 = 1;

/// A layersize workload: the images to start, what to run in them, and how to size the result.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    /// The version of this file's format: 1.
    pub format: u32,
    /// Names the result files.
    pub name: String,
    /// Opens the description that `report --format pull-request` writes.
    pub background: Option<String>,
    /// How many digits of the pin `{{pin}}` stands for. A shorter --pin is completed from local tags.
    pub pin_length: Option<usize>,
    /// What --set may change. `{{NAME}}` stands for a value, and `{{{{` for `{{`.
    #[serde(default)]
    pub vars: IndexMap<String, Var>,
    /// How a measurement becomes a request.
    #[serde(default)]
    pub policy: Policy,
    /// The node that the pods run on. Turns on the capacity section.
    pub node: Option<Node>,
    /// One container each.
    pub services: IndexMap<String, Service>,
}

/// A default value, or a table that says where the value comes from.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Var {
    Default(String),
    Table(VarTable),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VarTable {
    /// The value when nothing else gives one.
    pub default: Option<String>,
    /// An environment variable that overrides the default.
    pub env: Option<String>,
    /// The only values allowed.
    pub choices: Option<Vec<String>>,
    /// A regular expression. With no value given, the one that fits is found among local tags.
    pub wildcard: Option<String>,
    /// Never recorded or shown. Only commands, environments and staged text may use it.
    #[serde(default)]
    pub secret: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// What the worst case is multiplied by: a decimal of at least 1. Default 2.
    pub margin: Option<Scalar>,
    /// Requests are multiples of this size. Default 1Gi.
    pub round_to: Option<Scalar>,
    /// A limit of this many times the request, and a `sizeLimit` for each emptyDir. Default: none.
    pub limit: Option<Scalar>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Node {
    /// The size of the node's volume.
    pub disk: Scalar,
    /// Allocatable ephemeral storage. Default: the disk less the eviction threshold.
    pub allocatable_disk: Option<Scalar>,
    /// Allocatable memory.
    pub allocatable_memory: Scalar,
    /// What images take of the disk. Default: the images of the largest measured pin, times `pins`.
    pub images: Option<Scalar>,
    /// How many pins' images the node holds, where `images` is not set. Default 1.
    pub pins: Option<u32>,
    /// The name of the setting that makes the disk larger, for a report to give when it must grow.
    pub disk_setting: Option<String>,
    /// Disk pressure starts when less than this share is free. Default 10%.
    pub eviction_threshold: Option<String>,
    /// How many samples run at once, for the Kueue quota. Default 1.
    pub samples: Option<u32>,
    /// The most pods that the node takes. Default 110.
    pub max_pods: Option<u32>,
    /// How many inodes its disk has. Default: one for each 16 KiB.
    pub inodes: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// The image to measure.
    pub image: String,
    /// Services that name one pod run together. Default: a pod of its own.
    pub pod: Option<String>,
    /// `true`: an init container, which runs to its end first. `"sidecar"` starts first and stays.
    pub init: Option<Init>,
    /// The table's Action cell. Default: the names of the steps.
    pub action: Option<String>,
    /// Where steps run. Default: the image's working directory.
    pub workdir: Option<String>,
    /// Who steps run as. Default: the image's user.
    pub user: Option<String>,
    /// The container's environment. Values are never recorded.
    #[serde(default)]
    pub env: IndexMap<String, String>,
    /// The container's memory limit.
    pub memory: Option<Scalar>,
    /// `true` for Docker's default network, or the name of a network. Default: none.
    pub network: Option<Network>,
    /// On Docker: the OCI runtime. Default: the engine's.
    pub runtime: Option<String>,
    /// On Kubernetes: the pod's RuntimeClass. Default, or if it is empty: the cluster's own.
    pub runtime_class: Option<String>,
    /// What keeps the container alive. Default `["tail", "-f", "/dev/null"]`.
    pub idle: Option<Command>,
    /// Start the image's own entrypoint and command in place of the idle command.
    #[serde(default)]
    pub entrypoint: bool,
    /// The main process, in place of the image's entrypoint, as in Kubernetes.
    pub command: Option<Vec<String>>,
    /// Arguments for `command` or the image's entrypoint, in place of the image's own.
    pub args: Option<Vec<String>>,
    /// What steps wait for: a command that exits 0, `{ tcp = 5432 }` or `{ http = "/", port = 80 }`.
    pub ready: Option<Ready>,
    /// How long `ready` may take (default 2m), or an init container may run (default 1h).
    pub start_timeout: Option<String>,
    /// A read-only root filesystem.
    #[serde(default)]
    pub read_only: bool,
    /// Where the pod mounts a disk-backed emptyDir.
    #[serde(default)]
    pub empty_dirs: Vec<Directory>,
    /// Where it mounts an emptyDir in memory. Not charged.
    #[serde(default)]
    pub memory_dirs: Vec<Directory>,
    /// Where it mounts a persistent volume, which starts empty. Not charged.
    #[serde(default)]
    pub volumes: Vec<Directory>,
    /// Local trees, read-only. Not charged.
    #[serde(default)]
    pub mounts: Vec<LocalTree>,
    /// Read-only files that are there from the start, as a ConfigMap's are. Charged, unless secret.
    #[serde(default)]
    pub files: Vec<File>,
    /// A floor for the request.
    pub minimum: Option<Scalar>,
    /// How many pods of this service one sample runs. Default 1.
    pub pods_per_sample: Option<u32>,
    /// The module-level integer that holds the request in a Python generator.
    pub constant: Option<String>,
    /// The unit of that constant, such as `Mi`. Default `Gi`.
    pub constant_unit: Option<String>,
    /// Its name under `services:` in a Helm values file or a Compose file; or, with a leading dot, the path to its
    /// `resources` or to the map that holds them, where `.` is the top level.
    pub values_key: Option<String>,
    /// The keys of further places that get this request. Each is one more pod in the Kueue quota.
    #[serde(default)]
    pub also: Vec<String>,
    /// In manifests: the object, such as `Deployment/web`, where several have its container.
    pub object: Option<String>,
    /// In manifests: the container's name. Default: the service's.
    pub container: Option<String>,
    /// The ordinary work, run in order.
    #[serde(default)]
    pub steps: Vec<Step>,
    /// What a bad day adds to the ordinary work.
    #[serde(default)]
    pub tails: Vec<Tail>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub name: String,
    /// Files to put in the container before the command runs.
    #[serde(default)]
    pub files: Vec<File>,
    /// The command.
    pub run: Option<Command>,
    /// In place of a command: only watch the container for this long, or until its `"end"`.
    pub wait: Option<String>,
    /// Default: the service's user.
    pub user: Option<String>,
    /// Default: the service's working directory.
    pub workdir: Option<String>,
    /// Added to the service's environment. Values are never recorded.
    #[serde(default)]
    pub env: IndexMap<String, String>,
    /// The time limit, such as `10m`. Default 1h.
    pub timeout: Option<String>,
    /// The exit code that means success. Default 0.
    pub exit_code: Option<u8>,
    /// Its output counts as the container's log, as a Job's does.
    #[serde(default)]
    pub log: bool,
}

/// A staged file. It takes one of `text`, `from` and `tar`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// Where it goes: absolute, or from the step's working directory.
    pub path: String,
    /// Its content.
    pub text: Option<String>,
    /// A local file to copy, relative to the workload file.
    pub from: Option<String>,
    /// Files to pack into a tar archive at `path`.
    pub tar: Option<Vec<File>>,
    /// `user` or `user:group`, by name or number. Default root.
    pub owner: Option<String>,
    /// Octal, as a string. Default "0644".
    pub mode: Option<String>,
    /// Among a service's `files`: it stands for a Secret, and so is not charged.
    #[serde(default)]
    pub secret: bool,
}

/// A tail takes one of `steps`, `copy_up`, `allow` and `growth_of`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tail {
    pub name: String,
    /// Measured: these run after the ordinary steps, and their largest rise counts.
    pub steps: Option<Vec<Step>>,
    /// Sized from the image: what rewriting this tree would cost.
    pub copy_up: Option<String>,
    /// Declared: a size that cannot be measured. Needs a reason.
    pub allow: Option<Scalar>,
    /// Projected: the rate at which the ordinary step of this name grew. Needs `over`.
    pub growth_of: Option<String>,
    /// How long that growth goes on, such as `7d`: up to a year.
    pub over: Option<String>,
    /// Why the tail is there, or is not counted. Reports show it.
    pub reason: Option<String>,
    /// The image may lack the tree, or the command of the first step.
    #[serde(default)]
    pub optional: bool,
    /// `false` shows the tail but leaves it out of the sum. Needs a reason.
    pub counted: Option<bool>,
}

/// An argv, or one string for `sh -c`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of strings, or one string for `sh -c`")]
pub enum Command {
    Shell(String),
    Argv(Vec<String>),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or the name of a Docker network")]
pub enum Network {
    Enabled(bool),
    Named(String),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a number")]
pub enum Scalar {
    Text(String),
    Integer(i64),
    Float(f64),
}

impl Service {
    pub fn role(&self) -> Role {
        match self.init {
            None | Some(Init::Enabled(false)) => Role::Main,
            Some(Init::Enabled(true)) => Role::Init,
            Some(Init::Lasting(_)) => Role::Sidecar,
        }
    }

    /// Whether its main process is more than an idle command.
    pub fn has_own_process(&self) -> bool {
        self.entrypoint || self.command.is_some() || self.role() == Role::Init
    }
}

impl Scalar {
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Integer(number) => number.to_string(),
            Self::Float(number) => number.to_string(),
        }
    }
}

impl Var {
    pub fn table(&self) -> VarTable {
        match self {
            Self::Default(value) => VarTable { default: Some(value.clone()), ..Default::default() },
            Self::Table(table) => table.clone(),
        }
    }
}

/// By hand, since an untagged derive would swallow the name of a misspelt key.
impl<'de> Deserialize<'de> for Var {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_untagged::UntaggedEnumVisitor::new()
            .expecting("a string or a table")
            .string(|value| Ok(Self::Default(value.to_owned())))
            .map(|table| table.deserialize().map(Self::Table))
            .deserialize(deserializer)
    }
}
