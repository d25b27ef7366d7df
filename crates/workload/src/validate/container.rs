//! Validates the keys that describe a service's container: its main process, hook and probes, its
//! environment, its network and its mounts.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use model::record::Role;
use units::Span;

use super::steps::DEFAULT_TIMEOUT;
use super::{Validator, require_label};
use crate::env_file::{self, Variables};
use crate::mistake::{Checked, KeyPath, parsed};
use crate::pod::is_host_name;
use crate::raw_pod::{Directory, LocalTree, RawProbe, RawReady, ReadyPort};
use crate::{
    Action, Content, MainProcess, Mount, Ready, RepeatedProbe, StagedFile, Step, StepOrigin,
    Volume, VolumeKind, digest, raw,
};

pub const DEFAULT_TIME_TO_GET_READY: Span = Span::seconds(120);
const DEFAULT_PROBE_PERIOD: Span = Span::seconds(10);
const DEFAULT_PROBE_TIMEOUT: Span = Span::seconds(1);
/// The shortest `periodSeconds` that Kubernetes allows for a liveness or readiness probe.
const SHORTEST_PROBE_PERIOD: Span = Span::seconds(1);
const MAX_PROBES: usize = 8;

impl Validator<'_> {
    pub fn main_process(&mut self, key_path: &KeyPath, raw: &raw::Service) -> Checked<MainProcess> {
        if raw.has_own_process() {
            key_path.at("idle").require(
                raw.idle.is_none(),
                "`idle` is for a service with no `entrypoint`, `command` or `init = true`",
            )?;
            if let Some(argv) = &raw.command {
                let has_program = argv.first().is_some_and(|word| !word.is_empty());
                key_path.at("command").require(has_program, "the command is empty")?;
            }
            let mut words = |key, words: &Option<Vec<String>>| {
                words.as_ref().map(|words| self.words(&key_path.at(key), words)).transpose()
            };
            let command = words("command", &raw.command)?;
            let args = words("args", &raw.args)?;
            return Ok(MainProcess::Entrypoint { command, args });
        }
        key_path
            .at("args")
            .require(raw.args.is_none(), "`args` needs `entrypoint = true`, or a `command`")?;
        Ok(MainProcess::Idle(match &raw.idle {
            Some(idle) => self.command(&key_path.at("idle"), idle)?.argv(),
            None => ["tail", "-f", "/dev/null"].map(String::from).into(),
        }))
    }

    /// Returns the steps that follow each start of the container, in the kubelet's order.
    pub fn start_up(&mut self, key_path: &KeyPath, raw: &raw::Service) -> Checked<Vec<Step>> {
        let time_at = |key, text: &Option<String>| {
            text.as_ref().map(|text| parsed::<Span>(&key_path.at(key), text)).transpose()
        };
        let start_timeout = time_at("start_timeout", &raw.start_timeout)?;
        let startup_timeout = time_at("startup_timeout", &raw.startup_timeout)?;
        key_path
            .at("startup_timeout")
            .require(startup_timeout.is_none() || raw.startup.is_some(), "this is for `startup`")?;
        let time_to_run = start_timeout.unwrap_or(DEFAULT_TIMEOUT);
        if raw.role() == Role::Init {
            require_plain_init_container(key_path, raw)?;
            return Ok(vec![Step::implied(StepOrigin::Init, Action::WaitForEnd, time_to_run)]);
        }
        key_path.at("start_timeout").require(
            start_timeout.is_none() || raw.ready.is_some() || raw.post_start.is_some(),
            "this is for `ready`, for `post_start`, or for an init container",
        )?;
        let mut steps = Vec::new();
        if let Some(hook) = &raw.post_start {
            let action = Action::Run(self.command(&key_path.at("post_start"), hook)?);
            steps.push(Step::implied(StepOrigin::PostStart, action, time_to_run));
        }
        for (origin, key, check, timeout) in [
            (StepOrigin::Startup, "startup", &raw.startup, startup_timeout),
            (StepOrigin::Ready, "ready", &raw.ready, start_timeout),
        ] {
            let Some(check) = check else { continue };
            let action = Action::WaitUntil(self.ready(&key_path.at(key), check)?);
            steps.push(Step::implied(origin, action, timeout.unwrap_or(DEFAULT_TIME_TO_GET_READY)));
        }
        Ok(steps)
    }

    pub fn probes(&mut self, key_path: &KeyPath, raw: &[RawProbe]) -> Checked<Vec<RepeatedProbe>> {
        key_path.require(
            raw.len() <= MAX_PROBES,
            format!("a service takes at most {MAX_PROBES} probes"),
        )?;
        let mut probes = Vec::new();
        for (index, probe) in raw.iter().enumerate() {
            let key_path = key_path.at(index);
            let period = match &probe.every {
                Some(text) => parsed(&key_path.at("every"), text)?,
                None => DEFAULT_PROBE_PERIOD,
            };
            key_path.at("every").require(
                period >= SHORTEST_PROBE_PERIOD,
                format!("a probe runs at most every {SHORTEST_PROBE_PERIOD}"),
            )?;
            let timeout = match &probe.timeout {
                Some(text) => parsed(&key_path.at("timeout"), text)?,
                None => DEFAULT_PROBE_TIMEOUT,
            };
            key_path.at("timeout").require(
                timeout >= DEFAULT_PROBE_TIMEOUT,
                format!("Kubernetes gives a probe at least {DEFAULT_PROBE_TIMEOUT}"),
            )?;
            let command = self.command(&key_path.at("run"), &probe.run)?;
            probes.push(RepeatedProbe { command, period, timeout });
        }
        Ok(probes)
    }

    fn ready(&mut self, key_path: &KeyPath, raw: &RawReady) -> Checked<Ready> {
        let command = match raw {
            RawReady::Shell(script) => raw::Command::Shell(script.clone()),
            RawReady::Argv(argv) => raw::Command::Argv(argv.clone()),
            RawReady::Port(port) => return self.ready_port(key_path, port),
        };
        self.command(key_path, &command).map(Ready::Command)
    }

    fn ready_port(&mut self, key_path: &KeyPath, raw: &ReadyPort) -> Checked<Ready> {
        let port = match (raw.tcp, &raw.http, raw.port) {
            (Some(port @ 1..), None, None) | (None, Some(_), Some(port @ 1..)) => port,
            (None, Some(_), None) => 80,
            _ => {
                return Err(
                    key_path.mistake("write { tcp = 5432 }, or { http = \"/health\", port = 80 }")
                );
            }
        };
        let http_path = self.optional_text(&key_path.at("http"), &raw.http)?;
        let is_path = |path: &String| {
            path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic())
        };
        key_path.at("http").require(
            http_path.as_ref().is_none_or(is_path),
            "this must be a path, such as /health",
        )?;
        Ok(Ready::Port { port, http_path })
    }

    /// Returns the container's environment. A later file overrides an earlier one, and `env`
    /// overrides them all.
    pub fn service_env(
        &mut self,
        key_path: &KeyPath,
        raw: &raw::Service,
    ) -> Checked<Vec<(String, String)>> {
        let mut variables = Variables::default();
        for (index, file) in raw.env_files.iter().enumerate() {
            let key_path = key_path.at("env_files").at(index);
            let file = file.table();
            key_path.require(!file.path.is_empty(), "the path is empty")?;
            let path = self.directory.join(self.private_text(&key_path, &file.path)?);
            if !self.values_required || (file.required == Some(false) && !path.exists()) {
                continue;
            }
            if variables.project.is_empty() {
                variables.project = env_file::of_project(self.raw, self.directory)
                    .map_err(|error| KeyPath::default().at("vars_file").mistake(error))?;
            }
            let format = file.format.unwrap_or_default();
            variables.read(&path, format).map_err(|error| key_path.mistake(error))?;
        }
        self.put_into_env_files.extend(variables.referred_to);
        variables.values.extend(self.env(&key_path.at("env"), &raw.env)?);
        Ok(variables.values.into_iter().collect())
    }

    pub fn env(
        &mut self,
        key_path: &KeyPath,
        raw: &IndexMap<String, String>,
    ) -> Checked<Vec<(String, String)>> {
        let entries = raw.iter().map(|(name, value)| {
            let key_path = key_path.at(name);
            key_path.require(
                !name.is_empty() && !name.contains('='),
                "this is not a variable's name",
            )?;
            Ok((name.clone(), self.private_text(&key_path, value)?))
        });
        entries.collect()
    }

    pub fn network(&mut self, key_path: &KeyPath, raw: &raw::Service) -> Checked<Option<String>> {
        let key_path = key_path.at("network");
        let network = match &raw.network {
            None | Some(raw::Network::Enabled(false)) => return Ok(None),
            Some(raw::Network::Enabled(true)) => "default".to_owned(),
            Some(raw::Network::Named(name)) => self.recorded_text(&key_path, name)?,
        };
        key_path.require(
            !self.raw.together,
            "pods that run `together` have a private network with no way out: remove `network`",
        )?;
        Ok(Some(network))
    }

    pub fn hostnames(&self, key_path: &KeyPath, names: &[String]) -> Checked<Vec<String>> {
        key_path.require(
            names.is_empty() || self.raw.together,
            "only pods that run at once can find each other: set `together = true` at the top",
        )?;
        for (index, name) in names.iter().enumerate() {
            require_host_name(&key_path.at(index), name)?;
        }
        Ok(names.to_vec())
    }

    pub fn host_aliases(key_path: &KeyPath, raw: &raw::Service) -> Checked<Vec<(String, IpAddr)>> {
        let mut aliases = Vec::new();
        for (name, address) in &raw.host_aliases {
            let key_path = key_path.at("host_aliases").at(name);
            require_host_name(&key_path, name)?;
            let not_an_address = |_| key_path.mistake(format!("`{address}` is not an IP address"));
            aliases.push((name.clone(), address.parse().map_err(not_an_address)?));
        }
        Ok(aliases)
    }

    pub fn mounts(
        &mut self,
        key_path: &KeyPath,
        service: &str,
        raw: &raw::Service,
    ) -> Checked<Vec<Mount>> {
        let mut mounts = IndexMap::new();
        for (key, directories, kind) in [
            ("empty_dirs", &raw.empty_dirs, VolumeKind::EmptyDir),
            ("memory_dirs", &raw.memory_dirs, VolumeKind::Memory),
            ("volumes", &raw.volumes, VolumeKind::Persistent),
        ] {
            for (index, directory) in directories.iter().enumerate() {
                let key_path = key_path.at(key).at(index);
                let mount = self.directory(&key_path, service, directory, kind.clone())?;
                add_mount(&mut mounts, &key_path, mount)?;
            }
        }
        for (index, tree) in raw.mounts.iter().enumerate() {
            let key_path = key_path.at("mounts").at(index);
            add_mount(&mut mounts, &key_path, self.local_tree(&key_path, service, tree)?)?;
        }
        Ok(mounts.into_values().collect())
    }

    pub fn mounted_files(
        &mut self,
        key_path: &KeyPath,
        raw: &[raw::File],
    ) -> Checked<Vec<StagedFile>> {
        let mut files: Vec<StagedFile> = Vec::new();
        for (index, raw) in raw.iter().enumerate() {
            let key_path = key_path.at(index);
            self.absolute_path(&key_path.at("path"), &raw.path)?;
            let file = self.file(&key_path, raw, false)?;
            key_path.require(
                !matches!(file.content, Content::Tar(_)),
                "only a step's file can be a `tar`",
            )?;
            let is_taken =
                files.iter().any(|other| Path::new(&other.path) == Path::new(&file.path));
            key_path.at("path").require(!is_taken, "another file has this path")?;
            files.push(file);
        }
        Ok(files)
    }

    fn directory(
        &mut self,
        key_path: &KeyPath,
        service: &str,
        raw: &Directory,
        kind: VolumeKind,
    ) -> Checked<Mount> {
        let shared = match raw {
            Directory::Private(path) => {
                return Ok(private_mount(service, self.absolute_path(key_path, path)?, kind));
            }
            Directory::Shared(shared) => shared,
        };
        require_label(&key_path.at("name"), &shared.name)?;
        let sub_path = self.optional_text(&key_path.at("sub_path"), &shared.sub_path)?;
        let stays_inside =
            |path: &String| path.split('/').all(|part| !matches!(part, "" | "." | ".."));
        key_path.at("sub_path").require(
            sub_path.as_ref().is_none_or(stays_inside),
            "this must be a relative path with no `..`",
        )?;
        let path = self.absolute_path(&key_path.at("path"), &shared.path)?;
        Ok(Mount { volume: Volume { name: shared.name.clone(), kind }, path, sub_path })
    }

    fn local_tree(&mut self, key_path: &KeyPath, service: &str, raw: &LocalTree) -> Checked<Mount> {
        let local = self.directory.join(&raw.from);
        let hash = digest::of_tree(&local).map_err(|error| {
            key_path.at("from").mistake(format!("cannot read {}: {error}", local.display()))
        })?;
        self.local_files.push(hash);
        // A volume is a directory, so a lone file goes inside it.
        let sub_path = local.is_file().then(|| "file".to_owned());
        let path = self.absolute_path(&key_path.at("path"), &raw.path)?;
        Ok(Mount { sub_path, ..private_mount(service, path, VolumeKind::Tree(local)) })
    }
}

