//! How pods are placed and limited.

use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;

use crate::units::{Bytes, Platform, Span};

#[derive(Debug)]
pub struct KubernetesOptions {
    /// Leave the pods behind, until their deadlines.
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
    /// For each container to be scheduled, pulled and started.
    pub pod_timeout: Span,
}

/// Written as `kubectl taint` writes the taint: `KEY[=VALUE][:EFFECT]`.
#[derive(Clone, Debug, Serialize)]
pub struct Toleration {
    key: String,
    operator: &'static str,
    value: Option<String>,
    effect: Option<String>,
}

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
        let is_known = matches!(
            effect.as_deref(),
            None | Some("NoSchedule" | "PreferNoSchedule" | "NoExecute")
        );
        let operator = if value.is_some() { "Equal" } else { "Exists" };
        (is_known && !key.is_empty())
            .then_some(Self { key, operator, value, effect })
            .ok_or(ParseTolerationError)
    }
}
