//! The workload file as it is written. The doc comments become the JSON Schema's descriptions.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::raw_pod::{Directory, Init, LocalTree, RawReady};
use crate::record::Role;

/// The newest workload format that this release reads.
pub const FORMAT: u32 = 1;

/// A layersize workload: the images to start, what to run in them, and how to size the result.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    /// The version of this file's format: 1.
    pub format: u32,
    /// The workload's name, which its result files are named after.
    pub name: String,
    /// The text that opens the description that `report --format pull-request` writes.
    pub background: Option<String>,
    /// How many digits of the commit hash from --pin `{{pin}}` stands for. A shorter --pin is
    /// completed from the tags of local images.
    pub pin_length: Option<usize>,
    /// The variables that --set may change. Write `{{NAME}}` for a variable's value, and `{{{{` for
    /// a literal `{{`.
    #[serde(default)]
    pub vars: IndexMap<String, Var>,
    /// The settings that turn a measurement into a request.
    #[serde(default)]
    pub policy: Policy,
    /// The node that the pods run on. If it is set, reports have a section on the node's capacity.
    pub node: Option<Node>,
    /// The services to measure, by name. Each service is one container.
    pub services: IndexMap<String, Service>,
}

/// A variable is either its default value, or a table that says where its value comes from.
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
    /// A regular expression for the value. If no value is given, the one that matches is found
    /// among the tags of local images.
    pub wildcard: Option<String>,
    /// If true, the value is never recorded or shown. Only commands, environments and the `text` of
    /// files may use it.
    #[serde(default)]
    pub secret: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// The factor that the worst case is multiplied by: a decimal of at least 1. Default 2.
    pub margin: Option<Scalar>,
    /// Requests are rounded up to a multiple of this size. Default 1Gi.
    pub round_to: Option<Scalar>,
    /// If set, a limit of this many times the request is written too, and a `sizeLimit` for each
    /// emptyDir. Default: no limit.
    pub limit: Option<Scalar>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Node {
    /// The size of the node's volume.
    pub disk: Scalar,
    /// The node's allocatable ephemeral storage. Default: the disk less the eviction threshold.
    pub allocatable_disk: Option<Scalar>,
    /// The node's allocatable memory.
    pub allocatable_memory: Scalar,
    /// The space that images take on the disk. Default: the images of the largest measured pin,
    /// times `pins`.
    pub images: Option<Scalar>,
    /// How many versions (pins) of the images the node holds. It is used only if `images` is not
    /// set. Default 1.
    pub pins: Option<u32>,
    /// The name of the setting that makes the disk larger. A report names it when the disk must
    /// grow.
    pub disk_setting: Option<String>,
    /// Disk pressure starts when less than this share is free. Default 10%.
    pub eviction_threshold: Option<String>,
    /// How many samples of an eval run at once. It is used to compute the Kueue quota. Default 1.
    pub samples: Option<u32>,
    /// The most pods that the node takes. Default 110.
    pub max_pods: Option<u32>,
    /// How many inodes the node's disk has. Default: one for each 16 KiB.
    pub inodes: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// The image to measure.
    pub image: String,
    /// The name of the service's pod. Services that name the same pod run together. Default: a pod
    /// of its own.
    pub pod: Option<String>,
    /// `true` makes this an init container, which runs to its end before the others start.
    /// `"sidecar"` makes it start first and keep running.
    pub init: Option<Init>,
    /// The text in the Action column of a report's table. Default: the names of the steps.
    pub action: Option<String>,
    /// The directory that steps run in. Default: the image's working directory.
    pub workdir: Option<String>,
    /// The user that steps run as. Default: the image's user.
    pub user: Option<String>,
    /// The container's environment. Values are never recorded.
    #[serde(default)]
    pub env: IndexMap<String, String>,
    /// The container's memory limit.
    pub memory: Option<Scalar>,
    /// The container's network: `true` for Docker's default network, or the name of a network.
    /// Default: none.
    pub network: Option<Network>,
    /// The OCI runtime to use when measuring on Docker. Default: the engine's own.
    pub runtime: Option<String>,
    /// The pod's RuntimeClass when measuring on Kubernetes. If it is unset or empty, the cluster's
    /// default is used.
    pub runtime_class: Option<String>,
    /// The command that keeps the container alive while steps run. Default
    /// `["tail", "-f", "/dev/null"]`.
    pub idle: Option<Command>,
    /// If true, the image's own entrypoint and command are started in place of the `idle` command.
    #[serde(default)]
    pub entrypoint: bool,
    /// The container's main process. It replaces the image's entrypoint, as in Kubernetes.
    pub command: Option<Vec<String>>,
    /// The arguments for `command` or for the image's entrypoint. They replace the image's own.
    pub args: Option<Vec<String>>,
    /// The check that must pass before steps start: a command that exits 0, `{ tcp = 5432 }` or
    /// `{ http = "/", port = 80 }`.
    pub ready: Option<RawReady>,
    /// How long `ready` may take (default 2m), or an init container may run (default 1h).
    pub start_timeout: Option<String>,
    /// If true, the container's root filesystem is read-only.
    #[serde(default)]
    pub read_only: bool,
    /// The directories where a disk-backed emptyDir is mounted. They count as ephemeral storage.
    #[serde(default)]
    pub empty_dirs: Vec<Directory>,
    /// The directories where a memory-backed emptyDir is mounted. They do not count as ephemeral
    /// storage.
    #[serde(default)]
    pub memory_dirs: Vec<Directory>,
    /// The directories where a persistent volume is mounted. Each starts empty, and does not count
    /// as ephemeral storage.
    #[serde(default)]
    pub volumes: Vec<Directory>,
    /// Local directories or files that the container gets a read-only copy of. They do not count as
    /// ephemeral storage.
    #[serde(default)]
    pub mounts: Vec<LocalTree>,
    /// Read-only files that are there from the start, as a ConfigMap's are. They count as ephemeral
    /// storage unless they are `secret`.
    #[serde(default)]
    pub files: Vec<File>,
    /// The smallest request to recommend, whatever is measured.
    pub minimum: Option<Scalar>,
    /// How many pods of this service one sample of an eval runs. Default 1.
    pub pods_per_sample: Option<u32>,
    /// The name of the module-level integer that holds the request in a Python generator.
    pub constant: Option<String>,
    /// The unit of the integer that `constant` names, such as `Mi`. Default `Gi`.
    pub constant_unit: Option<String>,
    /// The service's name under `services:` in a Helm values file or a Compose file. With a leading
    /// dot, it is instead the path to the service's `resources` or to the map that holds them,
    /// where `.` is the top level.
    pub values_key: Option<String>,
    /// The keys of further places that get the same request, written as `values_key` is. Each
    /// counts as one more pod in the Kueue quota.
    #[serde(default)]
    pub also: Vec<String>,
    /// The object in the manifests, such as `Deployment/web`, that has the container. It is needed
    /// where several objects have a container of that name.
    pub object: Option<String>,
    /// The container's name in the manifests. Default: the service's name.
    pub container: Option<String>,
    /// The steps of the service's ordinary work, which run in order.
    #[serde(default)]
    pub steps: Vec<Step>,
    /// The tails. Each is something that a bad day adds to the ordinary work, such as a heap dump.
    #[serde(default)]
    pub tails: Vec<Tail>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub name: String,
    /// The files to put in the container before the command runs.
    #[serde(default)]
    pub files: Vec<File>,
    /// The command to run in the container.
    pub run: Option<Command>,
    /// Instead of running a command, the step watches the container for this long. With `"end"`, it
    /// watches until the main process ends.
    pub wait: Option<String>,
    /// The user that the command runs as. Default: the service's user.
    pub user: Option<String>,
    /// The directory that the command runs in. Default: the service's working directory.
    pub workdir: Option<String>,
    /// The variables that this step adds to the service's environment. Values are never recorded.
    #[serde(default)]
    pub env: IndexMap<String, String>,
    /// The time limit, such as `10m`. Default 1h.
    pub timeout: Option<String>,
    /// The exit code that means success. Default 0.
    pub exit_code: Option<u8>,
    /// If true, the command's output counts as the container's log, as a Job's output does.
    #[serde(default)]
    pub log: bool,
}

