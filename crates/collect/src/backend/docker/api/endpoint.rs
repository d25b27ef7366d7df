//! Finds the engine as the Docker CLI does, and never settles for another.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fs};

use bollard::{API_DEFAULT_VERSION, Docker};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::error::{EngineError, EngineFault};
use super::{Result, credentials, ssh};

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
                ssh::client(ssh::arguments(target).ok_or_else(bad_address)?, timeout)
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
        let client = client.map(|client| client.with_request_modifier(credentials::as_url_safe));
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
