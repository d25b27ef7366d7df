//! What can go wrong between us and the cluster.

use std::error::Error;
use std::time::Duration;

use kube::client::AuthError;
use model::record::{Failure, FailureKind};
use units::Span;

use crate::retry::CallFault;

pub type Result<T> = std::result::Result<T, ClusterError>;

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("cannot find a cluster: {0}")]
    Config(String),
    #[error("`{0}` cannot be the name of anything in a cluster")]
    NotAName(String),
    #[error("cannot {purpose}: {fault}")]
    Call { purpose: &'static str, fault: ClusterFault },
}

/// The way in which one try of a call failed.
#[derive(Debug, thiserror::Error)]
pub enum ClusterFault {
    #[error("the cluster answered {status}: {message}")]
    Status { status: u16, message: String },
    /// The server is too busy, and asks us to wait for this long.
    #[error("the cluster answered {status}: it has too many requests")]
    Throttled { status: u16, pause: Duration },
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    AlreadyExists(String),
    #[error("no answer in {0} (--engine-timeout allows more)")]
    Timeout(Span),
    #[error("no answer in {0} (--engine-timeout allows more)")]
    SilentKubelet(Span),
    #[error("{0}")]
    Connection(String),
    #[error("{0}")]
    Credentials(String),
    #[error("{complaint:.400} (exit code {code})")]
    Exit { code: i64, complaint: String },
    /// The call reached the container, and failed there for this cause.
    #[error("{0}")]
    InContainer(String),
}

impl CallFault for ClusterFault {
    const PAUSES_MS: &[u64] = &[50, 150, 400, 1000, 2000, 4000];

    fn no_answer_in(limit: Span) -> Self {
        Self::Timeout(limit)
    }

    fn pause_asked_for(&self) -> Option<Duration> {
        if let Self::Throttled { pause, .. } = self { Some(*pause) } else { None }
    }

    fn may_pass(&self) -> bool {
        match self {
            // 409 is worth a retry, since pods that are created at once conflict over their
            // ResourceQuota.
            Self::Status { status, .. } => matches!(status, 409 | 429 | 500..),
            Self::Throttled { .. } | Self::Timeout(_) | Self::Connection(_) => true,
            Self::AlreadyExists(_)
            | Self::BadRequest(_)
            | Self::Credentials(_)
            | Self::SilentKubelet(_)
            | Self::Exit { .. }
            | Self::InContainer(_) => false,
        }
    }
}

impl From<kube::Error> for ClusterFault {
    fn from(error: kube::Error) -> Self {
        let causes = || std::iter::successors(Some(&error as &dyn Error), |one| (*one).source());
        let auth = match &error {
            kube::Error::Api(status) if status.reason == "AlreadyExists" => {
                return Self::AlreadyExists(status.message.clone());
            }
            kube::Error::Api(status) => {
                return Self::Status { status: status.code, message: status.message.clone() };
            }
            kube::Error::Auth(auth) => Some(auth),
            _ => causes().find_map(|cause| cause.downcast_ref()),
        };
        // kube's own messages are not passed on: they quote what the credential plugin printed,
        // which may hold the token.
        match auth {
            Some(AuthError::AuthExecRun { out, .. }) => Self::Credentials(format!(
                "the credential plugin failed: {:.300}",
                String::from_utf8_lossy(&out.stderr).trim()
            )),
            Some(AuthError::AuthExecParse(_)) => {
                Self::Credentials("the credential plugin printed no ExecCredential".into())
            }
            Some(other) => Self::Credentials(other.to_string()),
            None => Self::Connection(causes().last().map(ToString::to_string).unwrap_or_default()),
        }
    }
}

impl ClusterError {
    /// Returns the HTTP status, if the API server answered with an error.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Call { fault: ClusterFault::Status { status, .. }, .. } => Some(*status),
            _ => None,
        }
    }

    /// Says whether a ResourceQuota refused the call, which only the message's words show.
    pub fn is_over_quota(&self) -> bool {
        matches!(self, Self::Call { fault: ClusterFault::Status { status: 403, message }, .. } if message.contains("quota"))
    }
}

impl From<ClusterError> for Failure {
    fn from(error: ClusterError) -> Self {
        Self::new(FailureKind::Engine, error.to_string())
    }
}
