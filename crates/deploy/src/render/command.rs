//! Runs the command that renders a file, on a copy of that file.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock, PoisonError};

use model::files::Encoding;
use model::secrets::hide_secrets;

use super::chart::read_chart;
use super::helm::{Chart, Charts};
use super::mirror::FileMirror;
use super::program::{command_of, kustomize_words, output_of};
use super::recipe::{DIRECTORY, FILE, NoRecipe, Recipe, RenderOptions, ShellLine};
use crate::sources::{ChartValues, ParsedFile, Renderer};

/// Files are planned side by side, and a user's command may not be safe to run beside itself.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// Renders a text as if the file held it. The copy is removed when this is dropped.
struct CopyRenderer {
    recipe: Recipe,
    original: PathBuf,
    encoding: Encoding,
    is_chosen_by_the_user: bool,
    mirror: OnceLock<Result<FileMirror, String>>,
    charts: Charts,
}

impl RenderOptions {
    /// Returns a renderer for each way in which the file at `path` is deployed.
    pub fn renderers_for(
        &self,
        path: &Path,
        file: &ParsedFile,
        encoding: Encoding,
    ) -> Result<Vec<Box<dyn Renderer>>, NoRecipe> {
        let renderer = |recipe| -> Box<dyn Renderer> {
            Box::new(CopyRenderer {
                recipe,
                original: path.to_owned(),
                encoding,
                is_chosen_by_the_user: self.chart.is_some() || !self.commands.is_empty(),
                mirror: OnceLock::new(),
                charts: Charts::default(),
            })
        };
        Ok(self.recipes_for(path, file)?.into_iter().map(renderer).collect())
    }
}

impl CopyRenderer {
    fn mirror(&self) -> Result<&FileMirror, String> {
        let copy = || {
            FileMirror::of(&self.original, self.recipe.directories_used())
                .map_err(|error| error.to_string())
        };
        self.mirror.get_or_init(copy).as_ref().map_err(Clone::clone)
    }

    fn line_for_the_copy(&self, ShellLine(line): &ShellLine) -> Result<String, String> {
        let mirror = self.mirror()?;
        let plain = |path| mirror.plain_path_to(path).map_err(|error| error.to_string());
        let line = line.replace(DIRECTORY, &plain(mirror.directory())?);
        // The file's shell-safe path is made only if the command uses it. Making it may add a
        // symlink, which a command that reads the whole directory would take for a second file.
        Ok(if line.contains(FILE) { line.replace(FILE, &plain(mirror.file())?) } else { line })
    }

    fn local_chart(&self, chart: &Path) -> Result<PathBuf, String> {
        if chart.exists() {
            return Ok(chart.to_owned());
        }
        let pulled = self.charts.path_of(&Chart::as_given(chart));
        pulled.map_err(|cause| format!("there is no such directory, and {cause}"))
    }

    fn command_for_the_copy(&self) -> Result<Command, String> {
        let mirror = self.mirror()?;
        Ok(match &self.recipe {
            Recipe::Shell(line) => command_of(["sh", "-c", &self.line_for_the_copy(line)?]),
            Recipe::Helm { chart, release } => {
                // Helm splits the name of a values file at its commas.
                let values =
                    mirror.plain_path_to(mirror.file()).map_err(|error| error.to_string())?;
                let mut helm = command_of(["helm", "template", "--values", &values, "--"]);
                // Helm would print the namespace of whichever context is current.
                helm.env("HELM_NAMESPACE", "default");
                helm.args(release).arg(self.local_chart(chart)?);
                helm
            }
            Recipe::Kustomize { height, .. } => {
                let mut kustomize = command_of(kustomize_words());
                kustomize.args(mirror.directory().ancestors().nth(*height));
                kustomize
            }
        })
    }
}

impl Renderer for CopyRenderer {
    fn render(&self, text: &str) -> Result<String, String> {
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let written = std::fs::write(self.mirror()?.file(), self.encoding.encode(text));
        let command = self.command_for_the_copy()?;
        written.and_then(|()| output_of(command)).map_err(|error| error.to_string())
    }

    fn chart_values(&self) -> Result<ChartValues, String> {
        let paths = match &self.recipe {
            Recipe::Shell(line) => possible_charts(&self.line_for_the_copy(line)?),
            Recipe::Helm { chart, .. } => vec![self.local_chart(chart)?],
            Recipe::Kustomize { .. } => Vec::new(),
        };
        let mut values = ChartValues::default();
        for path in paths {
            let chart = read_chart(&path)
                .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
            if let Some(chart) = chart {
                values.add(&chart);
            }
        }
        Ok(values)
    }

    fn command(&self) -> String {
        let quoted = |path: &Path| {
            shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
        };
        let file = quoted(&self.original);
        match &self.recipe {
            Recipe::Shell(ShellLine(line)) => {
                let directory = self.original.parent().filter(|path| *path != Path::new(""));
                hide_secrets(line)
                    .replace(DIRECTORY, &directory.map_or(".".to_owned(), quoted))
                    .replace(FILE, &file)
            }
            Recipe::Helm { chart, release } => {
                let release = release.as_ref().map(|name| quoted(name.as_ref()) + " ");
                format!("helm template {}{} -f {file}", release.unwrap_or_default(), quoted(chart))
            }
            Recipe::Kustomize { directory, .. } => {
                format!("{} {}", kustomize_words().join(" "), quoted(directory))
            }
        }
    }

    fn is_chosen_by_the_user(&self) -> bool {
        self.is_chosen_by_the_user
    }
}

/// Returns the path that each argument of a Helm command in `line` would name, taking account of
/// each `cd` before it.
fn possible_charts(line: &str) -> Vec<PathBuf> {
    let words = shlex::split(line).unwrap_or_default();
    let mut words = words.iter().map(|word| word.trim_matches([';', '|', '(', ')']));
    let mut directory = PathBuf::new();
    let mut has_seen_helm = false;
    let mut paths = Vec::new();
    while let Some(word) = words.next() {
        if word == "cd" {
            directory.extend(words.next());
        } else if has_seen_helm && !word.is_empty() {
            paths.push(directory.join(word));
        }
        has_seen_helm |= word.contains("helm");
    }
    paths
}
