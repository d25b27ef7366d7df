//! What can go wrong in reading history. No message may quote a header or a URL's password.

use std::time::Duration;

use units::Span;

use crate::cluster::ClusterError;
use crate::retry::CallFault;

#[derive(Debug, thiserror::Error)]
pub enum PrometheusError {
    #[error(
        "--prometheus takes an http or https URL with no query, or svc/NAMESPACE/NAME:PORT. A \
         password goes in --header"
    )]
    BadAddress,
    #[error("a --header must have the form `Name: value`")]
    BadHeader,
    #[error(
        "the API server does not pass an Authorization header on to a service: give a URL, such as \
         that of `kubectl port-forward`"
    )]
    AuthorizationIsDropped,
    #[error(transparent)]
    BadSelector(#[from] crate::observe::selector::BadSelector),
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("cannot query Prometheus")]
    Query(#[from] QueryFault),
    #[error("even a minute of {metric} is too much for Prometheus, so narrow it with -n: {fault}")]
    TooLarge { metric: String, fault: QueryFault },
    #[error(
        "Prometheus has no series for pods {scope} in the last {since}. Looked for {looked_for}. \
         --metric names another, and --for needs no exporter"
    )]
    NoSeries { looked_for: String, scope: String, since: Span },
    #[error("the series of {metric} have no label that names {what}. Looked for {looked_for}")]
    MissingLabel { metric: String, what: &'static str, looked_for: String },
    #[error("{0} has a series for each part of a pod, and --metric needs a pod's total")]
    NotATotal(String),
    #[error(
        "no pod in Prometheus has the label {label}. Looked for {looked_for} in kube_pod_labels, \
         which kube-state-metrics fills only with --metric-labels-allowlist=pods=[{label}]"
    )]
    UnknownPodLabel { label: String, looked_for: String },
}

/// The way in which one try of a query failed.
#[derive(Debug, thiserror::Error)]
pub enum QueryFault {
    #[error("it answered {status}: {message}")]
    Status { status: u16, message: String, pause: Option<Duration> },
    #[error("no answer in {0} (--engine-timeout allows more)")]
    Timeout(Span),
    #[error("{0}")]
    Connection(String),
    #[error("the answer is not that of Prometheus's query API")]
    Unreadable,
}

impl QueryFault {
    /// Says whether the same query over less time might work.
    pub fn is_too_large(&self) -> bool {
        match self {
            Self::Timeout(_) | Self::Status { status: 413 | 504, .. } => true,
            Self::Status { status: 400 | 422 | 500 | 503, message, pause: None } => {
                ["exceed", "too many", "timed out", "more than", "limit"]
                    .iter()
                    .any(|words| message.contains(words))
            }
            _ => false,
        }
    }
}

impl CallFault for QueryFault {
    const PAUSES_MS: &[u64] = &[100, 500, 2000];

    fn no_answer_in(limit: Span) -> Self {
        Self::Timeout(limit)
    }

    fn pause_asked_for(&self) -> Option<Duration> {
        if let Self::Status { pause, .. } = self { *pause } else { None }
    }

    fn may_pass(&self) -> bool {
        !self.is_too_large()
            && matches!(self, Self::Connection(_) | Self::Status { status: 429 | 500.., .. })
    }
}
