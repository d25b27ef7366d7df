//! Follows a container's log. Where the agent outlives the main process, its end is told there too.

use std::time::Duration;

use futures_util::{AsyncBufReadExt, AsyncReadExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use tokio::sync::watch;

use super::exec::Container;
use crate::backend::Chunk;
use crate::backend::logs::LogCounter;

/// A log is sent from its start, so a cut costs nothing until the kubelet may have rotated it.
const SURELY_UNROTATED: u64 = 8 << 20;
const LONGEST_PIECE: u64 = 1 << 20;
const MAX_FRUITLESS_TRIES: u32 = 20;

pub struct Follower {
    pub container: Container,
    pub counter: LogCounter,
    /// What the agent prints, on each stream, before the main process's exit code.
    pub mark: String,
    pub exit_code: watch::Sender<Option<i64>>,
}

#[derive(Default)]
struct Progress {
    bytes: u64,
    marks: u32,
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
            if tokio::time::timeout(Duration::from_millis(500), self.container.end()).await.is_ok()
            {
                return;
            }
        }
        self.counter.mark_as_broken();
    }

    /// Until the stream ends.
    async fn read(&self, progress: &mut Progress) -> Option<()> {
        let Container { cluster, pod, name, .. } = &self.container;
        let parameters =
            LogParams { container: Some(name.clone()), follow: true, ..Default::default() };
        let mut stream = Box::pin(cluster.api::<Pod>().log_stream(pod, &parameters).await.ok()?);
        let mut counted = stream.as_mut().take(progress.bytes);
        futures_util::io::copy_buf(&mut counted, &mut futures_util::io::sink()).await.ok()?;
        loop {
            let mut line = Vec::new();
            let length =
                stream.as_mut().take(LONGEST_PIECE).read_until(b'\n', &mut line).await.ok()?;
            progress.bytes += Some(length as u64).filter(|length| *length > 0)?;
            let code = self.take_mark(&mut line);
            self.counter.add_from_main_process(&Chunk { is_stderr: false, bytes: line.into() });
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
