//! A temporary directory that is removed however this process ends.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

const PREFIX: &str = "layersize-copy-";
/// The name of the file that marks a temporary directory as ours. The process that made the
/// directory holds a lock on this file for as long as it lives.
const LOCK: &str = ".layersize-lock";
/// The shell script that removes the directory `$0` once its standard input closes. That input is a
/// pipe from this process, so it closes even if we are killed.
const REMOVE_AT_OUR_END: &str = r#"read -r _; exec rm -rf -- "$0""#;

pub struct ScratchDirectory {
    directory: TempDir,
    remover: Child,
    _lock: File,
}

impl ScratchDirectory {
    /// Makes a directory that only this user can enter, and whose path needs no quoting in a shell.
    pub fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).permissions(fs::Permissions::from_mode(0o700));
        let directory = builder.tempdir_in(home_of_scratch())?;
        let lock = File::create(directory.path().join(LOCK))?;
        lock.lock()?;
        let remover = Command::new("/bin/sh")
            .args(["-c", REMOVE_AT_OUR_END])
            .arg(directory.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // The shell that removes the directory gets its own process group, so that a signal to
            // our whole group does not end it too.
            .process_group(0)
            .spawn()?;
        Ok(Self { directory, remover, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Lists this user's temporary directories that outlived both the process that made them and
    /// the shell that should have removed them, as when the machine lost power.
    pub fn abandoned() -> Vec<PathBuf> {
        let entries = fs::read_dir(home_of_scratch()).into_iter().flatten().flatten();
        let ours = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
        let is_unlocked =
            |path: &PathBuf| File::open(path.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok());
        ours.map(|entry| entry.path()).filter(is_unlocked).collect()
    }
}

impl Drop for ScratchDirectory {
    fn drop(&mut self) {
        // `wait` first closes the input of the shell in `remover`, which then removes the
        // directory. If that fails, dropping `directory` still removes it.
        let _ = self.remover.wait();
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
