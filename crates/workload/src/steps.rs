//! Validates a service's steps, with their commands and staged files.

use units::Span;

use super::mistake::{Checked, KeyPath, parsed};
use super::validate::{Validator, require_name};
use super::{Action, Command, Content, StagedFile, Step, StepOrigin, digest, raw};

pub const DEFAULT_TIMEOUT: Span = Span::seconds(3600);
/// The default `timeout` of a step that waits for its pod's files to stop growing.
pub const LONGEST_WAIT_FOR_QUIET: Span = Span::seconds(120);

impl Validator<'_> {
    pub fn steps(&mut self, key_path: &KeyPath, raw: &[raw::Step]) -> Checked<Vec<Step>> {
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
}

/// Checks that no name is empty or used twice, since reports and comparisons with earlier results
/// find each entry by its name.
pub fn require_distinct<'a>(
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
