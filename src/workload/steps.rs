//! Validates what a service does: its steps, their staged files, and its tails.

use indexmap::IndexMap;

use super::mistake::{Checked, Place, parsed, suggest};
use super::validate::{Validator, require_name};
use super::{Action, Command, Content, StagedFile, Step, Tail, TailSource, digest, raw};
use crate::record::{Projection, Trend};
use crate::units::{Life, Span};

/// For one service, those of its tails included.
const MAX_STEPS: usize = 256;
const MAX_TAILS: usize = 64;
pub const DEFAULT_TIMEOUT: Span = Span::seconds(3600);

impl Validator<'_> {
    pub fn work(
        &mut self,
        place: &Place,
        name: &str,
        raw: &raw::Service,
    ) -> Checked<(Vec<Step>, Vec<Tail>)> {
        let in_tails = raw.tails.iter().flat_map(|tail| &tail.steps).flatten().count();
        place.require(
            raw.steps.len() + in_tails <= MAX_STEPS && raw.tails.len() <= MAX_TAILS,
            format!("a service takes at most {MAX_STEPS} steps and {MAX_TAILS} tails"),
        )?;
        let steps = self.steps(&place.at("steps"), &raw.steps)?;
        require_distinct(&place.at("tails"), raw.tails.iter().map(|tail| &tail.name))?;
        let tails = raw.tails.iter().enumerate();
        let tails = tails.map(|(i, tail)| self.tail(&place.at("tails").at(i), tail, name, &steps));
        let tails: Vec<Tail> = tails.collect::<Checked<_>>()?;
        let mut all = steps.iter().chain(tails.iter().flat_map(Tail::steps));
        place.at("steps").require(
            raw.has_own_process() || all.all(|step| !matches!(step.action, Action::WaitForEnd)),
            "`wait = \"end\"` needs a process that ends: set `command`, or `entrypoint = true`",
        )?;
        Ok((steps, tails))
    }

    fn steps(&mut self, place: &Place, raw: &[raw::Step]) -> Checked<Vec<Step>> {
        require_distinct(place, raw.iter().map(|step| &step.name))?;
        raw.iter().enumerate().map(|(index, step)| self.step(&place.at(index), step)).collect()
    }

    fn step(&mut self, place: &Place, raw: &raw::Step) -> Checked<Step> {
        let action = match (&raw.run, &raw.wait) {
            (Some(run), None) => Action::Run(self.command(&place.at("run"), run)?),
            (None, Some(wait)) if wait == "end" => Action::WaitForEnd,
            (None, Some(wait)) => Action::Wait(parsed(&place.at("wait"), wait)?),
            (None, None) if !raw.files.is_empty() => Action::OnlyStage,
            (None, None) => return Err(place.mistake("a step needs `run`, `wait` or `files`")),
            (Some(_), Some(_)) => return Err(place.mistake("set `run` or `wait`, not both")),
        };
        place
            .at("log")
            .require(!raw.log || raw.run.is_some(), "only a step with `run` has output to log")?;
        let timeout = raw.timeout.as_ref().map(|text| parsed(&place.at("timeout"), text));
        Ok(Step {
            name: raw.name.clone(),
            files: self.files(&place.at("files"), &raw.files, false)?,
            action,
            user: self.optional(&place.at("user"), &raw.user)?,
            workdir: self.workdir(place, &raw.workdir)?,
            env: self.env(&place.at("env"), &raw.env)?,
            timeout: timeout.transpose()?.unwrap_or(DEFAULT_TIMEOUT),
            exit_code: raw.exit_code.unwrap_or(0),
            is_logged: raw.log,
        })
    }

    fn tail(
        &mut self,
        place: &Place,
        raw: &raw::Tail,
        service: &str,
        ordinary: &[Step],
    ) -> Checked<Tail> {
        place.require(
            raw.over.is_some() == raw.growth_of.is_some(),
            "`growth_of` and `over` go together",
        )?;
        let source = match (
            &raw.steps,
            &raw.copy_up,
            &raw.allow,
            raw.growth_of.as_ref().zip(raw.over.as_ref()),
        ) {
            (None, None, None, Some((step, over))) => {
                place.require(!raw.optional, "a projected tail cannot be optional")?;
                require_long_step(&place.at("growth_of"), step, ordinary)?;
                let Life(over_ms) = parsed(&place.at("over"), over)?;
                TailSource::Projected(Projection {
                    service: service.to_owned(),
                    step: step.clone(),
                    over_ms,
                })
            }
            (Some(steps), None, None, None) => {
                place.at("steps").require(!steps.is_empty(), "a measured tail needs a step")?;
                TailSource::Measured(self.steps(&place.at("steps"), steps)?)
            }
            (None, Some(path), None, None) => {
                let path = self.text(&place.at("copy_up"), path)?;
                place.at("copy_up").require(!path.is_empty(), "the path is empty")?;
                TailSource::CopyUp(path)
            }
            (None, None, Some(size), None) => {
                place.require(!raw.optional, "a declared tail cannot be optional")?;
                TailSource::Declared(parsed(&place.at("allow"), &size.text())?)
            }
            _ => {
                return Err(place
                    .mistake("a tail takes one of `steps`, `copy_up`, `allow` and `growth_of`"));
            }
        };
        let counted = raw.counted.unwrap_or(true);
        let reason = raw.reason.clone().filter(|reason| !reason.trim().is_empty());
        place.require(
            reason.is_some() || (counted && raw.allow.is_none()),
            "a tail with `allow` or `counted = false` needs a `reason`",
        )?;
        Ok(Tail { name: raw.name.clone(), source, reason, optional: raw.optional, counted })
    }

    fn files(
        &mut self,
        place: &Place,
        raw: &[raw::File],
        in_tar: bool,
    ) -> Checked<Vec<StagedFile>> {
        let files = raw.iter().enumerate().map(|(index, file)| {
            let only = "`secret` is for a service's own `files`: a step's go into its layer";
            place.at(index).at("secret").require(!file.secret, only)?;
            self.file(&place.at(index), file, in_tar)
        });
        files.collect()
    }

    pub fn file(&mut self, place: &Place, raw: &raw::File, in_tar: bool) -> Checked<StagedFile> {
        let path = self.text(&place.at("path"), &raw.path)?;
        let names_a_file = !matches!(path.rsplit('/').next(), Some("" | "."));
        place.at("path").require(
            names_a_file && !path.split('/').any(|part| part == ".."),
            "the path must end in a file's name, and hold no `..`",
        )?;
        let content = match (&raw.text, &raw.from, &raw.tar) {
            (Some(text), None, None) => Content::Text(self.private_text(&place.at("text"), text)?),
            (None, Some(from), None) => {
                let local = self.directory.join(from);
                self.local_files.push(digest::of_file(&local).map_err(|error| {
                    place.at("from").mistake(format!("cannot read {}: {error}", local.display()))
                })?);
                Content::Local(local)
            }
            (None, None, Some(_)) if in_tar => {
                return Err(place.mistake("a tar cannot hold a `tar`"));
            }
            (None, None, Some(members)) => {
                Content::Tar(self.files(&place.at("tar"), members, true)?)
            }
            _ => return Err(place.mistake("a file takes one of `text`, `from` and `tar`")),
        };
        let mode = raw.mode.as_deref().unwrap_or("0644");
        let mode =
            u32::from_str_radix(mode, 8).ok().filter(|mode| *mode <= 0o7777).ok_or_else(|| {
                place.at("mode").mistake(format!("`{mode}` is not an octal mode such as \"0644\""))
            })?;
        Ok(StagedFile {
            path,
            content,
            owner: self.optional(&place.at("owner"), &raw.owner)?,
            mode,
            is_secret: raw.secret,
        })
    }

    pub fn command(&mut self, place: &Place, raw: &raw::Command) -> Checked<Command> {
        let (command, first) = match raw {
            raw::Command::Shell(text) => {
                (Command::Shell(self.private_text(place, text)?), Some(text))
            }
            raw::Command::Argv(argv) => (Command::Argv(self.words(place, argv)?), argv.first()),
        };
        place.require(first.is_some_and(|word| !word.trim().is_empty()), "the command is empty")?;
        Ok(command)
    }

    pub fn words(&mut self, place: &Place, words: &[String]) -> Checked<Vec<String>> {
        words.iter().enumerate().map(|(i, word)| self.private_text(&place.at(i), word)).collect()
    }

    pub fn env(
        &mut self,
        place: &Place,
        raw: &IndexMap<String, String>,
    ) -> Checked<Vec<(String, String)>> {
        let entries = raw.iter().map(|(name, value)| {
            let place = place.at(name);
            place.require(
                !name.is_empty() && !name.contains('='),
                "this is not a variable's name",
            )?;
            Ok((name.clone(), self.private_text(&place, value)?))
        });
        entries.collect()
    }

    pub fn workdir(&mut self, parent: &Place, raw: &Option<String>) -> Checked<Option<String>> {
        raw.as_ref().map(|path| self.absolute(&parent.at("workdir"), path)).transpose()
    }

    pub fn absolute(&mut self, place: &Place, template: &str) -> Checked<String> {
        let path = self.text(place, template)?;
        let may_be_absolute = path.starts_with('/') || path.starts_with("{{");
        let is_direct = !path.split('/').any(|part| part == "..");
        place.require(
            may_be_absolute && is_direct,
            format!("`{path}` must be an absolute path with no `..`"),
        )?;
        Ok(path)
    }
}

fn require_long_step(place: &Place, name: &str, ordinary: &[Step]) -> Checked<()> {
    let step = ordinary.iter().find(|step| step.name == name).ok_or_else(|| {
        let hint = suggest(name, ordinary.iter().map(|step| step.name.as_str()));
        place.mistake(format!("this service has no ordinary step `{name}`: {hint}"))
    })?;
    place.require(
        !matches!(step.action, Action::Wait(time) if time < Trend::SHORTEST_STEP),
        format!("that step is too short to give a rate: wait for {} or more", Trend::SHORTEST_STEP),
    )
}

/// Reports and baselines find steps and tails by name.
fn require_distinct<'a>(place: &Place, names: impl Iterator<Item = &'a String>) -> Checked<()> {
    let mut seen = Vec::new();
    for (index, name) in names.enumerate() {
        let place = place.at(index).at("name");
        require_name(&place, name)?;
        place.require(!seen.contains(&name), format!("the name `{name}` is used twice"))?;
        seen.push(name);
    }
    Ok(())
}
