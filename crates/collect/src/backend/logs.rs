//! Takes in what a container prints: keeps its end, and works out the disk space that a kubelet
//! would spend on it. Every backend counts it this way.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::GzEncoder;
use model::record::{LogRotation, Written};
use model::sizing::RotatingLog;

use crate::sampling::Logs;

/// The length of what containerd puts before each line, such as `2026-01-02T03:04:05.123456789Z
/// stdout F `.
const LINE_PREFIX: u64 = 40;
/// The longest line that containerd stores whole. It splits a longer one, and prefixes each part.
const LONGEST_LINE: u64 = 16 << 10;
/// The bytes of log between two samples. Only the samples are really gzipped, and the rest is taken
/// to compress as they do.
const SAMPLE_EVERY: u64 = 1 << 20;
const SAMPLE_LENGTH: usize = 64 << 10;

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

#[derive(Clone)]
pub struct LogCounter(Arc<Mutex<Counted>>);

struct Counted {
    log: CriLog,
    rotation: RotatingLog,
    since: Instant,
    main_output: OutputEnd,
    /// Whether an output stream was lost, so that some output can no longer be counted.
    is_broken: bool,
}

impl LogCounter {
    pub fn new(rotation: LogRotation, main_output: OutputEnd) -> Self {
        let counted = Counted {
            log: CriLog::default(),
            rotation: RotatingLog::new(rotation),
            since: Instant::now(),
            main_output,
            is_broken: false,
        };
        Self(Arc::new(Mutex::new(counted)))
    }

    fn lock(&self) -> MutexGuard<'_, Counted> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn age(&self) -> Duration {
        self.lock().since.elapsed()
    }

    pub fn add(&self, chunk: &Chunk) {
        self.add_at(chunk, self.age());
    }

    fn add_at(&self, chunk: &Chunk, age: Duration) {
        let Counted { log, rotation, .. } = &mut *self.lock();
        rotation.advance(age, log.written());
        log.add(chunk);
    }

    /// Counts output of the container's main process, and keeps its end. `age` is what
    /// [`Self::age`] was when the output was written, which may be well before it reached us.
    pub fn add_from_main_process(&self, chunk: &Chunk, age: Duration) {
        self.add_at(chunk, age);
        self.lock().main_output.push(chunk);
    }

    pub fn mark_as_broken(&self) {
        self.lock().is_broken = true;
    }

    pub fn main_output(&self) -> OutputEnd {
        self.lock().main_output.clone()
    }

    pub fn read(&self) -> Result<Logs, String> {
        let Counted { log, rotation, is_broken, .. } = &*self.lock();
        if *is_broken {
            return Err("the container's output was cut off, so its logs cannot be counted".into());
        }
        Ok(Logs { on_disk: rotation.on_disk(log.written()), written: log.written() })
    }

    /// Waits briefly for output that is still on its way, until the count stops growing.
    pub async fn catch_up(&self) {
        let mut seen = 0;
        for _ in 0..10 {
            let written = self.lock().log.written().plain;
            if written == seen {
                return;
            }
            seen = written;
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
    }
}

/// The size of a container's output as containerd stores it, both plain and gzipped.
#[derive(Default)]
struct CriLog {
    whole_lines_size: u64,
    /// The lengths so far of the unfinished lines of stdout and of stderr, in that order.
    unfinished_lines: [u64; 2],
    sample: Vec<u8>,
    last_sample: Option<GzippedSample>,
}

/// A piece of the log that was really gzipped, to learn how well the log compresses.
#[derive(Clone, Copy)]
struct GzippedSample {
    /// The size of the whole log at the point where the sample ended.
    log_at_end: Written,
    size: Written,
}

