//! The reasons for refusing to trust results, or to check or edit a file against them.

use model::diagnostic::{Code, Diagnostic};
use units::Overflow;

use crate::sources::SourceError;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    Overflow(#[from] Overflow),
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("for {service} of the workload {workload}: {cause}")]
    OfService { service: String, workload: String, cause: Box<Self> },

    #[error("it is incomplete ({service}: {cause}): measure again, or leave it out")]
    Incomplete { service: String, cause: String },
    #[error("--expect: there is no result for:\n  {0}")]
    Unexpected(String),
    #[error("{0}")]
    AboveMaximum(Box<Diagnostic>),

    #[error("{cause} [{code}]", code = Code::Unplaced)]
    NothingPlaced { cause: Box<Self> },
    #[error(
        "it holds none of the observed workloads ({0}): if one has another name or namespace here, pass --key SERVICE=KEY"
    )]
    NoObservedWorkload(String),
    #[error(
        "{wanted} was observed, and the rendering has that container and its image only as {found}. The \
         release's name may differ: pass --release, or give it in your --render command"
    )]
    OtherName { wanted: String, found: String },
    #[error("no pod of {workload} could be read, since {why} [{code}]", code = Code::MissedData)]
    Unread { workload: String, why: String },
    #[error(
        "{pod} names no namespace, and was observed in several: {namespaces}. Name its namespace in \
         the file, or choose one with {choice}"
    )]
    SeveralNamespaces { pod: String, namespaces: String, choice: String },
    #[error("the results give {0} different units")]
    UnitsDiffer(String),

    #[error("{name}: {cause}")]
    Rejected { name: String, cause: String },
    #[error(
        "a limit on {name} would cap its whole pod, and {other} is neither measured nor limited: \
         measure it, give it a limit, or take `limit` out of the policy"
    )]
    UnmeasuredNeighbour { name: String, other: String },
    #[error(
        "{name} also reaches {other}, which was not measured and would get a {harm}: give that \
         container resources of its own"
    )]
    HarmsAnother { name: String, other: String, harm: &'static str },
}