/// A file to put in the container. It takes one of `text`, `from` and `tar`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// The file's path in the container: absolute, or relative to the step's working directory.
    pub path: String,
    /// The file's content.
    pub text: Option<String>,
    /// A local file to copy, relative to the workload file.
    pub from: Option<String>,
    /// The files to pack into a tar archive at `path`.
    pub tar: Option<Vec<File>>,
    /// The file's owner, as `user` or `user:group`, by name or number. Default root.
    pub owner: Option<String>,
    /// The file's permissions, as a string of octal digits. Default "0644".
    pub mode: Option<String>,
    /// If true, the file stands for a Secret, and so does not count as ephemeral storage. Only a
    /// service's own `files` may set this.
    #[serde(default)]
    pub secret: bool,
}

/// A tail is something that a bad day adds to the ordinary work, such as a heap dump. It takes one
/// of `steps`, `copy_up`, `allow` and `growth_of`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tail {
    pub name: String,
    /// The steps that measure the tail. They run after the ordinary steps, and the largest rise in
    /// size during them counts.
    pub steps: Option<Vec<Step>>,
    /// A tree in the image. The tail is what rewriting all of that tree would add to the writable
    /// layer.
    pub copy_up: Option<String>,
    /// A size that you declare, for something that cannot be measured. It needs a `reason`.
    pub allow: Option<Scalar>,
    /// The name of an ordinary step. The tail is that step's rate of growth, continued for the time
    /// in `over`.
    pub growth_of: Option<String>,
    /// How long the growth of the `growth_of` step goes on, such as `7d`. It may be up to a year.
    pub over: Option<String>,
    /// The reason why the tail is there, or why it is not counted. Reports show it.
    pub reason: Option<String>,
    /// If true, it is no failure for the image to lack the `copy_up` tree, or the command of the
    /// tail's first step.
    #[serde(default)]
    pub optional: bool,
    /// If false, reports show the tail but leave it out of the worst case. It then needs a
    /// `reason`.
    pub counted: Option<bool>,
}

/// A command is a list of a program and its arguments, or one string for `sh -c`.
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

    /// Returns whether the service's main process does work of its own, instead of only keeping the
    /// container alive.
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
    /// Returns the variable in its long form, as a table, however it was written.
    pub fn table(&self) -> VarTable {
        match self {
            Self::Default(value) => VarTable { default: Some(value.clone()), ..Default::default() },
            Self::Table(table) => table.clone(),
        }
    }
}

/// This is not derived, since the error of an untagged derive would not name a misspelt key.
impl<'de> Deserialize<'de> for Var {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_untagged::UntaggedEnumVisitor::new()
            .expecting("a string or a table")
            .string(|value| Ok(Self::Default(value.to_owned())))
            .map(|table| table.deserialize().map(Self::Table))
            .deserialize(deserializer)
    }
}
