//! Finds the engine as the Docker CLI does, never settles for another, and connects to it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::process::Stdio;
use std::task::{Context, Poll, ready};
use std::{env, fs};

use bollard::errors::Error as BollardError;
use bollard::{API_DEFAULT_VERSION, BollardRequest, Docker};
use hyper::Uri;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::Result;
use super::error::{EngineError, EngineFault};

const DEFAULT_SOCKET: &str = "/var/run/docker.sock";
/// bollard's own time limit, set so long that it never comes before the limit that we give each
/// call.
const BOLLARD_TIMEOUT_SECONDS: u64 = 30 * 86_400;

pub struct Endpoint {
    address: String,
    /// The setting that chose this address, such as `DOCKER_HOST`, for error messages.
    origin: String,
    /// The directory that holds ca.pem, cert.pem and key.pem, if TLS is asked for.
    certificates: Option<PathBuf>,
}

fn setting(name: &str) -> Option<String> {
    let value = env::var_os(name)?;
    if value.is_empty() { None } else { Some(value.to_string_lossy().into_owned()) }
}

fn config_directory() -> PathBuf {
    let in_home = || env::home_dir().unwrap_or_default().join(".docker");
    setting("DOCKER_CONFIG").map_or_else(in_home, PathBuf::from)
}

/// Reads one of Docker's JSON files. Returns `None` if it is missing or empty.
fn read_json(path: &Path) -> Result<Option<Value>> {
    let bad = |cause: String| EngineError::BadConfig { path: path.to_owned(), cause };
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(bad(error.to_string())),
        Ok(text) if text.trim().is_empty() => Ok(None),
        Ok(text) => serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|e| bad(e.to_string())),
    }
}

impl Endpoint {
    pub fn discover() -> Result<Self> {
        if let Some(address) = setting("DOCKER_HOST") {
            return Ok(Self::from_environment(address, "DOCKER_HOST"));
        }
        let context = match setting("DOCKER_CONTEXT") {
            Some(name) => Some(name),
            None => read_json(&config_directory().join("config.json"))?
                .and_then(|config| config["currentContext"].as_str().map(String::from)),
        };
        match context.as_deref() {
            None | Some("" | "default") => Ok(Self::by_default()),
            Some(name) => Self::from_context(name),
        }
    }

    /// Returns Docker's default socket, or Podman's if that exists and Docker's does not.
    fn by_default() -> Self {
        let directories = setting("XDG_RUNTIME_DIR").into_iter().chain(["/run".to_owned()]);
        let sockets = directories.map(|directory| format!("{directory}/podman/podman.sock"));
        let mut found = sockets.filter(|socket| Path::new(socket).exists());
        match found.next() {
            Some(socket) if !Path::new(DEFAULT_SOCKET).exists() => {
                Self::from_environment(format!("unix://{socket}"), "Podman's socket")
            }
            _ => Self::from_environment(format!("unix://{DEFAULT_SOCKET}"), "the default socket"),
        }
    }

    fn from_environment(address: String, origin: &str) -> Self {
        let wants_tls = setting("DOCKER_TLS_VERIFY").or_else(|| setting("DOCKER_TLS")).is_some();
        let directory = || setting("DOCKER_CERT_PATH").map_or_else(config_directory, PathBuf::from);
        Self { address, origin: origin.to_owned(), certificates: wants_tls.then(directory) }
    }

    fn from_context(name: &str) -> Result<Self> {
        let contexts = config_directory().join("contexts");
        let id = hex::encode(Sha256::digest(name));
        let meta = read_json(&contexts.join("meta").join(&id).join("meta.json"))?;
        let meta = meta.ok_or_else(|| EngineError::UnknownContext(name.to_owned()))?;
        let docker = &meta["Endpoints"]["docker"];
        let certificates = contexts.join("tls").join(id).join("docker");
        // We always verify certificates, but a context that asks to skip that still asks for TLS.
        let wants_tls = certificates.exists() || docker["SkipTLSVerify"] == true;
        Ok(Self {
            address: docker["Host"].as_str().unwrap_or_default().to_owned(),
            origin: format!("the context {name}"),
            certificates: wants_tls.then_some(certificates),
        })
    }

