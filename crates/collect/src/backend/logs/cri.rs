//! Works out the size of a container's output as containerd stores it, both plain and gzipped.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use model::record::Written;

use crate::backend::Chunk;

/// The length of what containerd puts before each line, such as `2026-01-02T03:04:05.123456789Z
/// stdout F `.
const LINE_PREFIX: u64 = 40;
/// The longest line that containerd stores whole. It splits a longer one, and prefixes each part.
const LONGEST_LINE: u64 = 16 << 10;
/// The bytes of log between two samples. Only the samples are really gzipped, and the rest is taken
/// to compress as they do.
const SAMPLE_EVERY: u64 = 1 << 20;
const SAMPLE_LENGTH: usize = 64 << 10;

#[derive(Default)]
pub struct CriLog {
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
