//! The reasons for refusing to trust results, or to check or edit a file against them.

use model::diagnostic::{Code, Diagnostic};
use units::Overflow;

use crate::sources::{KeyError, PythonError, TargetError};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum GateError {
    #[error(transparent)]
    Overflow(#[from] Overflow),
    #[error(transparent)]
    Target(#[from] TargetError),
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
        "no service has a name in this file: set `{key}` in the workload and pass --workload, or \
         {remedy}"
    )]
    NoNames { key: &'static str, remedy: &'static str },
    #[error(
        "Inspect renames `{renamed}` to `default`, but the file also has a service `{service}`: \
         pass --key {service}={service} or --key {service}={renamed} to say which is meant"
    )]
    DefaultIsAnother { service: String, renamed: String },
    #[error(
        "`{key}` is no Python name, and no constant is known to reach that pod: pass --also \
         {service}=NAME, with the name of the constant that it gets"
    )]
    NotAConstant { service: String, key: String },
    #[error("no pod of {workload} could be read, since {why} [{code}]", code = Code::MissedData)]
    Unread { workload: String, why: String },
    #[error("{0} would do nothing, since it names no place in this kind of file")]
    IdleFlag(String),
    #[error(
        "{pod} names no namespace, and was observed in several: {namespaces}. Name its namespace in \
         the file, or choose one with {choice}"
    )]
    SeveralNamespaces { pod: String, namespaces: String, choice: String },
    #[error("the results give {0} different units")]
    UnitsDiffer(String),
    #[error(
        "there is no {wanted} (found: {found}). Set `container` or `object` in the workload, or \
         pass --key SERVICE=CONTAINER"
    )]
    NoContainer { wanted: String, found: String },
    #[error(
        "it has no pod template, and no list of containers. Another map of a custom resource can be \
         reached by a `values_key`, if that is alone in its file"
    )]
    NoPods,
    #[error(
        "the file does not list the container that it renders: add `- name: {0}` to its containers"
    )]
    NotInPatch(String),
    #[error(
        "there are several containers named `{name}`: {found}. Set `object` in the workload, as in \
         \"Deployment/web\" or \"NAMESPACE/Deployment/web\""
    )]
    SeveralContainers { name: String, found: String },

    #[error(
        "--all-pods sees no pod in it. Only manifests, Compose files and agent-env values show \
         their pods: for any other file, pass --render"
    )]
    NoPodShown,
    #[error(
        "--all-pods does not see the services of the files under `include`: pipe `docker compose \
         config` into `check --against - --as compose`"
    )]
    Includes,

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

    #[error("{0}")]
    UnreadableChart(String),
    #[error("`{command}` failed{when}: {cause}")]
    RenderFailed { command: String, when: &'static str, cause: String },
    #[error("in the rendering: {0}")]
    BadRendering(Box<TargetError>),
    #[error(
        "the rendering printed no pod: it must print manifests, agent-env values or a Compose file"
    )]
    NothingRendered,
    #[error(
        "a request at {name} reaches no rendered container (found: {found}): name the \
         key that the chart reads, with --key SERVICE=KEY. If a later file or an overlay overrides \
         it, edit that one"
    )]
    NotReached { name: String, found: String },
    #[error("a request at {name} reaches {reached}, and not {wanted}: mend the key or `container`")]
    ReachesOthers { name: String, reached: String, wanted: String },
    #[error("{cause}. This one would work: {flag}")]
    AnotherKeyWorks { cause: Box<Self>, flag: String },
    #[error("no place in the values reaches {container}. {account}")]
    NoPlace { container: String, account: String },
    #[error("it may be any of several containers, so pass one of these: {0}")]
    SeveralPlaces(String),
    #[error("the edit is not kept: as rendered, it would also change {changes}. {remedy}")]
    SideEffects { changes: String, remedy: String },
}

impl GateError {
    /// Says whether the error means only that the file lacks the container, key or constant that
    /// was looked for.
    pub fn is_a_missing_place(&self) -> bool {
        if let Self::AnotherKeyWorks { cause, .. } = self {
            return cause.is_a_missing_place();
        }
        matches!(
            self,
            Self::NoContainer { .. }
                | Self::NotReached { .. }
                | Self::Target(
                    TargetError::NoComposeService { .. }
                        | TargetError::Key(KeyError::Missing { .. } | KeyError::NoItem { .. })
                        | TargetError::Python(PythonError::Missing(_))
                )
        )
    }
}
