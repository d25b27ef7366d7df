//! Opens the generator, values file or manifests that hold the requests.

use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};

use super::console;
use super::render::RenderCommand;
use crate::files::{Encoding, Text, odd_space_hint};
use crate::gate::{GateError, Placement, Renderer};
use crate::record::Record;
use crate::targets::{Language, Target};

#[derive(Debug, clap::Args)]
pub struct RenderArgs {
    /// A line for sh -c that prints the manifests; {} is a copy of the file, and {dir} of its
    /// directory
    #[arg(long, value_name = "COMMAND")]
    pub render: Option<RenderCommand>,
}

pub struct TargetFile {
    /// `None` for standard input.
    pub path: Option<PathBuf>,
    /// As messages call it.
    pub name: String,
    pub encoding: Encoding,
    pub target: Target,
    renderer: Option<Box<Renderer<'static>>>,
}

impl TargetFile {
    /// `-` is standard input.
    pub fn open(path: &Path, RenderArgs { render }: &RenderArgs) -> anyhow::Result<Self> {
        let is_piped = path == Path::new("-");
        ensure!(
            !is_piped || render.is_none(),
            "--render needs a file: what is piped in is rendered already"
        );
        let name = if is_piped { "standard input".into() } else { path.display().to_string() };
        let (language, Text { content, encoding }) =
            if is_piped { read_piped(&name)? } else { read_file(path)? };
        let hint = odd_space_hint(&content);
        let target =
            Target::parse(language, content).map_err(|error| anyhow!("{name}: {error}{hint}"))?;
        let renderer = render.as_ref().map(|command| command.on_a_copy_of(path, encoding));
        let path = (!is_piped).then(|| path.to_owned());
        Ok(Self { path, name, encoding, target, renderer: renderer.transpose()? })
    }

    pub fn place<'a>(&'a self, records: &'a [Record]) -> anyhow::Result<Placement<'a>> {
        let placement = Placement::new(records, &self.target, self.renderer.as_deref());
        let hint = || odd_space_hint(self.target.text());
        let placement = placement.map_err(|error| anyhow!("{}{}", self.blame(error), hint()))?;
        placement.skipped.iter().for_each(|sentence| console::warn(sentence));
        Ok(placement)
    }

    /// Names this file in an error, unless the results are at fault.
    pub fn blame(&self, error: GateError) -> anyhow::Error {
        match error {
            GateError::Doubted { .. } => error.into(),
            GateError::OfService { .. } => anyhow!("{}, {error}", self.name),
            _ => anyhow!("{}: {error}", self.name),
        }
    }
}

/// The name that messages give `path`, and its text. `-` is standard input.
pub fn read_manifests(path: &Path) -> anyhow::Result<(String, String)> {
    if path == Path::new("-") {
        return Ok(("standard input".to_owned(), read_piped("standard input")?.1.content));
    }
    let shown = path.display().to_string();
    ensure!(
        !path.is_dir(),
        "{shown} is a directory: name one file, or pipe what it renders into -"
    );
    Ok((shown, Text::read(path, Language::Yaml.max_size())?.content))
}

fn read_file(path: &Path) -> anyhow::Result<(Language, Text)> {
    let shown = path.display();
    ensure!(
        !path.is_dir(),
        "{shown} is a directory: name one file, or pipe manifests into `check --against -`"
    );
    // What a shell makes of `<(helm template .)` has no extension.
    let is_pipe = path.metadata().is_ok_and(|found| !found.is_file());
    let language = Language::of(path).or(is_pipe.then_some(Language::Yaml)).with_context(|| {
        format!("cannot tell what {shown} is: its name must end in .py, .yaml, .yml or .json")
    })?;

    Ok((language, Text::read(path, language.max_size())?))
}

fn read_piped(name: &str) -> anyhow::Result<(Language, Text)> {
    ensure!(!stdin().is_terminal(), "- reads standard input: pipe manifests into it");
    let text = Text::read_from(stdin().lock(), name, Language::Yaml.max_size())?;
    ensure!(!text.content.trim().is_empty(), "{name} is empty: did the command before it fail?");
    Ok((Language::Yaml, text))
}
