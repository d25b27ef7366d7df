//! What can go wrong between us and the cluster.

use std::error::Error;

use kube::client::AuthError;

use crate::record::{Failure, FailureKind};
use crate::units::Span;

pub type Result<T> = std::result::Result<T, ClusterError>;

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("cannot find a cluster: {0}")]
    Config(String),
    #[error("cannot {verb}: {fault}")]
    Call { verb: &'static str, fault: Fault },
    #[error("{service} cannot be measured in a cluster: {cause}")]
    Unsupported { service: String, cause: String },
    #[error("cannot put layersize in a pod: {0}")]
    Agent(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the cluster answered {status}: {message}")]
    Status { status: u16, message: String },
    #[error("no answer in {0} (--engine-timeout allows more)")]
    Timeout(Span),
    #[error("{0}")]
    Connection(String),
    #[error("{0}")]
    Credentials(String),
    /// The cluster did its part, and what ran in the container says no.
    #[error("{0}")]
    InContainer(String),
}

impl Fault {
    /// Whether the same call might work a moment later.
    pub fn may_pass(&self) -> bool {
        match self {
            // Pods that are created at once conflict over their quota.
            Self::Status { status: 409, message } => !message.contains("already exists"),
            Self::Status { status, .. } => *status >= 500 || *status == 429,
            Self::Timeout(_) | Self::Connection(_) => true,
            Self::Credentials(_) | Self::InContainer(_) => false,
        }
    }
}

impl From<kube::Error> for Fault {
    fn from(error: kube::Error) -> Self {
        let chain = || std::iter::successors(Some(&error as &dyn Error), |e| (*e).source());
        let auth = match &error {
            kube::Error::Api(status) => {
                return Self::Status { status: status.code, message: status.message.clone() };
            }
            kube::Error::Auth(auth) => Some(auth),
            _ => chain().find_map(|cause| cause.downcast_ref()),
        };
        // The library's own messages quote what the plugin printed, which may hold the token.
        match auth {
            Some(AuthError::AuthExecRun { out, .. }) => Self::Credentials(format!(
                "the credential plugin failed: {:.300}",
                String::from_utf8_lossy(&out.stderr).trim()
            )),
            Some(AuthError::AuthExecParse(_)) => {
                Self::Credentials("the credential plugin printed no ExecCredential".into())
            }
            Some(other) => Self::Credentials(other.to_string()),
            None => Self::Connection(chain().last().map(ToString::to_string).unwrap_or_default()),
        }
    }
}

impl ClusterError {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Call { fault: Fault::Status { status, .. }, .. } => Some(*status),
            _ => None,
        }
    }
}

impl From<ClusterError> for Failure {
    fn from(error: ClusterError) -> Self {
        Self::new(FailureKind::Engine, error.to_string())
    }
}
