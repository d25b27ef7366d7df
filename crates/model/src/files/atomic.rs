//! Writes a file beside its target and then renames it, so that a reader sees either the old file
//! or the new one.
//!
//! Where the filesystem allows it, the draft has no name until it is whole. SIGKILL then leaves no
//! copy of a file that may hold secrets.

use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use atomic_write_file::unix::OpenOptionsExt;

use super::FileError;

/// Replaces the file that `path` leads to, keeping its mode and, where we may, its owner.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    let (target, existing) = destination(path)?;
    let write = || -> io::Result<()> {
        let mut draft = draft_beside(&target)?;
        if let Some(existing) = existing {
            // Only root can change a file's owner, so a failure is ignored: the new file then
            // belongs to the user who wrote it.
            let _ = fchown(&draft, Some(existing.uid()), Some(existing.gid()));
        }
        draft.write_all(bytes)?;
        draft.commit()
    };
    write().map_err(FileError::io("write", path))
}

/// Fails now if [`write_atomically`] would, so that a long run is not wasted.
pub fn check_writable(path: &Path) -> Result<(), FileError> {
    let (target, _) = destination(path)?;
    let written = draft_beside(&target).and_then(|mut draft| draft.write_all(b"\n"));
    written.map_err(FileError::io("write", path))
}

pub fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.len() > 0)
}

/// Returns whether writing to one path would replace the file at the other. The directories of both
/// must exist.
pub fn is_same_destination(a: &Path, b: &Path) -> bool {
    real_path(a).is_some_and(|a| Some(a) == real_path(b))
}

/// Returns the directory that holds the file at `path`, or would hold it, with no symlink left.
pub fn real_directory_of(path: &Path) -> Option<PathBuf> {
    Some(real_path(path)?.parent()?.to_owned())
}

fn real_path(path: &Path) -> Option<PathBuf> {
    let (target, _) = destination(path).ok()?;
    let target = std::path::absolute(target).ok()?;
    let directory = target.parent()?.canonicalize().ok()?;
    Some(directory.join(target.file_name()?))
}

/// Returns the path that a write to `path` replaces, and the metadata of the file there, if any.
/// Symlinks are followed, even to a target that does not exist yet.
fn destination(path: &Path) -> Result<(PathBuf, Option<Metadata>), FileError> {
    let names_a_directory = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let existing = match fs::metadata(path) {
        Ok(found) if found.is_file() => Some(found),
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            return Err(FileError::io("write", path)(error));
        }
        Err(_) if !names_a_directory => None,
        _ => return Err(FileError::NotAFile(path.to_owned())),
    };
    let mut target = path.to_owned();
    // This loop ends, since `fs::metadata` has already failed if the links form a circle.
    while let Ok(link) = fs::read_link(&target) {
        target.pop();
        target.push(link);
    }
    Ok((target, existing))
}

fn draft_beside(target: &Path) -> io::Result<AtomicWriteFile> {
    if let Some(directory) = target.parent() {
        fs::create_dir_all(directory)?;
    }
    // The crate would fail where even root may not change an owner, as on NFS.
    AtomicWriteFile::options().preserve_owner(false).open(target)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_draft_that_is_never_dropped_leaves_no_file() {
        let directory = tempfile::tempdir().unwrap();
        let mut draft = draft_beside(&directory.path().join("values.yaml")).unwrap();
        draft.write_all(b"password: hunter2").unwrap();
        // SIGKILL runs no destructor either.
        std::mem::forget(draft);
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
    }
}
