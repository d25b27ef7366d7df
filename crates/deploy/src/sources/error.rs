//! Why a file's requests cannot be read, or safely edited.

use units::Overflow;

use super::python::PythonError;
use super::yaml::key::KeyError;
use super::yaml::{ValuePath, YamlError};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SourceError {
    #[error(transparent)]
    Overflow(#[from] Overflow),
    #[error(transparent)]
    Python(#[from] PythonError),
    #[error(transparent)]
    Yaml(#[from] YamlError),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error("not valid Compose: line {line}: {cause}")]
    InvalidCompose { line: usize, cause: String },
    #[error(
        "it has keys of both Compose and Helm values: pass --as values, or move `resources` under \
         `x-inspect_k8s_sandbox`"
    )]
    UnclearKind,
    #[error(
        "there is no Compose service `{name}` (found: {found}): pass --key SERVICE=NAME, or mend \
         `values_key` in the workload"
    )]
    NoComposeService { name: String, found: String },
    #[error(
        "`{0}` extends another service, so this file does not show whether a first request would \
         replace the chart's fallback for memory and CPU: set `mem_limit` here, or pass --render"
    )]
    Extends(ValuePath),
    #[error(
        "it holds several YAML documents and no Kubernetes object, and a values file is one \
         document"
    )]
    SeveralDocuments,
    #[error(
        "it is a JSON patch, which names no container: use a strategic merge patch, or pipe what \
         it renders into `check --against -`"
    )]
    JsonPatch,
    #[error("a second object starts on line {0}: put a line `---` before it")]
    NoSeparator(usize),
    #[error(
        "`{path}` shows no sign that {kind} takes `resources` there, and the API server would drop \
         or refuse a field that it does not know. If its schema has that field, add `resources: {{}}` \
         there first; otherwise give it a pod template, if it takes one, and name a container in that"
    )]
    NoSignOfResources { path: ValuePath, kind: String },
    #[error("`{path}` on line {line} must be a map")]
    NotAMap { path: ValuePath, line: usize },
    #[error("`{path}` on line {line}: {cause}")]
    BadQuantity { path: ValuePath, line: usize, cause: String },
    #[error(
        "`{name}` is a pod's spec, and ephemeral storage is requested by its containers: name one, \
         by .{list} and one of {containers}. If the chart does read `resources` there, --render \
         can prove it"
    )]
    PodSpec { name: String, list: ValuePath, containers: String },
    #[error(
        "`{path}` has no `requests` or `limits` (found there: {found}), so the chart may never \
         read them: name the map that holds them, or pass --render to prove the edit"
    )]
    OwnLayout { path: ValuePath, found: String },
    #[error(
        "`{path}` is `{preset}`, and filling the resources beside it would switch that preset off, \
         with its CPU and memory settings. Pass --render 'helm template CHART -f {{}}', which \
         writes them out beside the request"
    )]
    Preset { path: ValuePath, preset: String },
    #[error(
        "LimitRange/{0} and another give different defaults for ephemeral storage, and Kubernetes \
         may pick either: keep one"
    )]
    RivalDefaults(String),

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

    #[error("{0} would do nothing, since it names no place in this kind of file")]
    IdleFlag(String),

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

    #[error("{0}")]
    UnreadableChart(String),
    #[error("{0}")]
    InRepository(String),
    #[error("its place was not searched for")]
    NotSearched,
    #[error("`{command}` failed{when}: {cause}")]
    RenderFailed { command: String, when: &'static str, cause: String },
    #[error("in the rendering: {0}")]
    BadRendering(Box<Self>),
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

impl SourceError {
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
                | Self::NoComposeService { .. }
                | Self::Key(KeyError::Missing { .. } | KeyError::NoItem { .. })
                | Self::Python(PythonError::Missing(_))
        )
    }
}