fn require_plain_init_container(key_path: &KeyPath, raw: &raw::Service) -> Checked<()> {
    let is_run = |tail: &raw::Tail| {
        tail.steps.is_some() || tail.growth_of.is_some() || tail.restarts.is_some()
    };
    let has_checks = raw.ready.is_some() || raw.startup.is_some() || !raw.probes.is_empty();
    let has_commands =
        !raw.steps.is_empty() || raw.post_start.is_some() || raw.tails.iter().any(is_run);
    key_path.require(
        !has_checks && !has_commands,
        "an init container only runs its `command` to the end: it takes no steps, no hook, no \
         probes and no `ready`, and only `copy_up` and `allow` tails",
    )
}

fn require_host_name(key_path: &KeyPath, name: &str) -> Checked<()> {
    key_path.require(is_host_name(name), format!("`{name}` is not a host name such as db.shop"))
}

/// Makes the mount of a volume that only `service` sees. The spaces in the volume's name mark it as
/// private.
fn private_mount(service: &str, path: String, kind: VolumeKind) -> Mount {
    Mount { volume: Volume { name: format!("{path} of {service}"), kind }, path, sub_path: None }
}

fn add_mount(
    mounts: &mut IndexMap<PathBuf, Mount>,
    key_path: &KeyPath,
    mount: Mount,
) -> Checked<()> {
    let is_taken = mounts.contains_key(Path::new(&mount.path));
    key_path.require(!is_taken, format!("something else is mounted at {}", mount.path))?;
    key_path.require(Path::new(&mount.path).parent().is_some(), "nothing can be mounted at /")?;
    mounts.insert(PathBuf::from(&mount.path), mount);
    Ok(())
}