    pub fn client(&self) -> Result<Docker> {
        let timeout = BOLLARD_TIMEOUT_SECONDS;
        let version = API_DEFAULT_VERSION;
        let with_port = |host: &str, port| match host.trim_end_matches('/') {
            host if host.ends_with(']') || !host.contains(':') => format!("{host}:{port}"),
            host => host.to_owned(),
        };
        let bad_address = || EngineError::BadAddress {
            address: self.address.clone(),
            origin: self.origin.clone(),
        };
        let client = match (self.address.split_once("://"), &self.certificates) {
            (Some(("unix", path)), _) => Docker::connect_with_unix(path, timeout, version),
            (Some(("ssh", target)), _) => {
                ssh_client(ssh_arguments(target).ok_or_else(bad_address)?, timeout)
            }
            (Some(("tcp", host)), None) => {
                Docker::connect_with_http(&with_port(host, 2375), timeout, version)
            }
            (Some(("tcp", host)), Some(directory)) => {
                let files = ["key.pem", "cert.pem", "ca.pem"].map(|name| directory.join(name));
                if let Some(missing) = files.iter().find(|file| fs::File::open(file).is_err()) {
                    return Err(EngineError::MissingCertificate(missing.clone()));
                }
                let [key, cert, ca] = &files;
                Docker::connect_with_ssl(&with_port(host, 2376), key, cert, ca, timeout, version)
            }
            _ => return Err(bad_address()),
        };
        let client = client.map(|client| client.with_request_modifier(as_url_safe));
        client.map_err(|error| self.explain(EngineError::call("connect")(error.into())))
    }

    /// Adds to a failed call's error the engine's address, the setting that chose it, and a likely
    /// fix.
    pub fn explain(&self, error: EngineError) -> EngineError {
        let EngineError::Call { fault, .. } = error else { return error };
        let fix = match &fault {
            _ if self.address.starts_with("ssh:") => {
                "Check that ssh logs in there with no prompt, and that `docker version` works there"
            }
            EngineFault::Connection { kind: Some(ErrorKind::PermissionDenied), .. } => {
                "Join the docker group (`sudo usermod -aG docker $USER`, then log in again), or use sudo"
            }
            _ if self.address.starts_with("tcp:") => {
                "Check the address, and that DOCKER_TLS_VERIFY and DOCKER_CERT_PATH suit the engine"
            }
            _ => {
                "Start Docker or Podman's service, or name a running engine with DOCKER_HOST or DOCKER_CONTEXT"
            }
        };
        EngineError::Unreachable {
            address: self.address.clone(),
            origin: self.origin.clone(),
            fault,
            fix,
        }
    }
}

/// Rewrites a request's `X-Registry-Auth` header in URL-safe base64. bollard writes the standard
/// alphabet, but the engine decodes the URL-safe one, and pulls anonymously if that fails.
fn as_url_safe(mut request: BollardRequest) -> BollardRequest {
    if let Some(value) = request.headers_mut().get_mut("X-Registry-Auth") {
        let mended = value.to_str().unwrap_or_default().replace('+', "-").replace('/', "_");
        *value = mended.parse().expect("it is as valid as it was");
    }
    request
}

/// Returns ssh's arguments for a target of the form `[user@]host[:port][/socket]`, or `None` if the
/// target is malformed.
fn ssh_arguments(target: &str) -> Option<Vec<String>> {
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

/// Each connection is an `ssh` child that runs `docker system dial-stdio`.
///
/// bollard's own ssh transport accepts unknown host keys, and leaves a master process behind if we
/// are killed. These children follow the user's ssh settings, and end when their input does.
fn ssh_client(arguments: Vec<String>, timeout: u64) -> std::result::Result<Docker, BollardError> {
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
