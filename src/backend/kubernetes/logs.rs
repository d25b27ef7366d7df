//! Follows a container's log. Where the agent outlives the main process, its end is told there too.

use std::time::Duration;

use futures_util::{AsyncBufReadExt, AsyncReadExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use tokio::sync::watch;
use tokio::time::timeout;

use super::error::ClusterError;
use super::exec::Container;
use crate::backend::Chunk;
use crate::backend::logs::LogCounter;

/// A log is sent from its start, so a cut costs nothing until the kubelet may have rotated it.
const SURELY_UNROTATED: u64 = 8 << 20;
const LONGEST_PIECE: u64 = 1 << 20;
const LONGEST_STAMP: i64 = 40;
const QUIET: Duration = Duration::from_secs(3);
const TIME_OF_A_LINE: Duration = Duration::from_secs(1);
const MAX_FRUITLESS_TRIES: u32 = 20;

pub struct Follower {
    pub container: Container,
    pub counter: LogCounter,
    /// What the agent prints, on each stream, before the main process's exit code.
    pub mark: String,
    pub exit_code: watch::Sender<Option<i64>>,
    /// When the node stored the latest line that has been counted.
    pub counted_up_to: watch::Sender<Option<Timestamp>>,
}

/// What a meter needs of the follower.
pub struct Log {
    pub container: Container,
    pub counter: LogCounter,
    pub counted_up_to: watch::Receiver<Option<Timestamp>>,
}

impl Log {
    /// The stream can be seconds behind, so this waits for the line that is the last one now.
    pub async fn catch_up(&self) -> Result<(), ClusterError> {
        let Container { cluster, pod, name, .. } = &self.container;
        let (pods, mut counted) = (cluster.api::<Pod>(), self.counted_up_to.clone());
        let last_line =
            LogParams { tail_lines: Some(1), limit_bytes: Some(LONGEST_STAMP), ..stamped(name) };
        let read = || async {
            let (mut stream, mut line) =
                (Box::pin(pods.log_stream(pod, &last_line).await?), Vec::new());
            stream.read_to_end(&mut line).await.map_err(kube::Error::ReadEvents)?;
            kube::Result::<_>::Ok(line)
        };
        let last = take_stamp(&mut cluster.call("read the container's log", read).await?);
        let Some(last) = last else { return Ok(()) };
        loop {
            let behind = counted.borrow_and_update().map(|latest| last.duration_since(latest));
            if behind.is_some_and(|behind| !behind.is_positive()) {
                return Ok(());
            }
            // A long line is stored in parts, and the stream has only the first one's time.
            let may_be_one_line =
                behind.is_some_and(|behind| behind.unsigned_abs() < TIME_OF_A_LINE);
            let limit = if may_be_one_line { QUIET } else { cluster.timeout };
            if !matches!(timeout(limit, counted.changed()).await, Ok(Ok(()))) {
                (!may_be_one_line).then(|| self.counter.mark_as_broken());
                return Ok(());
            }
        }
    }
}

fn stamped(container: &str) -> LogParams {
    LogParams { container: Some(container.to_owned()), timestamps: true, ..Default::default() }
}

fn take_stamp(line: &mut Vec<u8>) -> Option<Timestamp> {
    let length = line.iter().position(|byte| *byte == b' ')?;
    let stamp = str::from_utf8(&line[..length]).ok()?.parse().ok()?;
    line.drain(..=length);
    Some(stamp)
}

#[derive(Default)]
struct Progress {
    bytes: u64,
    marks: u32,
    is_mid_line: bool,
    /// The first line's time, and the counter's age when it came.
    first: Option<(Timestamp, Duration)>,
}

impl Follower {
    pub async fn run(self) {
        let (mut progress, mut fruitless) = (Progress::default(), 0);
        let is_whole =
            || self.counter.read().is_ok_and(|logs| logs.written.plain < SURELY_UNROTATED);
        while is_whole() && fruitless < MAX_FRUITLESS_TRIES {
            let (started, had) = (tokio::time::Instant::now(), progress.bytes);
            self.read(&mut progress).await;
            let was_useful = progress.bytes > had || started.elapsed() > Duration::from_secs(1);
            fruitless = if was_useful { 0 } else { fruitless + 1 };
            // The stream also ends with the container, a moment before the cluster says so.
            if timeout(Duration::from_millis(500), self.container.end()).await.is_ok() {
                return;
            }
        }
        self.counter.mark_as_broken();
    }

    /// Until the stream ends.
    async fn read(&self, progress: &mut Progress) -> Option<()> {
        let Container { cluster, pod, name, .. } = &self.container;
        let parameters = LogParams { follow: true, ..stamped(name) };
        let mut stream = Box::pin(cluster.api::<Pod>().log_stream(pod, &parameters).await.ok()?);
        let (mut counted, mut start) = (stream.as_mut().take(progress.bytes), Vec::new());
        counted.read_until(b' ', &mut start).await.ok()?;
        if !start.is_empty() && take_stamp(&mut start) != progress.first.map(|(stamp, _)| stamp) {
            // It has been rotated meanwhile.
            self.counter.mark_as_broken();
            return None;
        }
        futures_util::io::copy_buf(&mut counted, &mut futures_util::io::sink()).await.ok()?;
        loop {
            let mut line = Vec::new();
            let length =
                stream.as_mut().take(LONGEST_PIECE).read_until(b'\n', &mut line).await.ok()?;
            progress.bytes += Some(length as u64).filter(|length| *length > 0)?;
            let has_stamp = !std::mem::replace(&mut progress.is_mid_line, !line.ends_with(b"\n"));
            let stamp = has_stamp.then(|| take_stamp(&mut line)).flatten();
            let code = self.take_mark(&mut line);
            progress.first = progress.first.or(stamp.map(|stamp| (stamp, self.counter.age())));
            let latest = stamp.max(*self.counted_up_to.borrow());
            let age = progress
                .first
                .zip(latest)
                .map(|((first, age), latest)| age + latest.duration_since(first).unsigned_abs());
            self.counter.add_from_main_process(
                &Chunk { is_stderr: false, bytes: line.into() },
                age.unwrap_or_default(),
            );
            self.counted_up_to.send_replace(latest);
            progress.marks += u32::from(code.is_some());
            if code.is_some() && progress.marks == 2 {
                self.exit_code.send_replace(code);
            }
        }
    }

    /// It may follow a line that the process never finished.
    fn take_mark(&self, line: &mut Vec<u8>) -> Option<i64> {
        let text = line.strip_suffix(b"\n")?;
        let (before, digits) =
            text.split_at(text.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
        let length = before.strip_suffix(self.mark.as_bytes())?.len();
        let code = str::from_utf8(digits).ok()?.parse().ok()?;
        line.truncate(length);
        Some(code)
    }
}
