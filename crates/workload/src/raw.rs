//! The workload file as it is written. The doc comments become the JSON Schema's descriptions.

use indexmap::IndexMap;
use model::record::Role;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::raw_pod::{Directory, Init, LocalTree, RawProbe, RawReady};

pub use super::raw_pod::{Command, Network, Scalar};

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
    /// A file of `NAME=VALUE` lines, such as `.env`, relative to this one. If it is there, it gives
    /// the values that the environment lacks, to `vars` and to references in `env_files`.
    pub vars_file: Option<String>,
    /// The settings that turn a measurement into a request.
    #[serde(default)]
    pub policy: Policy,
    /// The node that the pods run on. If it is set, reports have a section on the node's capacity.
    pub node: Option<Node>,
    /// If true, all pods run at once until the last step of any has ended. They share a private
    /// network with no way out, and find each other by their `hostnames`.
    #[serde(default)]
    pub together: bool,
    /// The kubelet's log rotation. Default: in a cluster, the kubelet's own if we may read it, and
    /// otherwise five files of 10Mi.
    pub logs: Option<Logs>,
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
    /// files may use it. Default: true for a variable that has `env` and no `choices`, and that
    /// stands only in such places.
    pub secret: Option<bool>,
}

/// An env file is either its path, or a table that also says how it is read.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum EnvFile {
    Path(String),
    Table(EnvFileTable),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnvFileTable {
    /// The file's path, relative to the workload file.
    pub path: String,
    /// How its values are written. Default `dotenv`.
    pub format: Option<EnvFormat>,
    /// If false, the file may be missing. Default true.
    pub required: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EnvFormat {
    /// Quotes, comments and references to variables are read as Compose reads them.
    #[default]
    Dotenv,
    /// All that follows a line's first `=` is its value.
    Raw,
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
    /// The most that the platform lets one pod request. `apply` and `check` refuse a larger need.
    /// Default: no maximum.
    pub maximum: Option<Scalar>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Logs {
    /// The size from which a log file is rotated: the kubelet's `containerLogMaxSize`. Default 10Mi.
    pub max_size: Option<Scalar>,
    /// How many log files a container keeps: the kubelet's `containerLogMaxFiles`. Default 5.
    pub max_files: Option<u32>,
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
    /// The space that images take on the disk. Default: the measured images, with each layer once,
    /// and more for each of `pins` that was not measured.
    pub images: Option<Scalar>,
    /// How many versions (pins) of the images the node holds. It is used only if `images` is not
    /// set. Default: those that were measured.
    pub pins: Option<u32>,
    /// Whether the runtime keeps each image's compressed copy. Default true, as in containerd.
    pub keeps_compressed: Option<bool>,
    /// The name of the setting that makes the disk larger. A report names it when the disk must
    /// grow.
    pub disk_setting: Option<String>,
    /// Disk pressure starts when less than this share is free. Default 10%.
    pub eviction_threshold: Option<String>,
    /// How many tasks of an AI evaluation (its samples) run at the same time, each with its own pods.
    /// It is used to compute the Kueue quota. Default 1.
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
    /// The ids of further groups that the pod's processes belong to, as with `supplementalGroups`.
    #[serde(default)]
    pub groups: Vec<u32>,
    /// The id of the group that owns the pod's volumes and `files`, as with `fsGroup`. The pod's
    /// processes belong to it too.
    pub fs_group: Option<u32>,
    /// The container's environment. Values are never recorded.
    #[serde(default)]
    pub env: IndexMap<String, String>,
    /// Files of `NAME=VALUE` lines that are read when the service is measured, and that `env`
    /// overrides. Their values are secret.
    #[serde(default)]
    pub env_files: Vec<EnvFile>,
    /// The container's memory limit.
    pub memory: Option<Scalar>,
    /// The container's network: `true` for Docker's default network, or the name of a network.
    /// Default: none.
    pub network: Option<Network>,
    /// The names under which the other pods find this service's pod. They need `together = true`.
    #[serde(default)]
    pub hostnames: Vec<String>,
    /// Further entries for the pod's /etc/hosts: an IP address for each name.
    #[serde(default)]
    pub host_aliases: IndexMap<String, String>,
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
    /// A command that runs once beside the main process as soon as that has started, as a
    /// `postStart` hook does. The pod's next container waits for it.
    pub post_start: Option<Command>,
    /// The check that must pass before `ready` is tried, as a startup probe must. It is written as
    /// `ready` is.
    pub startup: Option<RawReady>,
    /// How long `startup` may take. Default 2m.
    pub startup_timeout: Option<String>,
    /// The check that must pass before steps start: a command that exits 0, `{ tcp = 5432 }` or
    /// `{ http = "/", port = 80 }`.
    pub ready: Option<RawReady>,
    /// How long `ready` may take (default 2m), or `post_start` or an init container may run
    /// (default 1h).
    pub start_timeout: Option<String>,
    /// The commands that are repeated for as long as the container runs, as exec probes are.
    #[serde(default)]
    pub probes: Vec<RawProbe>,
    /// What the real container has that this workload leaves out, and that may change what it
    /// writes. `init --from` fills this in. Each entry is a doubt until you remove it.
    #[serde(default)]
    pub not_carried: Vec<String>,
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
    /// The doubts that are harmless for this service: for each code, the reason why. Reports show
    /// the reason, and `check --strict` ignores these.
    #[serde(default)]
    pub accept: IndexMap<String, String>,
    /// The steps of the service's ordinary work, which run in order.
    #[serde(default)]
    pub steps: Vec<Step>,
    /// The tails. Each is rare work, such as a heap dump, that is added to the ordinary peak.
    #[serde(default)]
    pub tails: Vec<Tail>,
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

impl EnvFile {
    /// Returns the entry in its long form, as a table, however it was written.
    pub fn table(&self) -> EnvFileTable {
        match self {
            Self::Path(path) => EnvFileTable { path: path.clone(), ..Default::default() },
            Self::Table(table) => table.clone(),
        }
    }
}

/// This is not derived, for the same reason as that of [`Var`].
impl<'de> Deserialize<'de> for EnvFile {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_untagged::UntaggedEnumVisitor::new()
            .expecting("a path or a table")
            .string(|path| Ok(Self::Path(path.to_owned())))
            .map(|table| table.deserialize().map(Self::Table))
            .deserialize(deserializer)
    }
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
    /// watches until the main process ends. With `"quiet"`, it watches until no file in the pod has
    /// grown for 20 s, or until its `timeout`.
    pub wait: Option<String>,
    /// The services of other pods that this step puts to work, such as a database behind a server.
    #[serde(default)]
    pub loads: Vec<String>,
    /// The user that the command runs as. Default: the service's user.
    pub user: Option<String>,
    /// The directory that the command runs in. Default: the service's working directory.
    pub workdir: Option<String>,
    /// The variables that this step adds to the service's environment. Values are never recorded.
    #[serde(default)]
    pub env: IndexMap<String, String>,
    /// The time limit, such as `10m`. Default 1h, or 2m for `wait = "quiet"`.
    pub timeout: Option<String>,
    /// The exit code that means success: the command's, or with `wait = "end"` the main process's.
    /// Default 0.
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

/// A tail is rare work, such as a heap dump, that is added to the ordinary peak. It takes one
/// of `steps`, `restarts`, `copy_up`, `allow` and `growth_of`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tail {
    pub name: String,
    /// The steps that do the tail's extra work. They run after the service's own steps, and the
    /// largest rise in size during them is added to the worst case.
    pub steps: Option<Vec<Step>>,
    /// How many times the main process is started again, as in a crash loop. Each time it gets a
    /// fresh layer and the same emptyDirs.
    pub restarts: Option<u32>,
    /// A tree in the image. The tail is what rewriting all of that tree would add to the writable
    /// layer.
    pub copy_up: Option<String>,
    /// A size that you declare, for something that cannot be measured. It needs a `reason`.
    pub allow: Option<Scalar>,
    /// The path or the name of the emptyDir that takes what `allow` declares, so that its
    /// `sizeLimit` is judged with it.
    #[serde(rename = "in")]
    pub empty_dir: Option<String>,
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
