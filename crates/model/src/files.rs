//! Reads text, and writes files whole or not at all.
//!
//! A file is written beside its target and then renamed. Where the filesystem allows it, the draft
//! has no name until it is whole, so SIGKILL leaves no copy of a file that may hold secrets.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use atomic_write_file::unix::OpenOptionsExt;
use encoding_rs::{DecoderResult, UTF_8, UTF_16BE};
use units::{Bytes, Quantity};

const BYTE_ORDER_MARK: char = '\u{feff}';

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
    #[error("{cause}. These files were written before that, and could not be put back: {files}")]
    NotPutBack { cause: Box<Self>, files: String },
    #[error("cannot copy {path}: it holds more than {files} files or {}, the limits for a copy", Quantity(*size))]
    TooLargeToCopy { path: PathBuf, files: u64, size: Bytes },
}

impl FileError {
    pub fn io(verb: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { verb, path: path.to_owned(), cause }
    }
}

/// How a file was saved, so that an edit keeps every other byte.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Encoding {
    form: &'static encoding_rs::Encoding,
    has_mark: bool,
}

#[derive(Debug)]
pub struct Text {
    pub content: String,
    pub encoding: Encoding,
}

impl Text {
    /// Reads a file that is UTF-8, or what its byte-order mark says. Any other is refused, since a
    /// wrong guess at its code page would change its characters.
    pub fn read(path: &Path, limit: Bytes) -> Result<Self, FileError> {
        Self::decode(&read_at_most(path, limit)?, path)
    }

    /// Reads a pipe to its end. `name` is what error messages call the pipe.
    pub fn read_from(source: impl Read, name: &str, limit: Bytes) -> Result<Self, FileError> {
        let path = Path::new(name);
        Self::decode(&take_at_most(source, path, limit)?, path)
    }

    pub fn decode(bytes: &[u8], path: &Path) -> Result<Self, FileError> {
        let mut decoder = UTF_8.new_decoder();
        let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        let mut content = String::with_capacity(room.expect("a file is far below usize::MAX"));
        let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut content, true);
        if result != DecoderResult::InputEmpty {
            // The decoder has stopped at the first bad byte.
            let line = content.split('\n').count();
            return Err(FileError::NotUnicode { path: path.to_owned(), line });
        }
        let has_mark = encoding_rs::Encoding::for_bom(bytes).is_some();
        Ok(Self { content, encoding: Encoding { form: decoder.encoding(), has_mark } })
    }
}

impl Encoding {
    pub fn encode(self, content: &str) -> Vec<u8> {
        let text =
            if self.has_mark { format!("{BYTE_ORDER_MARK}{content}") } else { content.to_owned() };
        if self.form == UTF_8 {
            return text.into();
        }
        // encoding_rs writes no UTF-16.
        let bytes = if self.form == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        text.encode_utf16().flat_map(bytes).collect()
    }
}

/// Returns a sentence to append to an error message if `text` holds a character that only looks
/// like a space, and otherwise an empty string. Text copied from a web page often holds one.
pub fn odd_space_hint(text: &str) -> String {
    for (index, line) in text.lines().enumerate() {
        let before_comment = line.split('#').next().unwrap_or(line);
        for character in before_comment.chars() {
            let Some(name) = odd_space_name(character) else { continue };
            let code = u32::from(character);
            let subject = if text.contains('\n') {
                format!("Line {}", index + 1)
            } else {
                "The line".to_owned()
            };
            return format!(
                ". {subject} holds {name} (U+{code:04X}): replace it with a plain space"
            );
        }
    }
    String::new()
}

fn odd_space_name(character: char) -> Option<&'static str> {
    match character {
        '\u{a0}' | '\u{202f}' => Some("a no-break space"),
        '\u{200b}' | '\u{2060}' | BYTE_ORDER_MARK => Some("a space of no width"),
        _ if character.is_whitespace() && !character.is_ascii() => Some("an unusual space"),
        _ => None,
    }
}

fn read_at_most(path: &Path, limit: Bytes) -> Result<Vec<u8>, FileError> {
    let file = File::open(path).map_err(FileError::io("read", path))?;
    if file.metadata().is_ok_and(|found| found.len() > limit.0) {
        return Err(FileError::TooLarge { path: path.to_owned(), limit });
    }
    take_at_most(file, path, limit)
}

