//! Opens the file that holds the requests: a Python script that generates manifests, Helm values, a
//! Compose file or manifests.

use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use deploy::plan::{Plan, PlanError, PlanInputs};
use deploy::render::{RenderOptions, ShellLine, is_same_file};
use deploy::sources::{FileKind, ParsedFile, SourceFile};
use model::files::{Encoding, Text, odd_space_hint};
use model::secrets::hide_secrets;
use strum::VariantNames;

use super::console;
use super::results::Results;

#[derive(Debug, Default, clap::Args)]
pub struct SourceArgs {
    /// Render the values with this Helm chart [default: the nearest Chart.yaml at or above the file]
    #[arg(long, value_name = "PATH|REF")]
    chart: Option<PathBuf>,
    /// The name of the chart's release
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    release: Option<String>,
    /// A line for sh -c that prints manifests, agent-env values or a Compose file; {} is a copy of the
    /// file, and {dir} of its directory; may be repeated
    #[arg(long, value_name = "COMMAND")]
    render: Vec<ShellLine>,
    /// What the file holds, where its name and keys do not settle that
    #[arg(long = "as", value_name = "KIND", value_parser = file_kinds(), hide_short_help = true)]
    kind: Option<FileKind>,
}

pub fn file_kinds() -> impl TypedValueParser<Value = FileKind> {
    PossibleValuesParser::new(FileKind::VARIANTS).try_map(|name| name.parse::<FileKind>())
}

impl SourceArgs {
    /// Returns the flags that make another command read the file in the same way.
    pub fn words(&self) -> Vec<String> {
        let flags = (self.chart.iter().map(|chart| ("--chart", chart.display().to_string())))
            .chain(self.release.iter().map(|name| ("--release", name.clone())))
            .chain(self.render.iter().map(|line| ("--render", hide_secrets(&line.0))))
            .chain(self.kind.iter().map(|kind| ("--as", kind.to_string())));
        flags.flat_map(|(flag, value)| [flag.to_owned(), value]).collect()
    }

    fn render_options(&self) -> RenderOptions {
        RenderOptions {
            chart: self.chart.clone(),
            release: self.release.clone(),
            commands: self.render.clone(),
        }
    }

    /// Reads, parses and renders the file at `path`, where `-` stands for standard input.
    pub fn open(&self, path: &Path) -> anyhow::Result<OpenFile> {
        let options = self.render_options();
        let path = Some(path).filter(|path| *path != Path::new("-"));
        let (text, kind) = match path {
            Some(path) => self.read(path)?,
            None if options.is_empty() => (read_piped()?, self.kind),
            None => bail!("--render and --chart need a file: what is piped in is rendered already"),
        };
        let encoding = text.encoding;
        let hint = odd_space_hint(&text.content);
        let parsed = parse(path, text, kind)?;
        let renderers = path
            .map(|path| options.renderers_for(path, &parsed, encoding))
            .transpose()?
            .unwrap_or_default();
        let has_a_renderer = !renderers.is_empty();
        let name = name_of(path);
        let source = SourceFile::new(&name, parsed, renderers)
            .map_err(|error| anyhow!("{name}: {error}{hint}"))?;
        Ok(OpenFile { path: path.map(Path::to_owned), encoding, has_a_renderer, source })
    }

    fn read(&self, path: &Path) -> anyhow::Result<(Text, Option<FileKind>)> {
        ensure!(
            !path.is_dir(),
            "{} is a directory: name one file, or pipe manifests into `check --against -`",
            path.display()
        );
        let kind = if self.kind.is_some() { self.kind } else { kind_by_ending(path)? };
        Ok((Text::read(path, kind.map_or(FileKind::MAX_YAML_SIZE, FileKind::max_size))?, kind))
    }
}

/// Parses what `init --from` reads, which is YAML whatever its name. Returns its name too.
pub fn parse_yaml(path: &Path, kind: Option<FileKind>) -> anyhow::Result<(String, ParsedFile)> {
    ensure!(
        !path.is_dir(),
        "{} is a directory: name one file, or pipe what it renders into -",
        path.display()
    );
    let path = Some(path).filter(|path| *path != Path::new("-"));
    let text = match path {
        Some(path) => Text::read(path, FileKind::MAX_YAML_SIZE)?,
        None => read_piped()?,
    };
    Ok((name_of(path), parse(path, text, kind)?))
}

fn parse(path: Option<&Path>, text: Text, kind: Option<FileKind>) -> anyhow::Result<ParsedFile> {
    let hint = odd_space_hint(&text.content);
    ParsedFile::parse(text.content, kind, path)
        .map_err(|error| anyhow!("{}: {error}{hint}", name_of(path)))
}

fn name_of(path: Option<&Path>) -> String {
    path.map_or(STANDARD_INPUT.to_owned(), |path| path.display().to_string())
}

pub struct OpenFile {
    /// The file's path, or `None` if it was read from standard input.
    pub path: Option<PathBuf>,
    pub encoding: Encoding,
    pub has_a_renderer: bool,
    pub source: SourceFile,
}

impl OpenFile {
    /// Returns the inputs of a plan, in which every spelling of this file's path is its name.
    pub fn beside<'a>(&self, results: &'a Results) -> anyhow::Result<PlanInputs<'a>> {
        let mut inputs = results.plan_inputs()?;
        for scope in inputs.trust.flags.iter_mut().flat_map(|flag| &mut flag.scope) {
            if self.path.as_ref().is_some_and(|path| is_same_file(path, scope.as_ref())) {
                scope.clone_from(&self.source.name);
            }
        }
        Ok(inputs)
    }

    pub fn plan<'a>(&'a self, inputs: &'a PlanInputs<'a>) -> anyhow::Result<Plan<'a>> {
        let hint = || odd_space_hint(&self.source.text);
        let plan = Plan::new(inputs, std::slice::from_ref(&self.source))
            .map_err(|error| anyhow!("{}{}", self.blame(error), hint()))?;
        plan.found_keys().for_each(|sentence| console::note(sentence));
        Ok(plan)
    }

    /// Names this file in an error.
    pub fn blame(&self, error: PlanError) -> anyhow::Error {
        match error {
            PlanError::OfService { .. } => anyhow!("{}, {error}", self.source.name),
            _ => anyhow!("{}: {error}", self.source.name),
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
