//! The errors that say why a file cannot be read or written.

use std::io;
use std::path::{Path, PathBuf};

use units::{Bytes, Quantity};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot {verb} {path}: {cause}")]
    Io { verb: &'static str, path: PathBuf, cause: io::Error },
    #[error("{path} is larger than {}, the limit for this kind of file", Quantity(*limit))]
    TooLarge { path: PathBuf, limit: Bytes },
    #[error("{path} is not UTF-8 or UTF-16 text (line {line}): save it as UTF-8")]
    NotUnicode { path: PathBuf, line: usize },
    #[error("cannot write {0}: it is not a regular file")]
    NotAFile(PathBuf),
    #[error("{0} has changed since it was read, so nothing was written: run this again")]
    ChangedMeanwhile(PathBuf),
    #[error("cannot copy {path}: it holds more than {files} files or {}, the limits for a copy", Quantity(*size))]
    TooLargeToCopy { path: PathBuf, files: u64, size: Bytes },
}

impl FileError {
    pub fn io(verb: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { verb, path: path.to_owned(), cause }
    }
}
