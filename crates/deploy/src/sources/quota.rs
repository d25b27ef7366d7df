//! The caps that a namespace's ResourceQuotas put on the ephemeral storage of all its pods
//! together.

use serde_json::Value;
use units::Bytes;

use super::yaml::{ValuePath, Yaml};
use super::{Amount, TargetError};

/// Each spelling of a quota on ephemeral storage, and whether it counts limits in place of
/// requests.
const SPELLINGS: [(&str, bool); 3] = [
    ("requests.ephemeral-storage", false),
    ("ephemeral-storage", false),
    ("limits.ephemeral-storage", true),
];

/// One cap of one ResourceQuota.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quota {
    pub name: String,
    /// The namespace whose pods share the cap, if it is known.
    pub namespace: Option<String>,
    pub spelling: &'static str,
    pub counts_limits: bool,
    pub hard: Bytes,
    /// What the running pods count towards the cap, if the quota was read from a cluster.
    pub used: Option<Bytes>,
}

/// What of a pod decides which quotas cover it.
#[derive(Clone, Debug, Default)]
pub struct QuotaScope {
    priority_class: Value,
    has_a_deadline: bool,
}

impl QuotaScope {
    pub fn of(spec: &Value) -> Self {
        Self {
            priority_class: spec["priorityClassName"].clone(),
            has_a_deadline: !spec["activeDeadlineSeconds"].is_null(),
        }
    }
}

impl Quota {
    /// Reads those caps of the ResourceQuota at `path` that apply to a pod.
    pub fn read_for(
        yaml: &Yaml,
        path: &ValuePath,
        pod: &QuotaScope,
        namespace: Option<&str>,
    ) -> Result<Vec<Self>, TargetError> {
        let fields = yaml.get(path);
        let mut quotas = Vec::new();
        for (spelling, counts_limits) in SPELLINGS {
            if let Some(hard) = Amount::read(yaml, &path.key("spec").key("hard").key(spelling))?
                && covers(&fields["spec"], pod)
            {
                let used = Amount::read(yaml, &path.key("status").key("used").key(spelling))?;
                quotas.push(Self {
                    name: fields["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
                    namespace: namespace.map(String::from),
                    spelling,
                    counts_limits,
                    hard: hard.bytes,
                    used: used.map(|used| used.bytes),
                });
            }
        }
        Ok(quotas)
    }
}

/// Says whether the pod is in all of the quota's scopes.
fn covers(quota: &Value, pod: &QuotaScope) -> bool {
    let mut plain = quota["scopes"].as_array().into_iter().flatten();
    let mut selected = quota["scopeSelector"]["matchExpressions"].as_array().into_iter().flatten();
    plain.all(|scope| is_in_scope(pod, scope, &Value::Null))
        && selected.all(|expression| is_in_scope(pod, &expression["scopeName"], expression))
}

fn is_in_scope(pod: &QuotaScope, scope: &Value, expression: &Value) -> bool {
    let class = &pod.priority_class;
    let is_listed = expression["values"].as_array().is_some_and(|names| names.contains(class));
    match (scope.as_str(), expression["operator"].as_str()) {
        (Some("Terminating"), _) => pod.has_a_deadline,
        (Some("NotTerminating"), _) => !pod.has_a_deadline,
        (Some("PriorityClass"), Some("In")) => is_listed,
        (Some("PriorityClass"), Some("NotIn")) => !is_listed,
        (Some("PriorityClass"), Some("DoesNotExist")) => class.is_null(),
        (Some("PriorityClass"), _) => !class.is_null(),
        // Any other scope is assumed to cover the pod, since counting a pod too many errs on the
        // safe side.
        _ => true,
    }
}
