//! The kubelet's log rotation.
//!
//! Every 10 s it looks at the current file. If that has reached the largest size, it drops the
//! oldest gzipped file, gzips the last plain one, and only then starts a new one. So two files are
//! plain and the rest gzipped, each as large as it grew. When the kubelet looks is not known, so
//! many offsets of its clock are simulated, and the worst one counts.

use std::collections::VecDeque;
use std::time::Duration;

use units::{Bytes, Overflow, Rate};

use crate::record::{LogRotation, Written};

const CHECK_PERIOD: Duration = Duration::from_secs(10);
const PLAIN_FILES: u32 = 2;
/// The number of evenly spaced times within `CHECK_PERIOD` at which a kubelet is taken to look.
const PHASES: u32 = 100;
/// The speeds at which a node is taken to gzip a log, in bytes a millisecond. The first is a node
/// that gzips at once, and the second is a busy one.
const GZIP_SPEEDS: [u64; 2] = [u64::MAX, 100_000];
const BLOCK: u64 = 4096;

/// One container's log files, simulated under kubelets that differ in when they check and how fast
/// they gzip.
#[derive(Clone)]
pub struct RotatingLog {
    kubelets: Vec<Kubelet>,
}

/// One simulated kubelet, and the log files that it would have on disk.
#[derive(Clone, Default)]
struct Kubelet {
    rotation: LogRotation,
    gzip_speed: u64,
    next_check: Duration,
    /// When the rotation that is under way will start a new file.
    rotates_at: Option<Duration>,
    /// All that had been written when the current file was started.
    before_current: Written,
    last_plain: Written,
    /// The size of each gzipped file, oldest first.
    gzipped: VecDeque<u64>,
}

impl RotatingLog {
    pub fn new(rotation: LogRotation) -> Self {
        let kubelet = |phase, gzip_speed| Kubelet {
            rotation,
            gzip_speed,
            next_check: CHECK_PERIOD / PHASES * phase,
            ..Kubelet::default()
        };
        Self {
            kubelets: (0..PHASES)
                .flat_map(|phase| GZIP_SPEEDS.map(|speed| kubelet(phase, speed)))
                .collect(),
        }
    }

    /// Runs the simulated kubelets up to `now`. `written` is all output so far. Call this before
    /// counting new output, since all of `written` is taken to date from the last call.
    pub fn advance(&mut self, now: Duration, written: Written) {
        self.kubelets.iter_mut().for_each(|kubelet| kubelet.advance(now, written));
    }

    pub fn on_disk(&self, written: Written) -> Bytes {
        let files = |kubelet: &Kubelet| {
            let plain = [written.since(kubelet.before_current).plain, kubelet.last_plain.plain];
            plain.iter().chain(&kubelet.gzipped).map(|size| size.next_multiple_of(BLOCK)).sum()
        };
        Bytes(self.kubelets.iter().map(files).max().unwrap_or(0))
    }
}

/// Returns the most disk space that logs ever take, if they grow at `rate` and compress as `sample`
/// does.
pub fn log_ceiling(rotation: LogRotation, rate: Rate, sample: Written) -> Result<Bytes, Overflow> {
    let between_checks = rate.over(CHECK_PERIOD.into())?.max(Bytes(1));
    let at_check = rotation.max_size.round_up_to(between_checks)?;
    let gzip_time = Duration::from_millis(at_check.0 / GZIP_SPEEDS[1]);
    let file = at_check.plus(rate.over(gzip_time.into())?)?;
    let gzipped_file = Bytes(sample.scaled_to(file.0).gzipped);
    let gzipped_files = rotation.max_files - PLAIN_FILES;
    file.times(PLAIN_FILES.into())?.plus(gzipped_file.times(gzipped_files.into())?)
}

impl Kubelet {
    fn advance(&mut self, now: Duration, written: Written) {
        loop {
            let current = written.since(self.before_current);
            match self.rotates_at {
                Some(at) if at <= now => {
                    self.gzipped.push_back(self.last_plain.gzipped);
                    if self.gzipped.len() > (self.rotation.max_files - PLAIN_FILES) as usize {
                        self.gzipped.pop_front();
                    }
                    self.last_plain = current;
                    self.before_current = written;
                    self.rotates_at = None;
                }
                None if self.next_check <= now => {
                    let gzip_time = Duration::from_millis(self.last_plain.plain / self.gzip_speed);
                    let is_full = current.plain >= self.rotation.max_size.0;
                    self.rotates_at = is_full.then_some(self.next_check + gzip_time);
                    self.next_check += CHECK_PERIOD;
                }
                _ => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the most MiB that logs take on disk, for steady output that gzips to a tenth.
    fn peak(bytes_a_second: u64, seconds: u64) -> u64 {
        let mut rotation = RotatingLog::new(LogRotation::default());
        let mut written = Written::default();
        let mut peak = Bytes::ZERO;
        for tick in 0..seconds * 10 {
            rotation.advance(Duration::from_millis(tick * 100), written);
            let plain = written.plain + bytes_a_second / 10;
            written = Written { plain, gzipped: plain / 10 };
            peak = peak.max(rotation.on_disk(written));
        }
        peak.0 >> 20
    }

    #[test]
    fn the_ceiling_is_a_little_above_what_a_long_run_reaches() {
        for (bytes_a_second, seconds) in [(100 << 10, 900), (700 << 10, 200), (10 << 20, 90)] {
            let rate = Rate::of(Bytes(bytes_a_second), Duration::from_secs(1).into());
            let sample = Written { plain: 10, gzipped: 1 };
            let ceiling = log_ceiling(LogRotation::default(), rate, sample).unwrap().0 >> 20;
            let reached = peak(bytes_a_second, seconds);
            assert!((reached..=reached + reached / 8).contains(&ceiling), "{ceiling} {reached}");
        }
    }

    #[test]
    fn a_file_is_as_large_as_it_grew_between_two_checks() {
        assert_eq!(peak(100 << 10, 60), 5);
        assert!((23..=26).contains(&peak(100 << 10, 900)), "two files of 10Mi, and three tenths");
        assert!((230..=255).contains(&peak(10 << 20, 90)), "two of 100Mi, and three tenths");
    }
}
