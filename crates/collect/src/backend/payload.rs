//! Bytes that are to be sent to a container, and may be too many to hold in memory.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;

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
