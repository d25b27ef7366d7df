//! The steps and tails of a workload file, as they are written.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::raw_values::{Command, Scalar};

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
