//! Validates what a service does: its steps, their staged files, and its tails.

use indexmap::IndexMap;

use super::mistake::{Checked, KeyPath, parsed, suggest};
use super::validate::{Validator, require_name};
use super::{Action, Command, Content, StagedFile, Step, Tail, TailSource, digest, raw};
use crate::record::{Projection, Trend};
use crate::units::{Life, Span};

/// The most steps that one service may have, counting those in its tails.
const MAX_STEPS: usize = 256;
const MAX_TAILS: usize = 64;
pub const DEFAULT_TIMEOUT: Span = Span::seconds(3600);

impl Validator<'_> {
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
        let mut tails = Vec::new();
        for (index, tail) in raw.tails.iter().enumerate() {
            tails.push(self.tail(&key_path.at("tails").at(index), tail, name, &steps)?);
        }
        let mut all_steps = steps.iter().chain(tails.iter().flat_map(Tail::steps));
        let waits_for_end = all_steps.any(|step| matches!(step.action, Action::WaitForEnd));
        key_path.at("steps").require(
            raw.has_own_process() || !waits_for_end,
            "`wait = \"end\"` needs a process that ends: set `command`, or `entrypoint = true`",
        )?;
        Ok((steps, tails))
    }

    fn steps(&mut self, key_path: &KeyPath, raw: &[raw::Step]) -> Checked<Vec<Step>> {
        require_distinct(key_path, raw.iter().map(|step| &step.name))?;
        raw.iter().enumerate().map(|(index, step)| self.step(&key_path.at(index), step)).collect()
    }

    fn step(&mut self, key_path: &KeyPath, raw: &raw::Step) -> Checked<Step> {
        let action = match (&raw.run, &raw.wait) {
            (Some(run), None) => Action::Run(self.command(&key_path.at("run"), run)?),
            (None, Some(wait)) if wait == "end" => Action::WaitForEnd,
            (None, Some(wait)) => Action::Wait(parsed(&key_path.at("wait"), wait)?),
            (None, None) if !raw.files.is_empty() => Action::OnlyStage,
            (None, None) => return Err(key_path.mistake("a step needs `run`, `wait` or `files`")),
            (Some(_), Some(_)) => return Err(key_path.mistake("set `run` or `wait`, not both")),
        };
        key_path
            .at("log")
            .require(!raw.log || raw.run.is_some(), "only a step with `run` has output to log")?;
        let timeout = raw.timeout.as_ref().map(|text| parsed(&key_path.at("timeout"), text));
        Ok(Step {
            name: raw.name.clone(),
            files: self.files(&key_path.at("files"), &raw.files, false)?,
            action,
            user: self.optional_text(&key_path.at("user"), &raw.user)?,
            workdir: self.workdir(key_path, &raw.workdir)?,
            env: self.env(&key_path.at("env"), &raw.env)?,
            timeout: timeout.transpose()?.unwrap_or(DEFAULT_TIMEOUT),
            exit_code: raw.exit_code.unwrap_or(0),
            is_logged: raw.log,
        })
    }

    fn tail(
        &mut self,
        key_path: &KeyPath,
        raw: &raw::Tail,
        service: &str,
        ordinary: &[Step],
    ) -> Checked<Tail> {
        key_path.require(
            raw.over.is_some() == raw.growth_of.is_some(),
            "`growth_of` and `over` go together",
        )?;
        let growth = raw.growth_of.as_ref().zip(raw.over.as_ref());
        let source = match (&raw.steps, &raw.copy_up, &raw.allow, growth) {
            (None, None, None, Some((step, over))) => {
                key_path.require(!raw.optional, "a projected tail cannot be optional")?;
                require_long_step(&key_path.at("growth_of"), step, ordinary)?;
                let Life(over_ms) = parsed(&key_path.at("over"), over)?;
                TailSource::Projected(Projection {
                    service: service.to_owned(),
                    step: step.clone(),
                    over_ms,
                })
            }
            (Some(steps), None, None, None) => {
                key_path.at("steps").require(!steps.is_empty(), "a measured tail needs a step")?;
                TailSource::Measured(self.steps(&key_path.at("steps"), steps)?)
            }
            (None, Some(path), None, None) => {
                let path = self.recorded_text(&key_path.at("copy_up"), path)?;
                key_path.at("copy_up").require(!path.is_empty(), "the path is empty")?;
                TailSource::CopyUp(path)
            }
            (None, None, Some(size), None) => {
                key_path.require(!raw.optional, "a declared tail cannot be optional")?;
                TailSource::Declared(parsed(&key_path.at("allow"), &size.text())?)
            }
            _ => {
                return Err(key_path
                    .mistake("a tail takes one of `steps`, `copy_up`, `allow` and `growth_of`"));
            }
        };
        let counted = raw.counted.unwrap_or(true);
        let reason = raw.reason.clone().filter(|reason| !reason.trim().is_empty());
        key_path.require(
            reason.is_some() || (counted && raw.allow.is_none()),
            "a tail with `allow` or `counted = false` needs a `reason`",
        )?;
        Ok(Tail { name: raw.name.clone(), source, reason, optional: raw.optional, counted })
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

/// Checks that no name is empty or used twice, since reports and baselines find steps and tails by
/// name.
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
