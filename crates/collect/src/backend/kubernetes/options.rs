//! How pods are placed and limited.

use std::path::PathBuf;
use std::str::FromStr;

use k8s_openapi::api::core::v1 as api;
use units::{Bytes, Platform, Span};

#[derive(Debug)]
pub struct KubernetesOptions {
    /// Whether the pods stay after the run, until their deadlines.
    pub keep: bool,
    pub platform: Option<Platform>,
    pub max_size: Bytes,
    pub helper_image: Option<String>,
    pub node_selector: Vec<(String, String)>,
    pub tolerations: Vec<Toleration>,
    pub pull_secrets: Vec<String>,
    pub allows_network: bool,
    pub memory_request: Option<Bytes>,
    /// The CPU that each container requests.
    pub cpu: Option<Cpu>,
    pub storage_request: Option<Bytes>,
    /// The user's labels and annotations, for every object that we create.
    pub labels: Vec<(String, String)>,
    pub annotations: Vec<(String, String)>,
    pub agent: Option<PathBuf>,
    /// How long each container may take to be scheduled, pulled and started.
    pub pod_timeout: Span,
}

/// A toleration, written as `kubectl taint` writes the taint: `KEY[=VALUE][:EFFECT]`.
#[derive(Clone, Debug)]
pub struct Toleration(pub(super) api::Toleration);

#[derive(Debug, thiserror::Error)]
#[error(
    "expected KEY[=VALUE][:EFFECT], where the effect is NoSchedule, PreferNoSchedule or NoExecute"
)]
pub struct ParseTolerationError;

impl FromStr for Toleration {
    type Err = ParseTolerationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let split = |text: &str, mark| match text.split_once(mark) {
            Some((before, after)) => (before.to_owned(), Some(after.to_owned())),
            None => (text.to_owned(), None),
        };
        let (pair, effect) = split(text, ':');
        let (key, value) = split(&pair, '=');
        let is_known_effect = matches!(
            effect.as_deref(),
            None | Some("NoSchedule" | "PreferNoSchedule" | "NoExecute")
        );
        if key.is_empty() || !is_known_effect {
            return Err(ParseTolerationError);
        }
        let operator = Some(if value.is_some() { "Equal" } else { "Exists" }.to_owned());
        Ok(Self(api::Toleration { key: Some(key), operator, value, effect, ..Default::default() }))
    }
}

/// An amount of CPU, as Kubernetes spells one.
#[derive(Clone, Debug)]
pub struct Cpu(pub(super) String);

#[derive(Debug, thiserror::Error)]
#[error("expected a number of cores above 0, such as 2, 0.5 or 500m")]
pub struct ParseCpuError;

impl FromStr for Cpu {
    type Err = ParseCpuError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.strip_suffix('m').unwrap_or(text);
        let is_decimal = number.chars().all(|c| c.is_ascii_digit() || c == '.');
        let is_positive = number.parse::<f64>().is_ok_and(|cores| cores > 0.0);
        if is_decimal && is_positive { Ok(Self(text.to_owned())) } else { Err(ParseCpuError) }
    }
}
