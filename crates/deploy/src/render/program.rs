//! Runs Helm, kustomize or a shell, and reads what it prints.

use std::ffi::OsStr;
use std::io::{self, Read, Seek};
use std::process::{Command, Stdio};

use model::files::Text;
use model::secrets::hide_secrets;

use crate::sources::FileKind;

const ERROR_LINES_SHOWN: usize = 10;
/// Helm says this of each file in our copy of a chart, even from within the user's own command.
const NOTE_OF_A_SYMLINK: &str = "found symbolic link in path";

pub fn command_of<const N: usize>(words: [impl AsRef<OsStr>; N]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null());
    command
}

/// Many people have kustomize only as a part of kubectl.
pub fn kustomize_words() -> [&'static str; 2] {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let has = |program| std::env::split_paths(&path).any(|one| one.join(program).is_file());
    if has("kubectl") && !has("kustomize") {
        ["kubectl", "kustomize"]
    } else {
        ["kustomize", "build"]
    }
}

pub fn output_of(mut command: Command) -> io::Result<String> {
    let mut errors = tempfile::tempfile()?;
    let program = command.get_program().display().to_string();
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(errors.try_clone()?)
        .spawn()
        .map_err(|error| io::Error::other(format!("cannot run {program}: {error}")))?;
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
    let error_output = hide_secrets(&String::from_utf8_lossy(&error_output));
    let about_the_fault = error_output.lines().filter(|line| !line.contains(NOTE_OF_A_SYMLINK));
    let lines: Vec<_> = about_the_fault.map(|line| format!("\n  | {line:.400}")).collect();
    let last = lines[lines.len().saturating_sub(ERROR_LINES_SHOWN)..].concat();
    let outcome = if status.success() { "it printed nothing".into() } else { status.to_string() };
    Err(io::Error::other(format!("{outcome}{last}")))
}
