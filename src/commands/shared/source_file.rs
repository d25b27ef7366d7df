//! Opens the files and directories that hold the requests.

use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use collect::backend::ProgressListener;
use deploy::plan::{Plan, PlanError, PlanInputs};
use deploy::render::{RenderOptions, ShellLine};
use deploy::repository::{self, RepositoryOptions, holds_releases};
use deploy::sources::{FileKind, ParsedFile, SourceFile};
use indexmap::IndexMap;
use model::diagnostic::AcceptFlag;
use model::files::{Text, odd_space_hint};
use model::secrets::hide_secrets;
use strum::VariantNames;

use super::console;
use super::progress::ProgressDisplay;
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

    /// Reads, parses and renders what is at `paths`, where `-` stands for standard input.
    pub fn open(&self, paths: &[PathBuf], results: &Results) -> anyhow::Result<OpenFiles> {
        let is_piped = paths.iter().any(|path| path == Path::new("-"));
        ensure!(
            !is_piped || paths.len() == 1,
            "- reads a pipe, and cannot stand beside other paths"
        );
        let mut opened = OpenFiles {
            files: Vec::new(),
            is_piped,
            has_a_renderer: false,
            progress: Arc::default(),
        };
        let mut in_repositories = Vec::new();
        for path in without_overlaps(paths) {
            if path.is_dir() {
                let is_for_a_file =
                    self.chart.is_some() || !self.render.is_empty() || self.kind.is_some();
                ensure!(
                    !is_for_a_file,
                    "--chart, --render and --as are for files, and {} is a directory",
                    path.display()
                );
                in_repositories.push(path.clone());
            } else if let Some(file) = self.open_file(path, results, &mut opened.has_a_renderer)? {
                opened.files.push(file);
            } else {
                in_repositories.push(path.clone());
            }
        }
        if !in_repositories.is_empty() {
            let progress = opened.progress.clone();
            let say = Arc::new(move |text: &str| progress.status("rendering", text));
            let options =
                RepositoryOptions { chart: self.chart.clone(), release: self.release.clone(), say };
            let found = repository::open(&in_repositories, &options)?;
            let names =
                Vec::from_iter(in_repositories.iter().map(|path| path.display().to_string()))
                    .join(", ");
            ensure!(
                !found.is_empty(),
                "{names}: no manifest, kustomization, chart, release or Compose file there deploys a pod"
            );
            opened.files.extend(found);
            opened.has_a_renderer = true;
        }
        Ok(opened)
    }

    /// Returns `None` for a file of releases, which is read as a part of its repository.
    fn open_file(
        &self,
        path: &Path,
        results: &Results,
        has_a_renderer: &mut bool,
    ) -> anyhow::Result<Option<SourceFile>> {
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
        let is_read_by_its_keys =
            !self.render.is_empty() || self.kind.is_some() || results.has_a_key_into_an_object();
        if holds_releases(&parsed) && path.is_some_and(Path::is_file) && !is_read_by_its_keys {
            return Ok(None);
        }
        let renderers = path
            .map(|path| options.renderers_for(path, &parsed, encoding))
            .transpose()?
            .unwrap_or_default();
        *has_a_renderer |= !renderers.is_empty();
        let name = name_of(path);
        let file = SourceFile::new(&name, parsed, renderers)
            .map_err(|error| anyhow!("{name}: {error}{hint}"))?;
        Ok(Some(SourceFile { path: path.map_or(name.into(), Path::to_owned), ..file }))
    }

    fn read(&self, path: &Path) -> anyhow::Result<(Text, Option<FileKind>)> {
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

/// Drops each path that another one is, or holds, so that no file is edited twice.
pub fn without_overlaps(paths: &[PathBuf]) -> Vec<&PathBuf> {
    let by_real_path: IndexMap<_, _> =
        paths.iter().map(|path| (path.canonicalize().unwrap_or(path.clone()), path)).collect();
    let is_found_anyway = |real: &Path| {
        real.extension().is_none_or(|ending| ending != "py")
            && real.ancestors().skip(1).any(|above| by_real_path.contains_key(above))
    };
    by_real_path.iter().filter(|(real, _)| !is_found_anyway(real)).map(|(_, path)| *path).collect()
}

pub struct OpenFiles {
    pub files: Vec<SourceFile>,
    pub is_piped: bool,
    pub has_a_renderer: bool,
    progress: Arc<ProgressDisplay>,
}

impl OpenFiles {
    /// Returns the inputs of a plan, in which a doubt that is accepted for a path is so for each file
    /// at or below it, under that file's name.
    pub fn beside<'a>(&self, results: &'a Results) -> anyhow::Result<PlanInputs<'a>> {
        let mut inputs = results.plan_inputs()?;
        for AcceptFlag { code, scope } in &results.trust.flags {
            let Some(real) = scope.as_ref().and_then(|scope| Path::new(scope).canonicalize().ok())
            else {
                continue;
            };
            // A directory may share its name with a service, which the flag then means.
            let is_a_service =
                inputs.needs.iter().any(|need| Some(&need.service) == scope.as_ref());
            let below = self.files.iter().filter(|file| {
                !is_a_service && file.path.canonicalize().is_ok_and(|path| path.starts_with(&real))
            });
            inputs.trust.flags.extend(
                below.map(|file| AcceptFlag { code: *code, scope: Some(file.name.clone()) }),
            );
        }
        Ok(inputs)
    }

    pub fn plan<'a>(&'a self, inputs: &'a PlanInputs<'a>) -> anyhow::Result<Plan<'a>> {
        let hint = || odd_space_hint(&self.files[0].text);
        let plan = Plan::new(inputs, &self.files)
            .map_err(|error| anyhow!("{}{}", self.blame(error), hint()))?;
        self.end_progress();
        if !plan.is_over_several() {
            plan.found_keys().for_each(|sentence| console::note(sentence));
        }
        Ok(plan)
    }

    /// Takes the line of progress off the terminal, so that what is printed next stays.
    pub fn end_progress(&self) {
        self.progress.clear();
    }

    /// Names the file in an error. Among several, each failure is a diagnostic with its own file.
    pub fn blame(&self, error: PlanError) -> anyhow::Error {
        match (&self.files[..], &error) {
            ([only], PlanError::OfService { .. }) => anyhow!("{}, {error}", only.name),
            ([only], _) => anyhow!("{}: {error}", only.name),
            _ => error.into(),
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
