//! Why a file's requests cannot be read, or safely edited.

use super::compose_schema::ComposeError;
use super::python::PythonError;
use super::values_key::KeyError;
use super::yaml::{ValuePath, YamlError};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum TargetError {
    #[error(transparent)]
    Python(#[from] PythonError),
    #[error(transparent)]
    Yaml(#[from] YamlError),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Compose(#[from] ComposeError),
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
}
