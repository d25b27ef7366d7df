//! Opens the file that holds the requests: a Python script that generates manifests, Helm values, a
//! Compose file or manifests.

use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;

use super::console;
use super::render::{CopyRenderer, RenderCommand};
use crate::files::{Encoding, Text, odd_space_hint};
use crate::gate::{GateError, Placement, Renderer, Trust};
use crate::record::Record;
use crate::sizing::needs_of;
use crate::targets::{FileKind, Target};

#[derive(Debug, Default, clap::Args)]
pub struct TargetArgs {
    /// A line for sh -c that prints the manifests; {} is a copy of the file, and {dir} of its
    /// directory
    #[arg(long, value_name = "COMMAND")]
    pub render: Option<RenderCommand>,
    /// What the file holds, where its name and keys do not settle that
    #[arg(long = "as", value_name = "KIND", value_parser = file_kinds())]
    pub kind: Option<FileKind>,
}

pub fn file_kinds() -> impl TypedValueParser<Value = FileKind> {
    PossibleValuesParser::new(FileKind::VARIANTS).try_map(|name| name.parse::<FileKind>())
}

impl TargetArgs {
    /// Returns the flags that make another command read the file in the same way.
    pub fn words(&self) -> Vec<String> {
        let render = self.render.iter().flat_map(|line| ["--render".to_owned(), line.0.clone()]);
        let kind = self.kind.iter().flat_map(|kind| ["--as".to_owned(), kind.to_string()]);
        render.chain(kind).collect()
    }
}

pub struct TargetFile {
    /// The file's path, or `None` if it was read from standard input.
    pub path: Option<PathBuf>,
    /// What messages call the file.
    pub name: String,
    pub encoding: Encoding,
    pub target: Target,
    renderer: Option<CopyRenderer>,
}

impl TargetFile {
    /// Reads and parses the file at `path`, where `-` stands for standard input.
    pub fn open(path: &Path, args: &TargetArgs) -> anyhow::Result<Self> {
        if path == Path::new("-") {
            ensure!(
                args.render.is_none(),
                "--render needs a file: what is piped in is rendered already"
            );
            return Self::parse(None, read_piped()?, args.kind);
        }
        ensure!(
            !path.is_dir(),
            "{} is a directory: name one file, or pipe manifests into `check --against -`",
            path.display()
        );
        let kind = if args.kind.is_some() { args.kind } else { kind_by_ending(path)? };
        let is_python = kind == Some(FileKind::Python);
        let limit = if is_python { FileKind::MAX_PYTHON_SIZE } else { FileKind::MAX_YAML_SIZE };
        let mut file = Self::parse(Some(path), Text::read(path, limit)?, kind)?;
        if let Some(command) = &args.render {
            file.renderer = Some(command.on_a_copy_of(path, file.encoding)?);
        }
        Ok(file)
    }

    /// Opens what `init --from` reads, which is YAML whatever its name.
    pub fn open_yaml(path: &Path, kind: Option<FileKind>) -> anyhow::Result<Self> {
        if path == Path::new("-") {
            return Self::parse(None, read_piped()?, kind);
        }
        ensure!(
            !path.is_dir(),
            "{} is a directory: name one file, or pipe what it renders into -",
            path.display()
        );
        Self::parse(Some(path), Text::read(path, FileKind::MAX_YAML_SIZE)?, kind)
    }

    fn parse(path: Option<&Path>, text: Text, kind: Option<FileKind>) -> anyhow::Result<Self> {
        let name = path.map_or(STANDARD_INPUT.to_owned(), |path| path.display().to_string());
        let hint = odd_space_hint(&text.content);
        let target = Target::parse(text.content, kind, path)
            .map_err(|error| anyhow!("{name}: {error}{hint}"))?;
        let path = path.map(Path::to_owned);
        Ok(Self { path, name, encoding: text.encoding, target, renderer: None })
    }

    pub fn place(&self, records: &[Record], trust: Trust) -> anyhow::Result<Placement<'_>> {
        let renderer = self.renderer.as_ref().map(|renderer| renderer as &dyn Renderer);
        let placement = Placement::new(&needs_of(records)?, &self.target, renderer, trust);
        let hint = || odd_space_hint(self.target.text());
        let placement = placement.map_err(|error| anyhow!("{}{}", self.blame(error), hint()))?;
        console::warn_of(&placement.skipped);
        placement.found_keys.iter().for_each(|sentence| console::note(sentence));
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

const STANDARD_INPUT: &str = "standard input";

/// Tells a file's kind from its extension. Returns `None` for YAML, whose kind only its contents
/// tell.
fn kind_by_ending(path: &Path) -> anyhow::Result<Option<FileKind>> {
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    // The path that a shell substitutes for `<(helm template .)` is a pipe, and has no extension.
    let is_pipe = path.metadata().is_ok_and(|found| !found.is_file());
    match ending.as_str() {
        "py" => Ok(Some(FileKind::Python)),
        "yaml" | "yml" | "json" => Ok(None),
        _ if is_pipe => Ok(None),
        _ => bail!(
            "cannot tell what {} is: its name must end in .py, .yaml, .yml or .json, or else pass --as",
            path.display()
        ),
    }
}

fn read_piped() -> anyhow::Result<Text> {
    ensure!(!stdin().is_terminal(), "- reads standard input: pipe manifests into it");
    let text = Text::read_from(stdin().lock(), STANDARD_INPUT, FileKind::MAX_YAML_SIZE)?;
    ensure!(
        !text.content.trim().is_empty(),
        "{STANDARD_INPUT} is empty: did the command before it fail?"
    );
    Ok(text)
}
