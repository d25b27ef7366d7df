//! A workload that has been validated, with its variables filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use model::record::{LogRotation, Node, Policy, Role, ServicePolicy};
use sha2::{Digest, Sha256};
use units::{Bytes, Pin};

use super::work::{Action, RepeatedProbe, StagedFile, Step, StepOrigin, Tail};

const MAX_READABLE_NAME: usize = 120;

#[derive(Debug)]
pub struct Workload {
    pub name: String,
    /// A hash of what the file means. Comments, layout and encoding do not change it.
    pub hash: String,
    pub background: Option<String>,
    pub pin: Option<Pin>,
    /// The value of every variable that is not secret.
    pub variables: BTreeMap<String, String>,
    /// The names in `variables` whose values came from `--set`, the environment or `vars_file`.
    pub given_variables: BTreeSet<String>,
    /// The name and the value of each secret: the secret variables, and what a name marks as secret
    /// inside a command or an environment value.
    pub secrets: Vec<(String, String)>,
    pub policy: Policy,
    pub node: Option<Node>,
    /// Whether all pods run at once, on a private network.
    pub is_together: bool,
    pub log_rotation: Option<LogRotation>,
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
    pub groups: Vec<u32>,
    pub fs_group: Option<u32>,
    pub env: Vec<(String, String)>,
    pub network: Option<String>,
    pub hostnames: Vec<String>,
    pub host_aliases: Vec<(String, IpAddr)>,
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
    /// What the real container has, and this workload leaves out.
    pub not_carried: Vec<String>,
    /// The steps that follow each start of the container: its postStart hook and its startup and
    /// readiness checks or, for an init container, the wait for its end.
    pub start_up: Vec<Step>,
    pub probes: Vec<RepeatedProbe>,
    pub steps: Vec<Step>,
    /// The service's own tails come first, and then those of the others in its group.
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

    /// Returns the words that the workload gives, which may follow the image's own entrypoint.
    pub fn words(&self) -> Vec<String> {
        match self {
            Self::Idle(argv) => argv.clone(),
            Self::Entrypoint { command, args } => {
                command.iter().chain(args).flatten().cloned().collect()
            }
        }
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

impl Service {
    /// Returns the libraries that the service's `env` has the dynamic loader put into every program.
    pub fn preload(&self) -> Option<&str> {
        let (_, libraries) = self.env.iter().find(|(name, _)| name == "LD_PRELOAD")?;
        Some(libraries.as_str()).filter(|libraries| !libraries.is_empty())
    }

    pub fn pod_name(&self) -> &str {
        self.pod.as_ref().unwrap_or(&self.name)
    }

    pub fn mount_at(&self, path: &str) -> Option<&Mount> {
        self.mounts.iter().find(|mount| Path::new(&mount.path) == Path::new(path))
    }

    /// Says whether the main process's end is part of its ordinary work, as a Job's or an init
    /// container's is.
    pub fn runs_to_end(&self) -> bool {
        self.start_up.iter().chain(&self.steps).any(Step::waits_for_the_end)
    }

    /// Says whether any step waits for the main process to end, even a tail's.
    pub fn may_end(&self) -> bool {
        self.all_steps().any(Step::waits_for_the_end)
    }

    pub fn has_restarts(&self) -> bool {
        self.tails.iter().any(|tail| tail.restarts().is_some())
    }

    pub fn has_hook(&self) -> bool {
        self.start_up.iter().any(|step| step.origin == StepOrigin::PostStart)
    }

    /// Returns the steps that do real work, rather than only watch or copy files in, and that count
    /// towards the request.
    pub(super) fn working_steps(&self) -> impl Iterator<Item = &Step> {
        let in_tails = self.tails.iter().filter(|tail| tail.counted).flat_map(Tail::steps);
        let commands = in_tails.filter(|step| matches!(step.action, Action::Run(_)));
        let is_work = |step: &&Step| matches!(step.action, Action::Run(_) | Action::WaitForEnd);
        self.steps.iter().filter(is_work).chain(commands)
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

impl Workload {
    /// Returns the default name of the result file. It differs for each pin, set of variables,
    /// subset of services and platform, so that one result does not overwrite another.
    pub fn result_name(&self, platform: Option<&str>) -> String {
        let mut parts = vec![self.name.as_str()];
        parts.extend(self.pin.as_ref().map(|pin| pin.short()));
        parts.extend(self.variables.values().map(String::as_str).filter(|value| !value.is_empty()));
        if !self.omitted_services.is_empty() {
            parts.extend(self.services.iter().map(|service| service.name.as_str()));
        }
        parts.extend(platform);

        let is_safe = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        let joined = parts.join("-");
        let safe =
            joined.chars().map(|c| if is_safe(&c) { c } else { '_' }).take(MAX_READABLE_NAME);
        let mut name = safe.collect::<String>().trim_start_matches(['.', '-']).to_owned();
        // Replacing and cutting characters can make two names equal, so a hash keeps them apart.
        if name != self.name {
            name += &format!("-{}", hex::encode(&Sha256::digest(parts.join("\0"))[..4]));
        }
        name + ".json"
    }
}
