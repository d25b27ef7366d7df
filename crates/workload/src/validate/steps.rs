//! Validates a service's steps and tails, with their commands and staged files.

use std::path::Path;

use model::record::{EmptyDirRecord, Projection, Trend};
use units::{Bytes, Life, Span};

use super::{Validator, require_name};
use crate::mistake::{Checked, KeyPath, parsed, suggest};
use crate::{
    Action, Command, Content, Mount, StagedFile, Step, StepOrigin, Tail, TailSource, VolumeKind,
    digest, raw,
};

pub const DEFAULT_TIMEOUT: Span = Span::seconds(3600);
/// The default `timeout` of a step that waits for its pod's files to stop growing.
pub const LONGEST_WAIT_FOR_QUIET: Span = Span::seconds(120);

/// The most steps that one service may have, counting its tails'.
const MAX_STEPS: usize = 256;
const MAX_TAILS: usize = 64;
/// The most restarts that a workload may ask to measure. A kubelet waits up to five minutes before
/// each later restart, so more would take hours.
const MAX_RESTARTS: u32 = 10;

impl Validator<'_> {
    fn steps(&mut self, key_path: &KeyPath, raw: &[raw::Step]) -> Checked<Vec<Step>> {
        require_distinct(key_path, raw.iter().map(|step| &step.name))?;
        raw.iter().enumerate().map(|(index, step)| self.step(&key_path.at(index), step)).collect()
    }

    fn step(&mut self, key_path: &KeyPath, raw: &raw::Step) -> Checked<Step> {
        let action = match (&raw.run, &raw.wait) {
            (Some(run), None) => Action::Run(self.command(&key_path.at("run"), run)?),
            (None, Some(wait)) if wait == "end" => Action::WaitForEnd,
            (None, Some(wait)) if wait == "quiet" => Action::WaitForQuiet,
            (None, Some(wait)) => Action::Wait(wait.parse().map_err(|error| {
                key_path.at("wait").mistake(format!("{error}; or write \"end\" or \"quiet\""))
            })?),
            (None, None) if !raw.files.is_empty() => Action::OnlyStage,
            (None, None) => return Err(key_path.mistake("a step needs `run`, `wait` or `files`")),
            (Some(_), Some(_)) => return Err(key_path.mistake("set `run` or `wait`, not both")),
        };
        key_path
            .at("log")
            .require(!raw.log || raw.run.is_some(), "only a step with `run` has output to log")?;
        key_path.at("loads").require(
            raw.loads.is_empty() || matches!(action, Action::Run(_) | Action::WaitForEnd),
            "only a step with `run`, or with `wait = \"end\"`, can put a service to work",
        )?;
        let is_quiet = matches!(action, Action::WaitForQuiet);
        let default_timeout = if is_quiet { LONGEST_WAIT_FOR_QUIET } else { DEFAULT_TIMEOUT };
        let timeout = raw.timeout.as_ref().map(|text| parsed(&key_path.at("timeout"), text));
        Ok(Step {
            name: raw.name.clone(),
            origin: StepOrigin::Steps,
            files: self.files(&key_path.at("files"), &raw.files, false)?,
            action,
            loads: raw.loads.clone(),
            user: self.optional_text(&key_path.at("user"), &raw.user)?,
            workdir: self.workdir(key_path, &raw.workdir)?,
            env: self.env(&key_path.at("env"), &raw.env)?,
            timeout: timeout.transpose()?.unwrap_or(default_timeout),
            exit_code: raw.exit_code.unwrap_or(0),
            is_logged: raw.log,
        })
    }

    fn files(
        &mut self,
        key_path: &KeyPath,
        raw: &[raw::File],
        in_tar: bool,
    ) -> Checked<Vec<StagedFile>> {
        let files = raw.iter().enumerate().map(|(index, file)| {
            key_path.at(index).at("secret").require(
                !file.secret,
                "`secret` is for a service's own `files`: a step's go into its layer",
            )?;
            self.file(&key_path.at(index), file, in_tar)
        });
        files.collect()
    }

    pub fn file(
        &mut self,
        key_path: &KeyPath,
        raw: &raw::File,
        in_tar: bool,
    ) -> Checked<StagedFile> {
        let path = self.recorded_text(&key_path.at("path"), &raw.path)?;
        let names_a_file = !matches!(path.rsplit('/').next(), Some("" | "."));
        key_path.at("path").require(
            names_a_file && !path.split('/').any(|part| part == ".."),
            "the path must end in a file's name, and hold no `..`",
        )?;
        let content = match (&raw.text, &raw.from, &raw.tar) {
            (Some(text), None, None) => {
                Content::Text(self.private_text(&key_path.at("text"), text)?)
            }
            (None, Some(from), None) => {
                let local = self.directory.join(from);
                let hash = digest::of_file(&local).map_err(|error| {
                    key_path.at("from").mistake(format!("cannot read {}: {error}", local.display()))
                })?;
                self.local_files.push(hash);
                Content::Local(local)
            }
            (None, None, Some(_)) if in_tar => {
                return Err(key_path.mistake("a tar cannot hold a `tar`"));
            }
            (None, None, Some(members)) => {
                Content::Tar(self.files(&key_path.at("tar"), members, true)?)
            }
            _ => return Err(key_path.mistake("a file takes one of `text`, `from` and `tar`")),
        };
        let octal = raw.mode.as_deref().unwrap_or("0644");
        let mode = u32::from_str_radix(octal, 8).ok().filter(|mode| *mode <= 0o7777);
        let mode = mode.ok_or_else(|| {
            key_path.at("mode").mistake(format!("`{octal}` is not an octal mode such as \"0644\""))
        })?;
        Ok(StagedFile {
            path,
            content,
            owner: self.optional_text(&key_path.at("owner"), &raw.owner)?,
            mode,
            is_secret: raw.secret,
        })
    }

    pub fn command(&mut self, key_path: &KeyPath, raw: &raw::Command) -> Checked<Command> {
        let command = match raw {
            raw::Command::Shell(script) => Command::Shell(self.private_text(key_path, script)?),
            raw::Command::Argv(argv) => Command::Argv(self.words(key_path, argv)?),
        };
        let first_word = match raw {
            raw::Command::Shell(script) => Some(script),
            raw::Command::Argv(argv) => argv.first(),
        };
        key_path.require(
            first_word.is_some_and(|word| !word.trim().is_empty()),
            "the command is empty",
        )?;
        Ok(command)
    }

    pub fn words(&mut self, key_path: &KeyPath, words: &[String]) -> Checked<Vec<String>> {
        words
            .iter()
            .enumerate()
            .map(|(index, word)| self.private_text(&key_path.at(index), word))
            .collect()
    }

    pub fn workdir(&mut self, parent: &KeyPath, raw: &Option<String>) -> Checked<Option<String>> {
        raw.as_ref().map(|path| self.absolute_path(&parent.at("workdir"), path)).transpose()
    }

    pub fn absolute_path(&mut self, key_path: &KeyPath, template: &str) -> Checked<String> {
        let path = self.recorded_text(key_path, template)?;
        // A variable with no value yet stays as its placeholder, and may turn out to be absolute.
        let may_be_absolute = path.starts_with('/') || path.starts_with("{{");
        let is_direct = !path.split('/').any(|part| part == "..");
        key_path.require(
            may_be_absolute && is_direct,
            format!("`{path}` must be an absolute path with no `..`"),
        )?;
        Ok(path)
    }

    pub fn steps_and_tails(
        &mut self,
        key_path: &KeyPath,
        name: &str,
        raw: &raw::Service,
    ) -> Checked<(Vec<Step>, Vec<Tail>)> {
        let in_tails = raw.tails.iter().flat_map(|tail| &tail.steps).flatten().count();
        key_path.require(
            raw.steps.len() + in_tails <= MAX_STEPS && raw.tails.len() <= MAX_TAILS,
            format!("a service takes at most {MAX_STEPS} steps and {MAX_TAILS} tails"),
        )?;
        let steps = self.steps(&key_path.at("steps"), &raw.steps)?;
        require_distinct(&key_path.at("tails"), raw.tails.iter().map(|tail| &tail.name))?;
        let owner = TailOwner { name, raw, ordinary_steps: &steps };
        let mut tails = Vec::new();
        for (index, tail) in raw.tails.iter().enumerate() {
            tails.push(self.tail(&key_path.at("tails").at(index), tail, &owner)?);
        }
        let mut all_steps = steps.iter().chain(tails.iter().flat_map(Tail::steps));
        key_path.at("steps").require(
            raw.has_own_process() || !all_steps.any(Step::waits_for_the_end),
            "`wait = \"end\"` needs a process that ends: set `command`, or `entrypoint = true`",
        )?;
        key_path.at("tails").require(
            tails.iter().filter_map(Tail::restarts).count() <= 1,
            "a service takes only one tail with `restarts`",
        )?;
        Ok((steps, tails))
    }

    fn tail(&mut self, key_path: &KeyPath, raw: &raw::Tail, owner: &TailOwner) -> Checked<Tail> {
        key_path.require(
            raw.over.is_some() == raw.growth_of.is_some(),
            "`growth_of` and `over` go together",
        )?;
        key_path.at("in").require(
            raw.empty_dir.is_none() || raw.allow.is_some(),
            "`in` is for a tail with `allow`: where the others write is measured",
        )?;
        let source = self.tail_source(key_path, raw, owner)?;
        let counted = raw.counted.unwrap_or(true);
        let reason = raw.reason.clone().filter(|reason| !reason.trim().is_empty());
        key_path.require(
            reason.is_some() || (counted && raw.allow.is_none()),
            "a tail with `allow` or `counted = false` needs a `reason`",
        )?;
        Ok(Tail { name: raw.name.clone(), source, reason, optional: raw.optional, counted })
    }

    fn tail_source(
        &mut self,
        key_path: &KeyPath,
        raw: &raw::Tail,
        owner: &TailOwner,
    ) -> Checked<TailSource> {
        let growth = raw.growth_of.as_ref().zip(raw.over.as_ref());
        match (&raw.steps, raw.restarts, &raw.copy_up, &raw.allow, growth) {
            (Some(steps), None, None, None, None) => {
                key_path.at("steps").require(!steps.is_empty(), "a measured tail needs a step")?;
                self.steps(&key_path.at("steps"), steps).map(TailSource::Measured)
            }
            (None, Some(count), None, None, None) => {
                key_path.require(!raw.optional, "a tail with `restarts` cannot be optional")?;
                let key_path = key_path.at("restarts");
                key_path.require(
                    (1..=MAX_RESTARTS).contains(&count),
                    format!("restarts must be from 1 to {MAX_RESTARTS}"),
                )?;
                key_path.require(
                    owner.raw.has_own_process(),
                    "`restarts` needs a process to start: set `command`, or `entrypoint = true`",
                )?;
                Ok(TailSource::Restarts(count))
            }
            (None, None, Some(path), None, None) => {
                let path = self.recorded_text(&key_path.at("copy_up"), path)?;
                key_path.at("copy_up").require(!path.is_empty(), "the path is empty")?;
                Ok(TailSource::CopyUp(path))
            }
            (None, None, None, Some(size), None) => {
                key_path.require(!raw.optional, "a declared tail cannot be optional")?;
                let bytes = parsed(&key_path.at("allow"), &size.text())?;
                Ok(TailSource::Declared { bytes, mounts: Vec::new() })
            }
            (None, None, None, None, Some((step, over))) => {
                key_path.require(!raw.optional, "a projected tail cannot be optional")?;
                require_long_step(&key_path.at("growth_of"), step, owner.ordinary_steps)?;
                let Life(over_ms) = parsed(&key_path.at("over"), over)?;
                let service = owner.name.to_owned();
                Ok(TailSource::Projected(Projection { service, step: step.clone(), over_ms }))
            }
            _ => Err(key_path.mistake(
                "a tail takes one of `steps`, `restarts`, `copy_up`, `allow` and `growth_of`",
            )),
        }
    }

    /// Links each declared tail to the mounts of the emptyDir that its `in` key names.
    pub fn place_declared_tails(
        key_path: &KeyPath,
        raw: &[raw::Tail],
        tails: &mut [Tail],
        all_mounts: &[Mount],
    ) -> Checked<()> {
        for (index, (raw, tail)) in raw.iter().zip(tails).enumerate() {
            if let Some(place) = &raw.empty_dir
                && let TailSource::Declared { bytes, mounts } = &mut tail.source
            {
                *mounts = empty_dir_at(&key_path.at(index).at("in"), place, *bytes, all_mounts)?;
            }
        }
        Ok(())
    }
}

