//! Fetches charts, each once, and renders a release. No plugin is turned on.

use std::collections::HashMap;
use std::io::{self, Seek, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fmt, fs};

use model::files::Text;
use model::secrets::hide_secrets;
use serde_json::Value;

use super::program::{command_of, output_of};
use super::scratch::SharedScratch;
use crate::sources::{FileKind, Yaml};

/// Any other scheme would have Helm run a plugin.
const SCHEMES: [&str; 3] = ["https://", "http://", "oci://"];
/// The limit ends a circle of charts that depend on each other.
const DEEPEST_DEPENDENCY: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Chart {
    Local(PathBuf),
    Remote {
        /// The URL of a repository with an index. Without one, `name` is a whole reference.
        repository: Option<String>,
        name: String,
        version: Option<String>,
        is_plain_http: bool,
    },
}

impl Chart {
    /// Reads what `--chart` names.
    pub fn as_given(reference: &Path) -> Self {
        match reference.canonicalize() {
            Ok(path) => Self::Local(path),
            Err(_) => Self::Remote {
                repository: None,
                name: reference.display().to_string(),
                version: None,
                is_plain_http: false,
            },
        }
    }

    /// Names a chart of the repository at `url`. An empty `name` means that the URL is the chart's own.
    pub fn in_repository(
        url: &str,
        name: &str,
        version: Option<&str>,
        is_plain_http: bool,
    ) -> Result<Self, String> {
        if !SCHEMES.iter().any(|scheme| url.starts_with(scheme)) {
            return Err(format!("only a plugin could fetch a chart from {}", hide_secrets(url)));
        }
        let (repository, name) = if url.starts_with("oci://") {
            (None, format!("{}/{name}", url.trim_end_matches('/')).trim_end_matches('/').to_owned())
        } else if name.contains(':') {
            return Err(format!("{} is no name of a chart", hide_secrets(name)));
        } else {
            (Some(url.to_owned()), name.to_owned())
        };
        Ok(Self::Remote { repository, name, version: version.map(String::from), is_plain_http })
    }
}

impl fmt::Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.file_name().unwrap_or_default().display().fmt(f),
            Self::Remote { name, .. } => f.write_str(&hide_secrets(name)),
        }
    }
}

type Fetched = Arc<OnceLock<Result<PathBuf, String>>>;

#[derive(Default)]
pub struct Charts {
    scratch: SharedScratch,
    fetched: Mutex<HashMap<Chart, Fetched>>,
}

impl Charts {
    /// Returns a directory or an archive that holds the chart with all that it depends on.
    pub fn path_of(&self, chart: &Chart) -> Result<PathBuf, String> {
        let fetched = self
            .fetched
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(chart.clone())
            .or_default()
            .clone();
        let fetch = || match chart {
            Chart::Local(directory) => {
                self.with_dependencies(directory, 0).map_err(|error| error.to_string())
            }
            Chart::Remote { .. } => {
                self.pull(chart).map_err(|error| format!("Helm cannot pull {chart}: {error}"))
            }
        };
        fetched.get_or_init(fetch).clone()
    }

    fn pull(&self, chart: &Chart) -> io::Result<PathBuf> {
        let destination = self.scratch.new_directory()?;
        let mut helm = command_of(["helm", "pull", "--destination"]);
        helm.arg(&destination);
        if let Chart::Remote { repository, name, version, is_plain_http } = chart {
            helm.args(repository.iter().map(|url| format!("--repo={url}")));
            helm.args(version.iter().map(|version| format!("--version={version}")));
            helm.args(is_plain_http.then_some("--plain-http")).args(["--", name]);
        }
        // Helm tells of a pull on stderr alone, which reads as a complaint, so the archive decides.
        let outcome = output_of(helm);
        let mut files = destination.read_dir()?.flatten().map(|entry| entry.path());
        let archive = files.find(|path| path.extension().is_some_and(|ending| ending == "tgz"));
        archive.ok_or_else(|| outcome.err().unwrap_or(io::ErrorKind::NotFound.into()))
    }

