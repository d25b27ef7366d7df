//! Opens the file that holds the requests: a Python script that generates manifests, Helm values, a
//! Compose file or manifests.

use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use deploy::plan::{GateError, Plan, PlanInputs, Renderer};
use deploy::sources::{FileKind, Target};
use model::diagnostic::Trust;
use model::files::{Encoding, Text, odd_space_hint};
use model::secrets::hide_secrets;
use strum::VariantNames;

use super::console;
use super::recipe::{Recipe, ShellLine, is_same_file};
use super::render::CopyRenderer;
use super::results::Results;

#[derive(Debug, Default, clap::Args)]
pub struct TargetArgs {
    /// Render the values with this Helm chart [default: the nearest Chart.yaml at or above the file]
    #[arg(long, value_name = "PATH|REF")]
    chart: Option<PathBuf>,
    /// The name of the chart's release
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    /// A line for sh -c that prints manifests, agent-env values or a Compose file; {} is a copy of the
    /// file, and {dir} of its directory; may be repeated
    #[arg(long, value_name = "COMMAND")]
    render: Vec<ShellLine>,
    /// What the file holds, where its name and keys do not settle that
    #[arg(long = "as", value_name = "KIND", value_parser = file_kinds())]
    kind: Option<FileKind>,
}

pub fn file_kinds() -> impl TypedValueParser<Value = FileKind> {
    PossibleValuesParser::new(FileKind::VARIANTS).try_map(|name| name.parse::<FileKind>())
}

impl TargetArgs {
    /// Returns the flags that make another command read the file in the same way.
    pub fn words(&self) -> Vec<String> {
        let flags = (self.chart.iter().map(|chart| ("--chart", chart.display().to_string())))
            .chain(self.release.iter().map(|name| ("--release", name.clone())))
            .chain(self.render.iter().map(|line| ("--render", hide_secrets(&line.0))))
            .chain(self.kind.iter().map(|kind| ("--as", kind.to_string())));
        flags.flat_map(|(flag, value)| [flag.to_owned(), value]).collect()
    }

    fn chosen_recipes(&self) -> Vec<Recipe> {
        let helm =
            self.chart.clone().map(|chart| Recipe::Helm { chart, release: self.release.clone() });
        helm.into_iter().chain(self.render.iter().cloned().map(Recipe::Shell)).collect()
    }

    fn renderers_for(&self, path: &Path, file: &TargetFile) -> anyhow::Result<Vec<CopyRenderer>> {
        let mut recipes = self.chosen_recipes();
        let is_chosen = !recipes.is_empty();
        if !is_chosen && path.is_file() {
            recipes.extend(Recipe::near(path, &file.target, self.release.clone()));
        }
        let has_a_chart = recipes.iter().any(|recipe| matches!(recipe, Recipe::Helm { .. }));
        ensure!(has_a_chart || self.release.is_none(), "--release needs a chart: pass --chart");
        ensure!(
            !has_a_chart || matches!(file.target, Target::Values(_)),
            "--chart takes a values file, and {} is none: if it is, pass --as values",
            file.name
        );
        let renderer = |recipe| CopyRenderer::new(recipe, path, file.encoding, is_chosen);
        Ok(recipes.into_iter().map(renderer).collect())
    }
}

pub struct TargetFile {
    /// The file's path, or `None` if it was read from standard input.
    pub path: Option<PathBuf>,
    /// What messages call the file.
    pub name: String,
    pub encoding: Encoding,
    pub target: Target,
    renderers: Vec<CopyRenderer>,
}

impl TargetFile {
    /// Reads and parses the file at `path`, where `-` stands for standard input.
    pub fn open(path: &Path, args: &TargetArgs) -> anyhow::Result<Self> {
        if path == Path::new("-") {
            ensure!(
                args.chosen_recipes().is_empty() && args.release.is_none(),
                "--render and --chart need a file: what is piped in is rendered already"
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
        file.renderers = args.renderers_for(path, &file)?;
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
        Ok(Self { path, name, encoding: text.encoding, target, renderers: Vec::new() })
    }

    pub fn beside<'a>(&'a self, results: &'a Results) -> PlanInputs<'a> {
        PlanInputs {
            records: &results.records,
            left_out: &results.left_out,
            file_name: &self.name,
            target: &self.target,
            renderers: self.renderers.iter().map(|one| one as &dyn Renderer).collect(),
            trust: self.trust_in(results),
            judges_all_pods: false,
        }
    }

    /// Returns what is accepted, with every spelling of this file's path made its name.
    fn trust_in(&self, results: &Results) -> Trust {
        let mut trust = results.trust.clone();
        for scope in trust.flags.iter_mut().flat_map(|flag| &mut flag.scope) {
            if self.path.as_ref().is_some_and(|path| is_same_file(path, scope.as_ref())) {
                scope.clone_from(&self.name);
            }
        }
        trust
    }

    pub fn plan<'a>(&self, inputs: &'a PlanInputs<'a>) -> anyhow::Result<Plan<'a>> {
        let hint = || odd_space_hint(self.target.text());
        let plan = Plan::new(inputs).map_err(|error| anyhow!("{}{}", self.blame(error), hint()))?;
        plan.found_keys().for_each(|sentence| console::note(sentence));
        Ok(plan)
    }

    /// Names this file in an error.
    pub fn blame(&self, error: GateError) -> anyhow::Error {
        match error {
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
