//! Writes a file beside its target and then renames it, so that a reader sees either the old file
//! or the new one.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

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
            draft.as_file().set_permissions(existing.permissions())?;
        }
        draft.as_file_mut().write_all(bytes)?;
        // A full disk may only show when the data is flushed.
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        Ok(())
    };
    write().map_err(FileError::io("write", path))
}

/// Fails now if [`write_atomically`] would, so that a long run is not wasted.
pub fn check_writable(path: &Path) -> Result<(), FileError> {
    let (target, _) = destination(path)?;
    let written = draft_beside(&target).and_then(|mut draft| draft.as_file_mut().write_all(b"\n"));
    written.map_err(FileError::io("write", path))
}

pub fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.len() > 0)
}

/// Returns whether writing to one path would replace the file at the other. The directories of both
/// must exist.
pub fn is_same_destination(a: &Path, b: &Path) -> bool {
    let resolved = |path| {
        let (target, _) = destination(path).ok()?;
        let target = std::path::absolute(target).ok()?;
        let directory = target.parent()?.canonicalize().ok()?;
        Some(directory.join(target.file_name()?))
    };
    resolved(a).is_some_and(|a| Some(a) == resolved(b))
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

fn draft_beside(target: &Path) -> io::Result<NamedTempFile> {
    let directory = target.parent().filter(|parent| !parent.as_os_str().is_empty());
    let directory = directory.unwrap_or(Path::new("."));
    fs::create_dir_all(directory)?;
    tempfile::Builder::new()
        .prefix(".layersize-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)
}
