//! Connects to `ssh://` engines. Each connection is an `ssh` child that runs `docker system
//! dial-stdio`.
//!
//! bollard's own ssh transport accepts unknown host keys, and leaves a master process behind if we
//! are killed. These children follow the user's ssh settings, and end when their input does.

use std::io;
use std::pin::Pin;
use std::process::Stdio;
use std::task::{Context, Poll, ready};

use bollard::errors::Error;
use bollard::{API_DEFAULT_VERSION, BollardRequest, Docker};
use hyper::Uri;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

/// Returns ssh's arguments for a target of the form `[user@]host[:port][/socket]`, or `None` if the
/// target is malformed.
pub fn arguments(target: &str) -> Option<Vec<String>> {
    let uri: Uri = format!("ssh://{target}").parse().ok()?;
    let authority = uri.authority()?;
    // ssh runs in a process group of its own, where it cannot prompt, so it is told not to try.
    let mut words = vec!["-T".to_owned(), "-oBatchMode=yes".to_owned()];
    if let Some((user, _)) = authority.as_str().rsplit_once('@') {
        words.extend(["-l".to_owned(), user.to_owned()]);
    }
    words.extend(authority.port_u16().map(|port| format!("-p{port}")));
    words.extend(["--", authority.host().trim_matches(['[', ']']), "docker"].map(String::from));
    if uri.path().len() > 1 {
        words.push(shlex::try_quote(&format!("--host=unix://{}", uri.path())).ok()?.into_owned());
    }
    words.extend(["system", "dial-stdio"].map(String::from));
    Some(words)
}

pub fn client(arguments: Vec<String>, timeout: u64) -> Result<Docker, Error> {
    let client = Client::builder(TokioExecutor::new()).build(Dialer(arguments));
    let send = move |request: BollardRequest| {
        let response = client.request(request);
        async move { Ok(response.await?) }
    };
    Docker::connect_with_custom_transport(send, Some("http://docker"), timeout, API_DEFAULT_VERSION)
}

#[derive(Clone)]
struct Dialer(Vec<String>);

impl tower_service::Service<Uri> for Dialer {
    type Response = TokioIo<Tunnel>;
    type Error = io::Error;
    type Future = std::future::Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        std::future::ready(Tunnel::open(&self.0).map(TokioIo::new))
    }
}

struct Tunnel {
    _child: Child,
    input: ChildStdin,
    output: ChildStdout,
    /// A future for all that ssh prints on stderr. That text becomes the error if the tunnel ends
    /// before any reply.
    complaint: Option<Pin<Box<dyn Future<Output = String> + Send>>>,
}

impl Tunnel {
    fn open(arguments: &[String]) -> io::Result<Self> {
        let mut child = Command::new("ssh")
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Ctrl-C goes to our whole process group, and clean-up still needs the tunnel.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| io::Error::other(format!("cannot run ssh: {error}")))?;
        let input = child.stdin.take().expect("stdin is piped");
        let output = child.stdout.take().expect("stdout is piped");
        let mut errors = child.stderr.take().expect("stderr is piped");
        let complaint = tokio::spawn(async move {
            let mut text = String::new();
            let _ = errors.read_to_string(&mut text).await;
            text
        });
        let complaint = Box::pin(async { complaint.await.unwrap_or_default() });
        Ok(Self { _child: child, input, output, complaint: Some(complaint) })
    }
}

impl Connection for Tunnel {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.output).poll_read(cx, buffer))?;
        let result = match &mut self.complaint {
            Some(complaint) if buffer.filled().len() == before => {
                let text = ready!(complaint.as_mut().poll(cx));
                Err(io::Error::other(format!("ssh ended: {}", text.trim())))
            }
            _ => Ok(()),
        };
        self.complaint = None;
        Poll::Ready(result)
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.input).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.input).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.input).poll_shutdown(cx)
    }
}