impl CriLog {
    pub fn add(&mut self, chunk: &Chunk) {
        let stream = usize::from(chunk.is_stderr);
        for part in chunk.bytes.split_inclusive(|byte| *byte == b'\n') {
            let starts_line = self.unfinished_lines[stream] == 0;
            let ends_line = part.ends_with(b"\n");
            self.unfinished_lines[stream] += part.len() as u64 - u64::from(ends_line);
            if ends_line {
                self.whole_lines_size +=
                    stored_size(std::mem::take(&mut self.unfinished_lines[stream]));
            }
            let is_sample_due = self
                .last_sample
                .is_none_or(|last| self.plain() >= last.log_at_end.plain + SAMPLE_EVERY);
            if is_sample_due {
                self.add_to_sample(part, starts_line);
            }
        }
    }

    pub fn written(&self) -> Written {
        let plain = self.plain();
        let Some(GzippedSample { log_at_end, size }) = self.last_sample else {
            return Written { plain, gzipped: plain };
        };
        let since_the_sample = size.scaled_to(plain - log_at_end.plain);
        Written { plain, gzipped: log_at_end.gzipped + since_the_sample.gzipped }
    }

    fn plain(&self) -> u64 {
        let unfinished = self.unfinished_lines.into_iter().filter(|length| *length > 0);
        self.whole_lines_size + unfinished.map(stored_size).sum::<u64>()
    }

    fn add_to_sample(&mut self, part: &[u8], starts_line: bool) {
        if starts_line {
            // The sample gets random timestamps. Real ones compress better, so the estimate of the
            // gzipped size errs upwards.
            let nanos = fastrand::u32(..1_000_000_000);
            self.sample.extend(format!("2026-01-02T03:04:05.{nanos:09}Z stdout F ").bytes());
        }
        self.sample.extend(part);
        if self.sample.len() >= SAMPLE_LENGTH {
            let sample = std::mem::take(&mut self.sample);
            let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
            let gzipped = encoder.write_all(&sample).and_then(|()| encoder.finish());
            let gzipped = gzipped.map_or(sample.len(), |bytes| bytes.len()) as u64;
            self.last_sample = Some(GzippedSample {
                log_at_end: self.written(),
                size: Written { plain: sample.len() as u64, gzipped },
            });
        }
    }
}

fn stored_size(line_length: u64) -> u64 {
    line_length + line_length.div_ceil(LONGEST_LINE).max(1) * (LINE_PREFIX + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotation_follows_when_output_was_written() {
        let mebibyte = Chunk {
            is_stderr: false,
            bytes: format!("{}\n", "x".repeat(1023)).repeat(1024).into(),
        };
        let on_disk = |seconds_apart: u64| {
            let counter = LogCounter::new(LogRotation::default(), OutputEnd::new(0));
            (0..50).for_each(|n| {
                counter.add_from_main_process(&mebibyte, Duration::from_secs(n * seconds_apart))
            });
            counter.read().unwrap().on_disk.0 >> 20
        };
        assert!(on_disk(0) >= 50 && on_disk(10) < 25);
    }

    fn written(chunks: &[&str]) -> Written {
        let mut log = CriLog::default();
        for text in chunks {
            log.add(&Chunk { is_stderr: false, bytes: text.to_string().into() });
        }
        log.written()
    }

    #[test]
    fn counts_lines_as_containerd_stores_them() {
        assert_eq!(written(&["a", "b\n\nc"]).plain, 43 + 41 + 42);
        assert_eq!(written(&[&"x".repeat(40_000), "\n"]).plain, 40_000 + 3 * 41);
    }

    #[test]
    fn the_gzipped_size_follows_the_output_as_it_changes() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut noisy_line =
            |_| (0..999).map(|_| random.alphanumeric()).chain(['\n']).collect::<String>();
        let noise: String = (0..8000).map(&mut noisy_line).collect();
        let drone = format!("{}\n", "x".repeat(999)).repeat(8000);
        assert!(written(&[&drone]).gzipped < 300_000);
        // Each character is one of 62, and so gzips to no less than three quarters of a byte.
        assert!((5_200_000..7_000_000).contains(&written(&[&drone, &noise]).gzipped));
    }
}
