//! How pods are placed and limited.

use std::path::PathBuf;
use std::str::FromStr;

use k8s_openapi::api::core::v1 as api;

use crate::units::{Bytes, Platform, Span};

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
