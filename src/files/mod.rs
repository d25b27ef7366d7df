//! Reading text as people save it, and writing files whole or not at all.

mod atomic;
mod mirror;
mod text;

use std::io;
use std::path::{Path, PathBuf};

pub use atomic::{check_writable, write_atomically};
pub use mirror::Mirror;
pub use text::{Encoding, Text, odd_space_hint};

use crate::units::{Bytes, Quantity};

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
    #[error(
        "cannot copy {0}: it holds more than {files} files or {size}, the limits for a copy",
        files = mirror::MAX_FILES, size = Quantity(mirror::MAX_SIZE)
    )]
    TooLargeToCopy(PathBuf),
}

impl FileError {
    pub fn io(verb: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { verb, path: path.to_owned(), cause }
    }
}
