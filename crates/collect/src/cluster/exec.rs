//! Runs one command in a container, as `kubectl exec` does.

use std::io;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachParams, AttachedProcess};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::io::ReaderStream;

use super::{Cluster, ClusterFault};
use crate::backend::Payload;

const BUFFER_SIZE: usize = 256 << 10;

/// A command that is running in a container. Dropping it closes the connection.
pub struct ExecSession {
    process: AttachedProcess,
    pub input: Box<dyn AsyncWrite + Send + Unpin>,
    pub output: BoxStream<'static, OutputPiece>,
}

/// Some bytes that a command printed.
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
