//! The errors that can arise between us and the engine.

use std::error::Error;
use std::io;
use std::path::PathBuf;

use bollard::errors::Error as BollardError;
use model::record::{Failure, FailureKind};
use units::{Platform, Span};

use crate::retry::CallFault;

pub type Result<T> = std::result::Result<T, EngineError>;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("cannot {verb}: {fault}")]
    Call { verb: &'static str, fault: EngineFault },
    #[error("no Docker engine answers at {address} ({origin}): {fault}. {fix}")]
    Unreachable { address: String, origin: String, fault: EngineFault, fix: &'static str },
    #[error("{origin} is `{address}`, and only unix://, tcp:// and ssh:// addresses are supported")]
    BadAddress { address: String, origin: String },
    #[error("there is no Docker context `{0}`: see `docker context ls`, and set DOCKER_CONTEXT")]
    UnknownContext(String),
    #[error("cannot read Docker's {path}: {cause}")]
    BadConfig { path: PathBuf, cause: String },
    #[error(
        "TLS is asked for, but {0} cannot be read: DOCKER_CERT_PATH, or the context, \
         must hold ca.pem, cert.pem and key.pem"
    )]
    MissingCertificate(PathBuf),
    #[error("cannot get credentials for {registry}: {cause}. Run `docker login {registry}`")]
    Credentials { registry: String, cause: String },
    #[error(
        "{image} is not on the engine, and cannot be pulled: {fault}. Build it, mend its name, \
         or `docker login` to its registry"
    )]
    Pull { image: String, fault: EngineFault },
    #[error(
        "{image} is for {found}, and the engine is {engine}: pass --platform {found} to run it under \
         emulation"
    )]
    ForeignImage { image: String, found: Platform, engine: Platform },
    #[error(
        "the local {image} is for {found}, not {wanted}: replace it with \
         `docker pull --platform {wanted} {image}`"
    )]
    WrongPlatform { image: String, found: Platform, wanted: Platform },
}

/// The way in which one call to the engine failed.
#[derive(Debug, thiserror::Error)]
pub enum EngineFault {
    #[error("the engine answered {status}: {message}")]
    Status { status: u16, message: String },
    /// The engine began a streamed answer, and then reported this error in it.
    #[error("{0}")]
    InStream(String),
    #[error("no answer in {0} (--engine-timeout allows more)")]
    Timeout(Span),
    #[error("{message}")]
    Connection { kind: Option<io::ErrorKind>, message: String },
    /// The engine's answer lacks something. The text says what it has instead, such as "no id".
    #[error("the engine's answer has {0}")]
    Lacking(&'static str),
}

impl CallFault for EngineFault {
    const PAUSES_MS: &[u64] = &[20, 60, 150, 300, 600];

    fn no_answer_in(limit: Span) -> Self {
        Self::Timeout(limit)
    }

    fn may_pass(&self) -> bool {
        match self {
            Self::Status { status, .. } => *status >= 500,
            Self::Connection { kind, .. } => *kind != Some(io::ErrorKind::PermissionDenied),
            Self::Timeout(_) | Self::Lacking(_) => true,
            Self::InStream(_) => false,
        }
    }
}

impl From<BollardError> for EngineFault {
    fn from(error: BollardError) -> Self {
        match error {
            BollardError::DockerResponseServerError { status_code, message } => {
                Self::Status { status: status_code, message: message.trim().to_owned() }
            }
            BollardError::DockerStreamError { error } => Self::InStream(error),
            other => {
                // The outer layers say only "client error"; the innermost has the cause.
                let causes =
                    || std::iter::successors(Some(&other as &dyn Error), |error| (*error).source());
                let io_error = causes().find_map(|cause| cause.downcast_ref::<io::Error>());
                let kind = io_error.map(io::Error::kind);
                let message = causes().last().map(ToString::to_string).unwrap_or_default();
                Self::Connection { kind, message }
            }
        }
    }
}

impl From<EngineError> for Failure {
    fn from(error: EngineError) -> Self {
        Self::new(FailureKind::Engine, error.to_string())
    }
}

impl EngineError {
    pub(super) fn call(verb: &'static str) -> impl Fn(EngineFault) -> Self {
        move |fault| Self::Call { verb, fault }
    }

    pub fn no_main_process() -> Self {
        Self::call("list the container's processes")(EngineFault::Lacking("not even its first one"))
    }

    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Call { fault: EngineFault::Timeout(_), .. })
    }

    pub(super) fn status(&self) -> Option<u16> {
        match self {
            Self::Call { fault: EngineFault::Status { status, .. }, .. } => Some(*status),
            _ => None,
        }
    }
}

/// Turns "not found" into `None`.
pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.status() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}