    /// `helm dependency build` would write into the chart, so a stand-in for it gets what is missing.
    fn with_dependencies(&self, directory: &Path, depth: usize) -> io::Result<PathBuf> {
        let entries =
            |path: &Path| Vec::from_iter(fs::read_dir(path).into_iter().flatten().flatten());
        let present = entries(&directory.join("charts"));
        let is_present = |name: &str| {
            let has_it = |file: &str| {
                file.strip_prefix(name).is_some_and(|rest| {
                    rest.is_empty() || rest.starts_with('-') && rest.ends_with(".tgz")
                })
            };
            present.iter().any(|entry| has_it(&entry.file_name().to_string_lossy()))
        };
        let mut missing = dependencies_of(directory);
        missing.retain(|one| !is_present(one["name"].as_str().unwrap_or_default()));
        if missing.is_empty() || depth > DEEPEST_DEPENDENCY {
            return Ok(directory.to_owned());
        }
        let stand_in = self.scratch.new_directory()?;
        fs::create_dir(stand_in.join("charts"))?;
        for entry in entries(directory).iter().filter(|entry| entry.file_name() != "charts") {
            symlink(entry.path(), stand_in.join(entry.file_name()))?;
        }
        let mut subcharts: Vec<_> = present.iter().map(|entry| entry.path()).collect();
        for dependency in missing {
            let [name, url] =
                ["name", "repository"].map(|key| dependency[key].as_str().unwrap_or_default());
            subcharts.push(match url.strip_prefix("file://") {
                Some(path) => {
                    self.with_dependencies(&directory.join(path).canonicalize()?, depth + 1)?
                }
                None => Chart::in_repository(url, name, dependency["version"].as_str(), false)
                    .and_then(|chart| self.path_of(&chart))
                    .map_err(io::Error::other)?,
            });
        }
        subcharts.sort();
        subcharts.dedup();
        for (index, subchart) in subcharts.iter().enumerate() {
            let name = format!("{index}-{}", subchart.file_name().unwrap_or_default().display());
            symlink(subchart, stand_in.join("charts").join(name))?;
        }
        Ok(stand_in)
    }
}

/// The lock has the very versions that were tested, and so comes first.
pub fn dependencies_of(chart: &Path) -> Vec<Value> {
    let listed_in = |name: &&str| {
        let text = Text::read(&chart.join(name), FileKind::MAX_YAML_SIZE).ok()?;
        Yaml::parse(text.content).ok()?.documents[0]["dependencies"].as_array().cloned()
    };
    ["Chart.lock", "Chart.yaml", "requirements.lock", "requirements.yaml"]
        .iter()
        .find_map(listed_in)
        .unwrap_or_default()
}

/// All that Helm needs to render one release, but for its values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HelmTemplate {
    pub chart: Chart,
    pub release: String,
    pub namespace: Option<String>,
    /// The flags such as `--set=KEY=VALUE`, which win over all values.
    pub overrides: Vec<String>,
}

impl HelmTemplate {
    pub fn run(&self, charts: &Charts, values: &str) -> Result<String, String> {
        // Some charts refuse to print a ServiceMonitor unless the cluster is said to know it.
        let mut helm = command_of([
            "helm",
            "template",
            "--api-versions=monitoring.coreos.com/v1",
            "--values=-",
        ]);
        helm.env("HELM_NAMESPACE", self.namespace.as_deref().unwrap_or("default"));
        helm.args(&self.overrides).args(["--", &self.release]).arg(charts.path_of(&self.chart)?);
        let run = || {
            let mut input = tempfile::tempfile()?;
            input.write_all(values.as_bytes())?;
            input.rewind()?;
            helm.stdin(input);
            output_of(helm)
        };
        run().map_err(|error| error.to_string())
    }
}
