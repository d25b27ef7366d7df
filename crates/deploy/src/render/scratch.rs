//! A temporary directory that is removed however this process ends.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

const PREFIX: &str = "layersize-copy-";
/// The shell script that removes the directory `$0` once its standard input closes. That input is a
/// pipe from this process, so it closes even if we are killed. The user's PATH may lack `rm`.
const REMOVE_AT_OUR_END: &str = r#"read -r _; PATH=/bin:/usr/bin:$PATH; exec rm -rf -- "$0""#;

pub struct ScratchDirectory {
    path: PathBuf,
    remover: Child,
}

impl ScratchDirectory {
    /// Makes a directory that only this user can enter, and whose path needs no quoting in a shell.
    pub fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).permissions(fs::Permissions::from_mode(0o700));
        let directory = builder.tempdir_in(home_of_scratch())?;
        let remover = Command::new("/bin/sh")
            .args(["-c", REMOVE_AT_OUR_END])
            .arg(directory.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // In a process group of its own, the shell outlives a signal to all of ours.
            .process_group(0)
            .spawn()?;
        Ok(Self { path: directory.keep(), remover })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for ScratchDirectory {
    fn drop(&mut self) {
        // `wait` first closes the shell's input, so the directory is gone when it returns.
        let _ = self.remover.wait();
    }
}

/// A scratch directory that is made when it is first needed, and that threads can share.
#[derive(Default)]
pub struct SharedScratch(OnceLock<Result<ScratchDirectory, String>>);

impl SharedScratch {
    pub fn new_directory(&self) -> io::Result<PathBuf> {
        let scratch =
            self.0.get_or_init(|| ScratchDirectory::new().map_err(|error| error.to_string()));
        let scratch = scratch.as_ref().map_err(|cause| io::Error::other(cause.clone()))?;
        tempfile::tempdir_in(scratch.path())?.keep().canonicalize()
    }
}

/// Says whether `character` means the same to a shell whether it is quoted or not.
pub fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}

fn home_of_scratch() -> PathBuf {
    let chosen = std::env::temp_dir();
    let is_usable = chosen.to_string_lossy().chars().all(|c| is_plain(c) || c == '/');
    if is_usable { chosen } else { PathBuf::from("/tmp") }
}
