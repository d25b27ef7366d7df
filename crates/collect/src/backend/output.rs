//! Holds what a process prints: one chunk of it, or its last bytes.

use std::collections::VecDeque;

pub struct Chunk {
    pub is_stderr: bool,
    pub bytes: bytes::Bytes,
}

/// The last bytes of a process's output, however long it runs. It may hold secrets.
#[derive(Clone)]
pub struct OutputEnd {
    /// The last bytes of stdout and of stderr. They are kept apart because an engine keeps no order
    /// between them, and one could push out the other's end.
    streams: [VecDeque<u8>; 2],
    capacity: usize,
}

impl OutputEnd {
    /// Makes an empty buffer that keeps the last `capacity` bytes of each stream.
    pub fn new(capacity: usize) -> Self {
        Self { streams: Default::default(), capacity }
    }

    pub fn push(&mut self, Chunk { is_stderr, bytes }: &Chunk) {
        let kept = &mut self.streams[usize::from(*is_stderr)];
        kept.extend(&bytes[bytes.len().saturating_sub(self.capacity)..]);
        kept.drain(..kept.len().saturating_sub(self.capacity));
    }

    /// Returns the kept bytes of stdout and of stderr, in that order.
    pub fn bytes(&self) -> [Vec<u8>; 2] {
        self.streams.clone().map(Vec::from)
    }

    /// Returns stdout and then stderr as one text. Use it to recognise a message, and never show
    /// it, since it may hold secrets.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes().concat()).into_owned()
    }
}
