//! Follows a container's log, and counts it.
//!
//! Where the agent stays as process 1 after the main process has ended, it announces that end in
//! the log too.

use std::time::Duration;

use futures_util::{AsyncBufReadExt, AsyncReadExt};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::container::PodContainer;
use crate::backend::Chunk;
use crate::backend::logs::LogCounter;
use crate::cluster::{ClusterError, ClusterFault, LogRequest};

/// A longer line is read in pieces of this many bytes, so that memory stays bounded.
const LONGEST_PIECE: u64 = 1 << 20;
/// The timestamp at the start of a line is shorter than this many bytes.
const LONGEST_STAMP: i64 = 40;
/// The parts of one long line are stored within this time of each other.
const TIME_OF_A_LINE: Duration = Duration::from_secs(1);
/// A stream that is less than one line behind counts as caught up after this much silence.
const TIME_TO_FINISH_A_LINE: Duration = Duration::from_secs(3);
/// The log is given up after this many connections in a row that end at once with nothing new.
const MAX_FRUITLESS_TRIES: u32 = 20;

/// The lines of stdout and stderr may be stored slightly out of order, though by less than this.
const MOST_DISORDER: SignedDuration = SignedDuration::from_secs(2);

/// A handle on a container's log while a task streams it. It gives the log's size, and can wait for
/// the count to catch up.
pub struct FollowedLog {
    container: PodContainer,
    pub counter: LogCounter,
    /// The time at which the node stored the latest line that has been counted.
    counted_up_to: watch::Receiver<Option<Timestamp>>,
}

/// Starts to follow the log in a task, which ends when the returned handle is dropped.
///
/// When the main process ends, our process 1 prints `end_mark` and the exit code on both stdout and
/// stderr. Once both have come, all earlier output has too, and the code is sent to `exit_code`.
pub fn follow(
    container: &PodContainer,
    counter: &LogCounter,
    end_mark: String,
    exit_code: watch::Sender<Option<i64>>,
) -> (FollowedLog, AbortOnDropHandle<()>) {
    let (sender, counted_up_to) = watch::channel(None);
    let follower = Follower {
        container: container.clone(),
        counter: counter.clone(),
        end_mark,
        exit_code,
        counted_up_to: sender,
        position: LogPosition::default(),
        bytes_counted: 0,
        end_marks_seen: 0,
        first_line: None,
    };
    let log = FollowedLog { container: container.clone(), counter: counter.clone(), counted_up_to };
    (log, AbortOnDropHandle::new(tokio::spawn(follower.run())))
}

impl FollowedLog {
    /// Waits until all that is in the log now has been counted, since the stream can lag by
    /// seconds.
    pub async fn catch_up(&self) -> Result<(), ClusterError> {
        let Some(last) = self.time_of_last_line().await? else { return Ok(()) };
        let mut counted_up_to = self.counted_up_to.clone();
        loop {
            let lag = counted_up_to.borrow_and_update().map(|latest| last.duration_since(latest));
            if lag.is_some_and(|lag| !lag.is_positive()) {
                return Ok(());
            }
            // A long line is stored in parts, and the stream has only the first part's time.
            let may_be_one_line = lag.is_some_and(|lag| lag.unsigned_abs() < TIME_OF_A_LINE);
            let limit = if may_be_one_line {
                TIME_TO_FINISH_A_LINE
            } else {
                self.container.cluster.timeout
            };
            if !matches!(timeout(limit, counted_up_to.changed()).await, Ok(Ok(()))) {
                if !may_be_one_line {
                    self.counter.mark_as_broken();
                }
                return Ok(());
            }
        }
    }

    async fn time_of_last_line(&self) -> Result<Option<Timestamp>, ClusterError> {
        let PodContainer { cluster, pod, name, .. } = &self.container;
        let read = || async {
            let mut stream =
                cluster.open_log(pod, name, LogRequest::StartOfLastLine(LONGEST_STAMP)).await?;
            let mut line = Vec::new();
            let outcome = stream.read_to_end(&mut line).await;
            outcome.map(|_| line).map_err(|error| ClusterFault::Connection(error.to_string()))
        };
        Ok(take_stamp(&mut cluster.call("read the container's log", read).await?))
    }
}

