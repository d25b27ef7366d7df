//! Runs the user's `--render` command, on a copy of the file.

use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::str::FromStr;

use super::chart::read_chart;
use crate::files::{Encoding, Mirror, Text};
use crate::gate::Renderer;
use crate::targets::{ChartValues, FileKind};

const FILE: &str = "{}";
const DIRECTORY: &str = "{dir}";
const ERROR_LINES_SHOWN: usize = 10;

#[derive(Clone, Debug)]
pub struct RenderCommand(pub String);

#[derive(Debug, thiserror::Error)]
#[error(
    "it must use {FILE} or {DIRECTORY}, or it would never see the edit: try 'helm template CHART \
     -f {FILE}' or 'kustomize build {DIRECTORY}'"
)]
pub struct NoPlaceholder;

impl FromStr for RenderCommand {
    type Err = NoPlaceholder;

    fn from_str(line: &str) -> Result<Self, Self::Err> {
        let has_placeholder = line.contains(FILE) || line.contains(DIRECTORY);
        if has_placeholder { Ok(Self(line.to_owned())) } else { Err(NoPlaceholder) }
    }
}

impl RenderCommand {
    /// Returns a renderer that writes a text to a temporary copy of the file at `path`, and runs
    /// the command on it. The copy is removed when the renderer is dropped.
    pub fn on_a_copy_of(&self, path: &Path, encoding: Encoding) -> anyhow::Result<CopyRenderer> {
        let mirror = Mirror::of(path, self.directories_used())?;
        let mut line = self.0.replace(DIRECTORY, &mirror.plain_path_to(mirror.directory())?);
        // The file's shell-safe path is made only if the command uses it. Making it may add a
        // symlink, which a command that reads the whole directory would take for a second file.
        if line.contains(FILE) {
            line = line.replace(FILE, &mirror.plain_path_to(mirror.file())?);
        }
        Ok(CopyRenderer { mirror, line, encoding })
    }

    /// Returns how many levels of directories around the file the command uses: 0 without `{dir}`,
    /// 1 for `{dir}`, 2 for `{dir}/..`, and so on.
    fn directories_used(&self) -> usize {
        let depth = |rest: &str| {
            let climb = rest.trim_start_matches(['"', '\'']).split('/').skip(1);
            1 + climb.take_while(|part| part.starts_with("..")).count()
        };
        self.0.split(DIRECTORY).skip(1).map(depth).max().unwrap_or(0)
    }
}

pub struct CopyRenderer {
    mirror: Mirror,
    /// The user's command, with the paths of the copies in it.
    line: String,
    encoding: Encoding,
}

impl Renderer for CopyRenderer {
    fn render(&self, text: &str) -> Result<String, String> {
        let written = std::fs::write(self.mirror.file(), self.encoding.encode(text));
        written.and_then(|()| output_of(&self.line)).map_err(|error| error.to_string())
    }

    fn chart_values(&self) -> Result<ChartValues, String> {
        let mut values = ChartValues::default();
        for path in possible_charts(&self.line) {
            let chart = read_chart(&path)
                .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
            if let Some(chart) = chart {
                values.add(&chart);
            }
        }
        Ok(values)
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

fn output_of(line: &str) -> io::Result<String> {
    let mut errors = tempfile::tempfile()?;
    let mut child = Command::new("sh")
        .args(["-c", line])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(errors.try_clone()?)
        .spawn()?;
    // Closing the pipe ends a command that prints too much.
    let output = Text::read_from(
        child.stdout.take().expect("it is piped"),
        "its output",
        FileKind::MAX_YAML_SIZE,
    );
    let status = child.wait()?;
    let output = output.map_err(io::Error::other)?;
    // A pipe hides the failure of its first command, and then only stderr tells of it.
    let has_only_complained = output.content.trim().is_empty() && errors.metadata()?.len() > 0;
    if status.success() && !has_only_complained {
        return Ok(output.content);
    }
    let mut error_output = Vec::new();
    errors.rewind()?;
    errors.take(1 << 20).read_to_end(&mut error_output)?;
    let error_output = String::from_utf8_lossy(&error_output);
    let lines: Vec<_> = error_output.lines().map(|line| format!("\n  | {line:.400}")).collect();
    let last = lines[lines.len().saturating_sub(ERROR_LINES_SHOWN)..].concat();
    let outcome = if status.success() { "it printed nothing".into() } else { status.to_string() };
    Err(io::Error::other(format!("{outcome}{last}")))
}