/// Checks that no name is empty or used twice, since reports and comparisons with earlier results
/// find each entry by its name.
fn require_distinct<'a>(
    key_path: &KeyPath,
    names: impl Iterator<Item = &'a String>,
) -> Checked<()> {
    let mut seen = Vec::new();
    for (index, name) in names.enumerate() {
        let key_path = key_path.at(index).at("name");
        require_name(&key_path, name)?;
        key_path.require(!seen.contains(&name), format!("the name `{name}` is used twice"))?;
        seen.push(name);
    }
    Ok(())
}

/// The parts of a service that its tails may refer to.
struct TailOwner<'a> {
    name: &'a str,
    raw: &'a raw::Service,
    ordinary_steps: &'a [Step],
}

/// Finds the emptyDir that has the name `place`, or that holds the path `place`. Returns an entry of
/// `bytes` for each of its mounts.
fn empty_dir_at(
    key_path: &KeyPath,
    place: &str,
    bytes: Bytes,
    mounts: &[Mount],
) -> Checked<Vec<EmptyDirRecord>> {
    let is_empty_dir = |mount: &&Mount| mount.volume.kind == VolumeKind::EmptyDir;
    let has_name = |mount: &&Mount| mount.volume.shared_name().is_some_and(|name| name == place);
    let holders = mounts.iter().filter(|mount| Path::new(place).starts_with(&mount.path));
    let found = mounts.iter().find(has_name).or(holders.max_by_key(|mount| mount.path.len()));
    let Some(Mount { volume, .. }) = found.filter(is_empty_dir) else {
        let paths = mounts.iter().filter(is_empty_dir).map(|mount| mount.path.as_str());
        let hint = suggest(place, paths);
        return Err(key_path.mistake(format!("`{place}` is in none of the `empty_dirs`: {hint}")));
    };
    let records = mounts.iter().filter(|mount| mount.volume == *volume).map(|mount| {
        let name = volume.shared_name().cloned();
        EmptyDirRecord { path: mount.path.clone(), name, peak: bytes }
    });
    Ok(records.collect())
}

fn require_long_step(key_path: &KeyPath, name: &str, ordinary: &[Step]) -> Checked<()> {
    let step = ordinary.iter().find(|step| step.name == name).ok_or_else(|| {
        let hint = suggest(name, ordinary.iter().map(|step| step.name.as_str()));
        key_path.mistake(format!("this service has no ordinary step `{name}`: {hint}"))
    })?;
    key_path.require(
        !matches!(step.action, Action::Wait(time) if time < Trend::SHORTEST_STEP),
        format!("that step is too short to give a rate: wait for {} or more", Trend::SHORTEST_STEP),
    )
}