/// Removes the timestamp from the start of `line`, and returns it.
fn take_stamp(line: &mut Vec<u8>) -> Option<Timestamp> {
    let length = line.iter().position(|byte| *byte == b' ')?;
    let stamp = str::from_utf8(&line[..length]).ok()?.parse().ok()?;
    line.drain(..=length);
    Some(stamp)
}

struct Follower {
    container: PodContainer,
    counter: LogCounter,
    end_mark: String,
    exit_code: watch::Sender<Option<i64>>,
    counted_up_to: watch::Sender<Option<Timestamp>>,
    position: LogPosition,
    bytes_counted: u64,
    end_marks_seen: u32,
    first_line: Option<FirstLine>,
}

/// The time of the log's first line, by the node's clock and by ours. It ties the two clocks
/// together.
#[derive(Clone, Copy)]
struct FirstLine {
    stored_at: Timestamp,
    counters_age: Duration,
}

impl Follower {
    async fn run(mut self) {
        let mut fruitless_tries = 0;
        while fruitless_tries < MAX_FRUITLESS_TRIES {
            let started = Instant::now();
            let bytes_before = self.bytes_counted;
            if self.read_until_cut().await.is_err() {
                break;
            }
            let was_useful =
                self.bytes_counted > bytes_before || started.elapsed() > Duration::from_secs(1);
            fruitless_tries = if was_useful { 0 } else { fruitless_tries + 1 };
            // The stream also ends with the container, a moment before the cluster says so.
            if timeout(Duration::from_millis(500), self.container.end()).await.is_ok() {
                return;
            }
        }
        self.counter.mark_as_broken();
    }

    /// Connects, passes over what has been counted already, and counts the rest until the stream
    /// ends.
    async fn read_until_cut(&mut self) -> Result<(), LinesAreMissing> {
        let PodContainer { cluster, pod, name, .. } = &self.container;
        let request = LogRequest::Follow { since: self.position.reconnect() };
        let Ok(mut stream) = cluster.open_log(pod, name, request).await else { return Ok(()) };
        let mut is_mid_line = false;
        loop {
            let mut piece = Vec::new();
            let read = (&mut stream).take(LONGEST_PIECE).read_until(b'\n', &mut piece).await;
            let stamp = if is_mid_line { None } else { take_stamp(&mut piece) };
            let ends_line = piece.ends_with(b"\n");
            let is_cut_in_a_stamp = !is_mid_line && stamp.is_none() && !ends_line;
            if !matches!(read, Ok(1..)) || is_cut_in_a_stamp {
                return Ok(());
            }
            is_mid_line = !ends_line;
            let new = self.position.advance(stamp, &piece)?;
            if !new.is_empty() {
                self.count(stamp, new.to_vec());
            }
        }
    }

    /// Counts one line, or one piece of a long line. `stamp` is set if it starts a line.
    fn count(&mut self, stamp: Option<Timestamp>, mut piece: Vec<u8>) {
        self.bytes_counted += piece.len() as u64;
        let exit_code = self.take_end_mark(&mut piece);
        if let (None, Some(stored_at)) = (self.first_line, stamp) {
            self.first_line = Some(FirstLine { stored_at, counters_age: self.counter.age() });
        }
        let latest = self.position.latest_stamp;
        let age = match (self.first_line, latest) {
            (Some(first), Some(latest)) => {
                first.counters_age + latest.duration_since(first.stored_at).unsigned_abs()
            }
            _ => Duration::ZERO,
        };
        self.counter.add_from_main_process(&Chunk { is_stderr: false, bytes: piece.into() }, age);
        self.counted_up_to.send_replace(latest);
        if exit_code.is_some() {
            self.end_marks_seen += 1;
            if self.end_marks_seen == 2 {
                self.exit_code.send_replace(exit_code);
            }
        }
    }

