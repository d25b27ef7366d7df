//! What can go wrong between us and the cluster.

use std::error::Error;

use kube::client::AuthError;

use crate::backend::retry::CallFault;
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
    #[error("{0}")]
    AlreadyExists(String),
    #[error("no answer in {0} (--engine-timeout allows more)")]
    Timeout(Span),
    #[error("{0}")]
    Connection(String),
    #[error("{0}")]
    Credentials(String),
    #[error("{complaint:.400} (exit code {code})")]
    Exit { code: i64, complaint: String },
    /// The cluster did its part, and what ran in the container says no.
    #[error("{0}")]
    InContainer(String),
}

impl CallFault for Fault {
    const PAUSES_MS: &[u64] = &[50, 150, 400, 1000, 2000, 4000];

    fn no_answer_in(limit: Span) -> Self {
        Self::Timeout(limit)
    }

    fn may_pass(&self) -> bool {
        match self {
            // Pods that are created at once conflict over their quota.
            Self::Status { status, .. } => matches!(status, 409 | 429 | 500..),
            Self::Timeout(_) | Self::Connection(_) => true,
            Self::AlreadyExists(_)
            | Self::Credentials(_)
            | Self::Exit { .. }
            | Self::InContainer(_) => false,
        }
    }
}

impl From<kube::Error> for Fault {
    fn from(error: kube::Error) -> Self {
        let chain = || std::iter::successors(Some(&error as &dyn Error), |e| (*e).source());
        let auth = match &error {
            kube::Error::Api(status) if status.reason == "AlreadyExists" => {
                return Self::AlreadyExists(status.message.clone());
            }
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

    /// Only its words tell a quota from any other refusal.
    pub fn is_over_quota(&self) -> bool {
        matches!(self, Self::Call { fault: Fault::Status { status: 403, message }, .. } if message.contains("quota"))
    }
}

impl From<ClusterError> for Failure {
    fn from(error: ClusterError) -> Self {
        Self::new(FailureKind::Engine, error.to_string())
    }
}
