//! The size of output as containerd stores it, plain and gzipped.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::backend::Chunk;
use crate::sampling::Written;

/// `2026-01-02T03:04:05.123456789Z stdout F `, before each line.
const LINE_PREFIX: u64 = 40;
/// containerd splits a longer line, and gives each part a prefix.
const LONGEST_LINE: u64 = 16 << 10;
/// Of each so many bytes, the first few are really gzipped, and the rest are taken to be like them.
const SAMPLE_EVERY: u64 = 1 << 20;
const SAMPLE: usize = 64 << 10;

#[derive(Default)]
pub struct CriLog {
    of_whole_lines: u64,
    /// The length so far of the unfinished line of stdout, and of stderr.
    open_lines: [u64; 2],
    sample: Vec<u8>,
    /// Where the last sample ended, and its own size.
    last_sample: Option<(Written, Written)>,
}

impl CriLog {
    pub fn add(&mut self, chunk: &Chunk) {
        let stream = usize::from(chunk.is_stderr);
        for part in chunk.bytes.split_inclusive(|byte| *byte == b'\n') {
            let (starts_line, ends_line) = (self.open_lines[stream] == 0, part.ends_with(b"\n"));
            self.open_lines[stream] += part.len() as u64 - u64::from(ends_line);
            if ends_line {
                self.of_whole_lines += stored(std::mem::take(&mut self.open_lines[stream]));
            }
            if self.last_sample.is_none_or(|(at, _)| self.plain() >= at.plain + SAMPLE_EVERY) {
                self.add_to_sample(part, starts_line);
            }
        }
    }

    pub fn written(&self) -> Written {
        let plain = self.plain();
        let Some((at, sample)) = self.last_sample else { return Written { plain, gzipped: plain } };
        Written { plain, gzipped: at.gzipped + sample.scaled_to(plain - at.plain).gzipped }
    }

    fn plain(&self) -> u64 {
        let unfinished = self.open_lines.iter().filter(|length| **length > 0).map(|l| stored(*l));
        self.of_whole_lines + unfinished.sum::<u64>()
    }

    fn add_to_sample(&mut self, part: &[u8], starts_line: bool) {
        if starts_line {
            // Real times repeat more than these, so the gzipped size errs upwards.
            let nanos = fastrand::u32(..1_000_000_000);
            self.sample.extend(format!("2026-01-02T03:04:05.{nanos:09}Z stdout F ").bytes());
        }
        self.sample.extend(part);
        if self.sample.len() >= SAMPLE {
            let (sample, mut encoder) = (
                std::mem::take(&mut self.sample),
                GzEncoder::new(Vec::new(), Compression::default()),
            );
            let gzipped = encoder.write_all(&sample).and_then(|()| encoder.finish());
            let gzipped = gzipped.map_or(sample.len(), |bytes| bytes.len()) as u64;
            self.last_sample =
                Some((self.written(), Written { plain: sample.len() as u64, gzipped }));
        }
    }
}

fn stored(line_length: u64) -> u64 {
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
        // 62 characters carry three quarters of a byte each.
        assert!((5_200_000..7_000_000).contains(&written(&[&drone, &noise]).gzipped));
    }
}
