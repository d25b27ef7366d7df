//! A temporary directory that is removed however this process ends.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

const PREFIX: &str = "layersize-copy-";
/// The file that marks a directory as ours. Its owner holds a lock on it for as long as it lives.
const LOCK: &str = ".layersize-lock";
/// This script waits until its standard input closes, which happens even if we are killed.
const REMOVE_AT_OUR_END: &str = r#"read -r _; exec rm -rf -- "$0""#;

pub struct ScratchDirectory {
    directory: TempDir,
    remover: Child,
    _lock: File,
}

impl ScratchDirectory {
    /// Makes a directory that only this user can enter, and whose path has only plain characters.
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
            // A signal to our whole process group must not end the remover too.
            .process_group(0)
            .spawn()?;
        Ok(Self { directory, remover, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Lists this user's scratch directories that outlived both their owner and its remover, as
    /// when the machine lost power.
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
        // Waiting closes the remover's input first. If it fails, `directory` still removes itself.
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
