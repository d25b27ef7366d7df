//! Guards a file from when it is read until its edit is written, so that no other change is lost.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{FileError, write_atomically};

/// A lock that other runs of layersize wait for. It ends when this is dropped.
pub struct EditLock {
    path: PathBuf,
    _file: File,
}

impl EditLock {
    /// Waits for the lock on the file at `path`. `on_wait` is called if another run holds it.
    pub fn take(path: &Path, on_wait: impl Fn()) -> Result<Self, FileError> {
        let failed = FileError::io("read", path);
        if !path.metadata().map_err(&failed)?.is_file() {
            return Err(FileError::NotAFile(path.to_owned()));
        }
        loop {
            // NFS locks only a file that is open for writing.
            let writable = File::options().write(true).open(path);
            let file = writable.or_else(|_| File::open(path)).map_err(&failed)?;
            if file.try_lock().is_err() {
                on_wait();
                file.lock().map_err(FileError::io("lock", path))?;
            }
            // The run that held the lock has put a new file at the path, if it wrote at all.
            let locked = file.metadata().map_err(&failed)?;
            if locked.ino() == path.metadata().map_err(&failed)?.ino() {
                return Ok(Self { path: path.to_owned(), _file: file });
            }
        }
    }

    /// Writes `new`, unless the file no longer holds `old`. An editor heeds no lock.
    pub fn replace(self, old: &[u8], new: &[u8]) -> Result<(), FileError> {
        if fs::read(&self.path).map_err(FileError::io("read", &self.path))? != old {
            return Err(FileError::ChangedMeanwhile(self.path));
        }
        write_atomically(&self.path, new)
    }
}