fn take_at_most(source: impl Read, path: &Path, limit: Bytes) -> Result<Vec<u8>, FileError> {
    let mut bytes = Vec::new();
    let length =
        source.take(limit.0 + 1).read_to_end(&mut bytes).map_err(FileError::io("read", path))?;
    if length as u64 > limit.0 {
        return Err(FileError::TooLarge { path: path.to_owned(), limit });
    }
    Ok(bytes)
}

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
pub(crate) fn real_directory_of(path: &Path) -> Option<PathBuf> {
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

/// Returns how many names two paths have in common at their start.
pub fn shared_depth(a: &Path, b: &Path) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// A lock that other runs of layersize wait for. It ends when this is dropped.
pub struct EditLock {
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
                return Ok(Self { _file: file });
            }
        }
    }
}

/// The text that one file is to get.
#[derive(Clone, Debug, PartialEq)]
pub struct FileChange {
    pub path: PathBuf,
    /// The text that the change was planned on, or `None` if the file is new.
    pub old: Option<String>,
    pub new: String,
}

impl FileChange {
    /// Makes all of `changes`, or none. Each file keeps its encoding.
    pub fn make_all(changes: &[Self]) -> Result<(), FileError> {
        let encodings = changes.iter().map(Self::encoding).collect::<Result<Vec<_>, _>>()?;
        let write = |index: usize, text: &str| match encodings[index] {
            Some(encoding) => write_atomically(&changes[index].path, &encoding.encode(text)),
            None => write_atomically(&changes[index].path, text.as_bytes()),
        };
        for (count, change) in changes.iter().enumerate() {
            let Err(cause) = write(count, &change.new) else { continue };
            let stays = |(index, made): &(usize, &Self)| match &made.old {
                Some(old) => write(*index, old).is_err(),
                None => fs::remove_file(&made.path).is_err(),
            };
            let left = changes[..count].iter().enumerate().filter(stays);
            let left: Vec<_> = left.map(|(_, made)| made.path.display().to_string()).collect();
            return Err(if left.is_empty() {
                cause
            } else {
                FileError::NotPutBack { cause: cause.into(), files: left.join(", ") }
            });
        }
        Ok(())
    }

    /// Refuses if the file is no longer as it was. An editor heeds no lock.
    fn encoding(&self) -> Result<Option<Encoding>, FileError> {
        let now = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            bytes => {
                Some(Text::decode(&bytes.map_err(FileError::io("read", &self.path))?, &self.path)?)
            }
        };
        if now.as_ref().map(|text| &text.content) != self.old.as_ref() {
            return Err(FileError::ChangedMeanwhile(self.path.clone()));
        }
        Ok(now.map(|text| text.encoding))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_midway_puts_the_earlier_ones_back() {
        let scratch = tempfile::tempdir().unwrap();
        let change = |name: &str, old: Option<&str>| FileChange {
            path: scratch.path().join(name),
            old: old.map(String::from),
            new: "new".into(),
        };
        let changes =
            [change("edited", Some("old")), change("made", None), change(&"long".repeat(62), None)];
        fs::write(&changes[0].path, "\u{feff}old").unwrap();
        // The last name is short enough to look up, and too long for the draft beside it.
        assert!(matches!(FileChange::make_all(&changes), Err(FileError::Io { verb: "write", .. })));
        assert_eq!(fs::read_to_string(&changes[0].path).unwrap(), "\u{feff}old");
        assert!(!changes[1].path.exists());
    }

    #[test]
    fn every_encoding_is_written_back_as_it_was_read() {
        let files: [&[u8]; 4] = [
            b"caf\xc3\xa9",
            b"\xef\xbb\xbfcaf\xc3\xa9",
            b"\xff\xfec\0a\0f\0\xe9\0",
            b"\xfe\xff\0c\0a\0f\0\xe9",
        ];
        for bytes in files {
            let text = Text::decode(bytes, Path::new("f")).unwrap();
            assert_eq!(text.content, "café");
            assert_eq!(text.encoding.encode(&text.content), bytes);
        }
    }

    #[test]
    fn what_is_no_unicode_is_refused_with_its_line() {
        let files: [&[u8]; 4] = [
            b"\xef\xbf\xbd\ncaf\xe9\n",
            b"\xef\xbb\xbfa\n\xc3",
            b"\xff\xfea\0\n\0b",
            b"\xfe\xff\0\n\xd8\0\0\n",
        ];
        for bytes in files {
            let error = Text::decode(bytes, Path::new("f")).unwrap_err();
            assert!(matches!(error, FileError::NotUnicode { line: 2, .. }), "{error}");
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_draft_that_is_never_dropped_leaves_no_file() {
        let directory = tempfile::tempdir().unwrap();
        let mut draft = draft_beside(&directory.path().join("values.yaml")).unwrap();
        draft.write_all(b"password: hunter2").unwrap();
        // SIGKILL runs no destructor either.
        std::mem::forget(draft);
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
    }
}
