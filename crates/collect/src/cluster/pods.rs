//! Follows one pod and its containers' logs, and runs commands in them as `kubectl exec` does.

use std::io;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{AsyncBufRead, StreamExt, TryStreamExt, future, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachParams, AttachedProcess, ListParams, LogParams, WatchEvent, WatchParams};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use tokio_util::io::ReaderStream;

use super::{Cluster, ClusterFault};
use crate::payload::Payload;

/// A connection can die in silence, so a watched pod is fetched afresh after this many seconds.
const WATCH_SECONDS: u32 = 30;
const TIME_BETWEEN_WATCHES: Duration = Duration::from_millis(300);

const BUFFER_SIZE: usize = 256 << 10;

pub enum PodNews {
    Changed(Box<Pod>),
    Deleted,
}

/// The part of a container's log to read. Each line starts with the time at which it was stored.
pub enum LogRequest {
    /// The lines that were stored since this time, or all of them, and then each new line for as
    /// long as the connection lasts.
    Follow { since: Option<Timestamp> },
    /// At most this many bytes, from the start of the last line.
    StartOfLastLine(i64),
}

impl Cluster {
    /// Tells `on_news` of each state of the pod, and returns once the pod has been deleted.
    pub async fn follow_pod(&self, name: &str, on_news: impl Fn(PodNews)) {
        let limit = self.timeout + Duration::from_secs(WATCH_SECONDS.into());
        loop {
            match timeout(limit, self.watch_pod_once(name, &on_news)).await {
                Ok(Ok(false)) => return on_news(PodNews::Deleted),
                Ok(Err(fault)) => tracing::debug!("cannot follow the pod {name}: {fault}"),
                Ok(Ok(true)) | Err(_) => {}
            }
            sleep(TIME_BETWEEN_WATCHES).await;
        }
    }

    /// Lists the pod, and watches it until the watch ends or answers 410. Returns whether the pod
    /// was there.
    async fn watch_pod_once(
        &self,
        name: &str,
        on_news: &impl Fn(PodNews),
    ) -> Result<bool, ClusterFault> {
        let pods = self.api::<Pod>();
        let by_name = format!("metadata.name={name}");
        // The watch starts from the list's version. The pod's own may be so old that the server
        // answers 410.
        let mut listed = pods.list(&ListParams::default().fields(&by_name)).await?;
        let Some(pod) = listed.items.pop() else { return Ok(false) };
        let version = listed.metadata.resource_version.unwrap_or_default();
        on_news(PodNews::Changed(pod.into()));
        let only_this_pod = WatchParams::default().fields(&by_name).timeout(WATCH_SECONDS);
        let mut events = pods.watch(&only_this_pod, &version).await?.boxed();
        while let Some(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) =
            events.try_next().await?
        {
            on_news(PodNews::Changed(pod.into()));
        }
        Ok(true)
    }

    /// Opens a container's log, with one try.
    pub async fn open_log(
        &self,
        pod: &str,
        container: &str,
        request: LogRequest,
    ) -> Result<impl AsyncBufRead + Unpin + use<>, ClusterFault> {
        let mut parameters = LogParams {
            container: Some(container.to_owned()),
            timestamps: true,
            ..Default::default()
        };
        match request {
            LogRequest::Follow { since } => {
                parameters.follow = true;
                parameters.since_time = since.and_then(|time| time.to_string().parse().ok());
            }
            LogRequest::StartOfLastLine(length) => {
                parameters.tail_lines = Some(1);
                parameters.limit_bytes = Some(length);
            }
        }
        Ok(Box::pin(self.api::<Pod>().log_stream(pod, &parameters).await?))
    }
}

/// A command that is running in a container. Dropping it closes the connection.
pub struct ExecSession {
    process: AttachedProcess,
    pub input: Box<dyn AsyncWrite + Send + Unpin>,
    pub output: BoxStream<'static, OutputPiece>,
}

pub struct OutputPiece {
    pub is_stderr: bool,
    pub bytes: bytes::Bytes,
}

/// What a command gets on standard input: first `text`, and then the contents of `file`.
#[derive(Clone, Copy, Default)]
pub struct ExecInput<'a> {
    pub text: &'a str,
    pub file: Option<&'a Payload>,
}

impl Cluster {
    /// Starts a command, with one try.
    ///
    /// `argv` goes into a URL, and so into the cluster's audit log. It must hold no secret.
    pub async fn exec(
        &self,
        pod: &str,
        container: &str,
        argv: &[String],
    ) -> Result<ExecSession, ClusterFault> {
        let parameters = AttachParams::default()
            .container(container)
            .stdin(true)
            .max_stdin_buf_size(BUFFER_SIZE)
            .max_stdout_buf_size(BUFFER_SIZE)
            .max_stderr_buf_size(BUFFER_SIZE);
        let mut process = self.api::<Pod>().exec(pod, argv, &parameters).await?;
        let input = process.stdin().expect("standard input was asked for");
        let stdout = process.stdout().expect("standard output is attached by default");
        let stderr = process.stderr().expect("standard error is attached by default");
        let output = stream::select(pieces_of(stdout, false), pieces_of(stderr, true)).boxed();
        Ok(ExecSession { process, input: Box::new(input), output })
    }
}

impl ExecSession {
    /// Sends `input`, hands all output to `on_output`, and returns the command's exit code.
    ///
    /// The end of the output proves nothing, since the stream may have been cut. Only a status from
    /// the cluster ends a command.
    pub async fn finish(
        mut self,
        input: ExecInput<'_>,
        mut on_output: impl FnMut(OutputPiece),
    ) -> Result<i64, ClusterFault> {
        let status = self.process.take_status().expect("the status is taken only here");
        let send = async {
            // If sending fails, the command has ended or the connection is cut. The status tells.
            let _ = input.send_to(&mut self.input).await;
            future::pending().await
        };
        let receive = async {
            while let Some(piece) = self.output.next().await {
                on_output(piece);
            }
        };
        tokio::select! { () = send => {}, () = receive => {} }
        let was_cut = ClusterFault::Connection("the connection to the container was cut".into());
        exit_code_in(status.await.ok_or(was_cut)?)
    }
}

impl ExecInput<'_> {
    async fn send_to(self, destination: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        destination.write_all(self.text.as_bytes()).await?;
        for chunk in self.file.map(Payload::chunks).into_iter().flatten() {
            destination.write_all(&chunk?).await?;
        }
        Ok(())
    }
}

fn exit_code_in(status: Status) -> Result<i64, ClusterFault> {
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    let causes = status.details.and_then(|details| details.causes).unwrap_or_default();
    let exit = causes.into_iter().find(|cause| cause.reason.as_deref() == Some("ExitCode"));
    let code = exit.and_then(|cause| cause.message?.parse().ok());
    code.ok_or(ClusterFault::InContainer(status.message.unwrap_or_default()))
}

/// Turns a command's stdout or stderr into a stream of pieces, which ends at the first error.
fn pieces_of(
    reader: impl AsyncRead + Send + 'static,
    is_stderr: bool,
) -> BoxStream<'static, OutputPiece> {
    let piece = move |(): &mut (), bytes: io::Result<_>| {
        future::ready(bytes.ok().map(|bytes| OutputPiece { is_stderr, bytes }))
    };
    ReaderStream::with_capacity(reader, 64 << 10).scan((), piece).boxed()
}
