//! Runs the user's `--render` command, on a copy of the file.

use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::str::FromStr;

use crate::files::{Encoding, Mirror, Text};
use crate::gate::Renderer;
use crate::targets::FileKind;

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
    /// Returns a function that writes a text to a temporary copy of the file at `path`, and runs
    /// the command on it. The copy is removed when that function is dropped.
    pub fn on_a_copy_of(
        &self,
        path: &Path,
        encoding: Encoding,
    ) -> anyhow::Result<Box<Renderer<'static>>> {
        let mirror = Mirror::of(path, self.directories_used())?;
        let quoted = |path: &Path| {
            Ok::<_, anyhow::Error>(shlex::try_quote(&path.to_string_lossy())?.into_owned())
        };
        let file = quoted(mirror.file())?;
        let directory = quoted(mirror.directory())?;
        let parts = self.0.split(FILE).map(|part| part.replace(DIRECTORY, &directory));
        let line = parts.collect::<Vec<_>>().join(&file);
        Ok(Box::new(move |text| {
            let written = std::fs::write(mirror.file(), encoding.encode(text));
            written.and_then(|()| output_of(&line)).map_err(|error| error.to_string())
        }))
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
    if status.success() {
        return Ok(output.content);
    }
    let mut error_output = Vec::new();
    errors.rewind()?;
    errors.take(1 << 20).read_to_end(&mut error_output)?;
    let error_output = String::from_utf8_lossy(&error_output);
    let lines: Vec<_> = error_output.lines().map(|line| format!("\n  | {line:.400}")).collect();
    let last = lines[lines.len().saturating_sub(ERROR_LINES_SHOWN)..].concat();
    Err(io::Error::other(format!("{status}{last}")))
}