    /// Removes from the end of `line` the mark with which our process 1 announces the main
    /// process's end, and returns the exit code in it.
    ///
    /// The mark need not start the line, since the main process may not have finished its last one.
    fn take_end_mark(&self, line: &mut Vec<u8>) -> Option<i64> {
        let text = line.strip_suffix(b"\n")?;
        let (before, digits) =
            text.split_at(text.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
        let length = before.strip_suffix(self.end_mark.as_bytes())?.len();
        let code = str::from_utf8(digits).ok()?.parse().ok()?;
        line.truncate(length);
        Some(code)
    }
}

/// How far a log has been counted, so that a new connection can go on from there.
///
/// The API can start a log only at a whole second. So a new connection starts a little early, and
/// what it repeats is passed over up to the last line that was counted, which its timestamp marks.
#[derive(Default)]
struct LogPosition {
    /// The timestamp of the last line that was counted.
    last_stamp: Option<Timestamp>,
    /// The latest timestamp of any line that was counted.
    latest_stamp: Option<Timestamp>,
    /// The bytes that were counted, without timestamps, since the first line with `last_stamp`.
    bytes_since_stamp: usize,
    repeat: Repeat,
}

/// How much of what was counted the current connection has yet to repeat.
#[derive(Clone, Copy, Default)]
enum Repeat {
    #[default]
    Nothing,
    /// The line with the last timestamp has not come yet.
    UpToTheLastStamp,
    Bytes(usize),
}

/// The log was rotated while we were cut off, so lines are missing and their size is unknown.
#[derive(Debug, PartialEq)]
struct LinesAreMissing;

impl LogPosition {
    /// Prepares for a new connection, and returns the time from which it must ask for lines.
    fn reconnect(&mut self) -> Option<Timestamp> {
        let since = self.last_stamp?.checked_sub(MOST_DISORDER).ok()?;
        self.repeat = Repeat::UpToTheLastStamp;
        Some(since)
    }

    /// Takes the next piece of the stream, and returns the part of it that is new. `stamp` is set
    /// if the piece starts a line.
    pub fn advance<'a>(
        &mut self,
        stamp: Option<Timestamp>,
        piece: &'a [u8],
    ) -> Result<&'a [u8], LinesAreMissing> {
        let repeated = match self.repeat {
            Repeat::Nothing => 0,
            Repeat::Bytes(count) => count,
            Repeat::UpToTheLastStamp if stamp == self.last_stamp => self.bytes_since_stamp,
            Repeat::UpToTheLastStamp if stamp > self.latest_stamp => return Err(LinesAreMissing),
            Repeat::UpToTheLastStamp => return Ok(&[]),
        };
        let Some(new) = piece.get(repeated..) else {
            self.repeat = Repeat::Bytes(repeated - piece.len());
            return Ok(&[]);
        };
        self.repeat = Repeat::Nothing;
        if stamp.is_some() && stamp != self.last_stamp {
            self.last_stamp = stamp;
            self.latest_stamp = self.latest_stamp.max(stamp);
            self.bytes_since_stamp = 0;
        }
        self.bytes_since_stamp += new.len();
        Ok(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: i64) -> Option<Timestamp> {
        Timestamp::from_millisecond(milliseconds).ok()
    }

    #[test]
    fn however_often_a_stream_is_cut_each_byte_is_counted_once() {
        let mut random = fastrand::Rng::with_seed(23);
        // Some lines share a timestamp, and some are stored before an earlier one.
        let times = (0..300).map(|line| 10_000 + line / 2 * 100 - i64::from(line % 14 < 2) * 150);
        let lines: Vec<_> = times.map(|time| (at(time), format!("line at {time}\n"))).collect();
        let whole: String = lines.iter().map(|(_, line)| line.as_str()).collect();
        for _ in 0..100 {
            let mut position = LogPosition::default();
            let mut counted = Vec::<u8>::new();
            while counted.len() < whole.len() {
                let since = position.reconnect();
                let mut bytes_until_cut = random.usize(..1200);
                for (stamp, line) in lines.iter().filter(|(stamp, _)| *stamp >= since) {
                    let piece = &line.as_bytes()[..line.len().min(bytes_until_cut)];
                    counted.extend(position.advance(*stamp, piece).unwrap());
                    bytes_until_cut -= piece.len();
                    if bytes_until_cut == 0 {
                        break;
                    }
                }
            }
            assert_eq!(counted, whole.as_bytes());
        }
    }

    #[test]
    fn a_log_that_no_longer_has_the_last_line_cannot_be_resumed() {
        let mut position = LogPosition::default();
        position.advance(at(10_000), b"old\n").unwrap();
        position.reconnect();
        assert_eq!(position.advance(at(10_001), b"rotated\n"), Err(LinesAreMissing));
    }
}
