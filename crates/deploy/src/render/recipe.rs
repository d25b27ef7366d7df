//! Chooses how a file is rendered: as the flags say, or by the chart or kustomization near it.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::sources::{FileKind, ParsedFile, Yaml};
use model::files::Text;

pub const FILE: &str = "{}";
pub const DIRECTORY: &str = "{dir}";

pub const KUSTOMIZATION_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// What the flags say of how a file is rendered.
#[derive(Debug, Default)]
pub struct RenderOptions {
    pub chart: Option<PathBuf>,
    pub release: Option<String>,
    pub commands: Vec<ShellLine>,
}

#[derive(Debug, thiserror::Error)]
pub enum NoRecipe {
    #[error("--release needs a chart: pass --chart")]
    ReleaseWithoutChart,
    #[error("--chart takes a values file, and {} is none: if it is, pass --as values", .0.display())]
    NotValues(PathBuf),
}

impl RenderOptions {
    pub fn is_empty(&self) -> bool {
        self.chart.is_none() && self.release.is_none() && self.commands.is_empty()
    }

    /// Returns the recipes that the flags give, or else the one that is found near the file.
    pub fn recipes_for(&self, path: &Path, file: &ParsedFile) -> Result<Vec<Recipe>, NoRecipe> {
        let helm =
            self.chart.clone().map(|chart| Recipe::Helm { chart, release: self.release.clone() });
        let mut recipes: Vec<_> =
            helm.into_iter().chain(self.commands.iter().cloned().map(Recipe::Shell)).collect();
        if recipes.is_empty() && path.is_file() {
            recipes.extend(Recipe::near(path, file, self.release.clone()));
        }
        let has_a_chart = recipes.iter().any(|recipe| matches!(recipe, Recipe::Helm { .. }));
        if !has_a_chart && self.release.is_some() {
            return Err(NoRecipe::ReleaseWithoutChart);
        }
        if has_a_chart && !matches!(file, ParsedFile::Values(_)) {
            return Err(NoRecipe::NotValues(path.to_owned()));
        }
        Ok(recipes)
    }
}

#[derive(Clone, Debug)]
pub enum Recipe {
    Shell(ShellLine),
    /// The chart is a directory, an archive, or a reference that Helm can pull.
    Helm {
        chart: PathBuf,
        release: Option<String>,
    },
    /// The kustomization is in `directory`, which is `height` levels above the file's own.
    Kustomize {
        directory: PathBuf,
        height: usize,
    },
}

/// A `--render` command.
#[derive(Clone, Debug)]
pub struct ShellLine(pub String);

#[derive(Debug, thiserror::Error)]
#[error(
    "it must use {FILE} or {DIRECTORY}, or it would never see the edit: try 'helm template CHART \
     -f {FILE}' or 'kustomize build {DIRECTORY}'"
)]
pub struct NoPlaceholder;

impl FromStr for ShellLine {
    type Err = NoPlaceholder;

    fn from_str(line: &str) -> Result<Self, Self::Err> {
        let has_placeholder = line.contains(FILE) || line.contains(DIRECTORY);
        if has_placeholder { Ok(Self(line.to_owned())) } else { Err(NoPlaceholder) }
    }
}

impl Recipe {
    /// Finds the nearest chart if `file` is a values file, or else the nearest kustomization that
    /// names it as a patch.
    fn near(path: &Path, file: &ParsedFile, release: Option<String>) -> Option<Self> {
        let mut directories = directories_around(path).enumerate();
        if file.is_a_kubernetes_object() {
            let (height, directory) = directories.find(|(_, one)| names_as_a_patch(one, path))?;
            Some(Self::Kustomize { directory, height })
        } else if matches!(file, ParsedFile::Values(_)) {
            let (_, chart) = directories.find(|(_, one)| one.join("Chart.yaml").is_file())?;
            Some(Self::Helm { chart, release })
        } else {
            None
        }
    }

    /// Returns how many levels of directories around the file must be copied: 0 without `{dir}`, 1
    /// for `{dir}`, 2 for `{dir}/..`, and so on.
    pub fn directories_used(&self) -> usize {
        let depth = |rest: &str| {
            let climb = rest.trim_start_matches(['"', '\'']).split('/').skip(1);
            1 + climb.take_while(|part| part.starts_with("..")).count()
        };
        match self {
            Self::Shell(ShellLine(line)) => {
                line.split(DIRECTORY).skip(1).map(depth).max().unwrap_or(0)
            }
            Self::Helm { .. } => 0,
            Self::Kustomize { height, .. } => height + 1,
        }
    }
}

/// Returns the directory of `file`, and each one above it. They stay relative if `file` is, so that
/// a command which names one can be shown in a pull request.
fn directories_around(file: &Path) -> impl Iterator<Item = PathBuf> {
    let real = |path: &Path| path.join(".").canonicalize().ok();
    let or_here = |path: &Path| if path == Path::new("") { ".".into() } else { path.to_owned() };
    let parent_of = move |directory: &PathBuf| {
        let real_parent = real(directory)?.parent()?.to_owned();
        let as_written =
            directory.parent().map(or_here).filter(|one| real(one) == Some(real_parent));
        Some(as_written.unwrap_or_else(|| directory.join("..")))
    };
    std::iter::successors(file.parent().map(or_here), parent_of)
}

fn names_as_a_patch(directory: &Path, file: &Path) -> bool {
    let read = |name: &&str| Text::read(&directory.join(name), FileKind::MAX_YAML_SIZE).ok();
    let text = KUSTOMIZATION_NAMES.iter().find_map(read);
    let Some(yaml) = text.and_then(|text| Yaml::parse(text.content).ok()) else { return false };
    let lists = ["patches", "patchesStrategicMerge"].map(|key| yaml.documents[0][key].as_array());
    let patches = lists.into_iter().flatten().flatten();
    let mut paths = patches.filter_map(|patch| patch.as_str().or(patch["path"].as_str()));
    paths.any(|path| is_same_file(&directory.join(path), file))
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
