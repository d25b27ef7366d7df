//! What we send to containers: tar archives, and bytes that may be too many to hold in memory.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use tar::{Builder, EntryType, Header, HeaderMode};

const CHUNK_LENGTH: u64 = 1 << 20;

/// An open file that several senders can read at once, each from its start.
#[derive(Clone)]
pub struct Payload {
    file: Arc<File>,
    pub length: u64,
}

impl Payload {
    pub fn of_file(file: File) -> io::Result<Self> {
        Ok(Self { length: file.metadata()?.len(), file: file.into() })
    }

    /// Keeps what `write` writes in a temporary file that has no name. The data may hold secrets,
    /// and a nameless file disappears with this process, even after SIGKILL.
    pub fn written_by(write: impl FnOnce(File) -> io::Result<File>) -> io::Result<Self> {
        Self::of_file(write(tempfile::tempfile()?)?)
    }

    pub fn of_bytes(bytes: &[u8]) -> io::Result<Self> {
        Self::written_by(|mut file| file.write_all(bytes).map(|()| file))
    }

    pub fn reader(&self) -> impl Read + use<> {
        PayloadReader { file: self.file.clone(), offset: 0 }.take(self.length)
    }

    pub fn chunks(&self) -> impl Iterator<Item = io::Result<Bytes>> + use<> {
        let mut reader = self.reader();
        (0..self.length.div_ceil(CHUNK_LENGTH)).map(move |_| {
            let mut chunk = Vec::new();
            reader.by_ref().take(CHUNK_LENGTH).read_to_end(&mut chunk)?;
            Ok(chunk.into())
        })
    }
}

struct PayloadReader {
    file: Arc<File>,
    offset: u64,
}

impl Read for PayloadReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

/// The list of entries for a tar archive. No local file is read until the archive is packed.
#[derive(Default)]
pub struct Archive(Vec<(PathBuf, ArchiveEntry)>);

pub enum FileSource {
    Text(String),
    Local(PathBuf),
    Archive(Archive),
}

enum ArchiveEntry {
    File {
        source: FileSource,
        mode: u32,
        owner: (u64, u64),
    },
    /// An empty directory that every user can write to.
    OpenDirectory {
        group: Option<u32>,
    },
    /// A local file, or a local directory with all that it holds.
    Tree(PathBuf),
    /// What a local directory holds, without an entry for the directory itself.
    Contents(PathBuf),
}

/// Returns the tar header of a regular file that root owns and that was modified just now.
pub fn tar_header(length: u64, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::Regular);
    header.set_size(length);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
    header
}

impl Archive {
    /// Adds a regular file. `owner` is its uid and its gid.
    pub fn add_file(&mut self, path: &Path, source: FileSource, mode: u32, owner: (u64, u64)) {
        self.0.push((path.to_owned(), ArchiveEntry::File { source, mode, owner }));
    }

    /// Adds an empty directory that every user can write to. If it has a `group`, all that is made
    /// in it gets that group too.
    pub fn add_open_directory(&mut self, path: &Path, group: Option<u32>) {
        self.0.push((path.to_owned(), ArchiveEntry::OpenDirectory { group }));
    }

    /// Adds a copy of a local directory or file, which every user can read.
    pub fn add_tree(&mut self, path: &Path, local: &Path) {
        self.0.push((path.to_owned(), ArchiveEntry::Tree(local.to_owned())));
    }

    /// Adds what a local directory holds, but no entry for `path` itself. That directory exists in
    /// the container already, and we may not be allowed to change its owner or mode.
    pub fn add_contents(&mut self, path: &Path, local: &Path) {
        self.0.push((path.to_owned(), ArchiveEntry::Contents(local.to_owned())));
    }

    /// Removes the entries at or below `directory` from this archive, and returns them as a new
    /// archive whose paths are relative to `directory`.
    pub fn take_below(&mut self, directory: &Path) -> Self {
        let taken = self.0.extract_if(.., |(path, _)| path.starts_with(directory));
        let made_relative = taken.map(|(path, entry)| {
            let below = path.strip_prefix(directory).unwrap_or(&path);
            (Path::new(".").join(below), entry)
        });
        Self(made_relative.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes the archive to a temporary file, since it may be too large to hold in memory.
    pub async fn pack(self) -> io::Result<Payload> {
        let pack = move || Payload::written_by(|file| self.write(file));
        tokio::task::spawn_blocking(pack).await.map_err(io::Error::other).flatten()
    }

    fn write<W: Write>(self, out: W) -> io::Result<W> {
        let mut tar = Builder::new(out);
        tar.follow_symlinks(false);
        tar.sparse(false);
        // This mode makes root the owner of each local file in the archive, with permissions 644 or
        // 755.
        tar.mode(HeaderMode::Deterministic);
        for (path, entry) in self.0 {
            let path = path.strip_prefix("/").unwrap_or(&path);
            match entry {
                ArchiveEntry::File { source, mode, owner: (uid, gid) } => {
                    let (length, content) = source.open()?;
                    let mut header = tar_header(length, mode);
                    header.set_uid(uid);
                    header.set_gid(gid);
                    tar.append_data(&mut header, path, content.take(length))?;
                }
                ArchiveEntry::OpenDirectory { group } => {
                    let mut header = tar_header(0, if group.is_some() { 0o2777 } else { 0o777 });
                    header.set_gid(group.unwrap_or(0).into());
                    header.set_entry_type(EntryType::Directory);
                    tar.append_data(&mut header, path, io::empty())?;
                }
                ArchiveEntry::Contents(local) => {
                    for entry in local.read_dir()? {
                        let entry = entry?;
                        let name = path.join(entry.file_name());
                        if entry.file_type()?.is_dir() {
                            tar.append_dir_all(name, entry.path())?;
                        } else {
                            tar.append_path_with_name(entry.path(), name)?;
                        }
                    }
                }
                ArchiveEntry::Tree(local) if local.is_dir() => {
                    tar.append_dir_all(path, local.canonicalize()?)?
                }
                ArchiveEntry::Tree(local) => tar.append_file(path, &mut File::open(local)?)?,
            }
        }
        tar.into_inner()
    }
}

impl FileSource {
    /// Returns the length of the content, and a reader of it.
    fn open(self) -> io::Result<(u64, Box<dyn Read>)> {
        let file = match self {
            Self::Text(text) => return Ok((text.len() as u64, Box::new(io::Cursor::new(text)))),
            Self::Local(path) => File::open(path)?,
            Self::Archive(inner) => {
                let mut file = inner.write(tempfile::tempfile()?)?;
                file.rewind()?;
                file
            }
        };
        Ok((file.metadata()?.len(), Box::new(file)))
    }
}
