//! Reads LimitRanges and ResourceQuotas.

use model::pod::{Bounds, EPHEMERAL_STORAGE, LimitRules, Quota, QuotaScope};
use serde_json::Value;
use units::Bytes;

use crate::sources::error::SourceError;
use crate::sources::pod::amount_at;
use crate::sources::yaml::{ValuePath, Yaml};

/// Adds the defaults and bounds of the LimitRange at `path` to `rules`.
pub fn add_limit_range(
    rules: &mut LimitRules,
    yaml: &Yaml,
    path: &ValuePath,
) -> Result<(), SourceError> {
    let name = yaml.get(path)["metadata"]["name"].as_str().unwrap_or_default();
    for item in yaml.items(&path.key("spec").key("limits")) {
        let size = |key| {
            let amount = amount_at(yaml, &item.key(key).key(EPHEMERAL_STORAGE))?;
            Ok::<_, SourceError>(amount.map(|amount| amount.bytes))
        };
        let ratio = &yaml.get(&item)["maxLimitRequestRatio"][EPHEMERAL_STORAGE];
        let max_ratio = ratio.as_f64().or_else(|| ratio.as_str()?.parse().ok());
        let bounds =
            Bounds { name: name.to_owned(), min: size("min")?, max: size("max")?, max_ratio };
        match yaml.get(&item)["type"].as_str() {
            Some("Container") => {
                // The API server fills in the defaults that a LimitRange leaves out in this
                // order.
                let limit = size("default")?.or(bounds.max);
                let request = size("defaultRequest")?.or(limit).or(bounds.min);
                adopt(&mut rules.default_limit, limit, name)?;
                adopt(&mut rules.default_request, request, name)?;
                rules.for_containers.push(bounds);
            }
            Some("Pod") => rules.for_pods.push(bounds),
            _ => {}
        }
    }
    Ok(())
}
/// Takes `new` as the default, and refuses if an earlier LimitRange gave a different one.
fn adopt(default: &mut Option<Bytes>, new: Option<Bytes>, name: &str) -> Result<(), SourceError> {
    if default.zip(new).is_some_and(|(old, new)| old != new) {
        return Err(SourceError::RivalDefaults(name.to_owned()));
    }
    *default = default.or(new);
    Ok(())
}

/// Each spelling of a quota on ephemeral storage, and whether it counts limits in place of
/// requests.
const SPELLINGS: [(&str, bool); 3] = [
    ("requests.ephemeral-storage", false),
    ("ephemeral-storage", false),
    ("limits.ephemeral-storage", true),
];

/// Reads those caps of the ResourceQuota at `path` that apply to a pod.
pub fn read_quota(
    yaml: &Yaml,
    path: &ValuePath,
    pod: &QuotaScope,
    namespace: Option<&str>,
) -> Result<Vec<Quota>, SourceError> {
    let fields = yaml.get(path);
    let mut quotas = Vec::new();
    for (spelling, counts_limits) in SPELLINGS {
        if let Some(hard) = amount_at(yaml, &path.key("spec").key("hard").key(spelling))?
            && covers(&fields["spec"], pod)
        {
            let used = amount_at(yaml, &path.key("status").key("used").key(spelling))?;
            quotas.push(Quota {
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

/// Says whether the pod is in all of the quota's scopes.
fn covers(quota: &Value, pod: &QuotaScope) -> bool {
    let mut plain = quota["scopes"].as_array().into_iter().flatten();
    let mut selected = quota["scopeSelector"]["matchExpressions"].as_array().into_iter().flatten();
    plain.all(|scope| is_in_scope(pod, scope, &Value::Null))
        && selected.all(|expression| is_in_scope(pod, &expression["scopeName"], expression))
}

fn is_in_scope(pod: &QuotaScope, scope: &Value, expression: &Value) -> bool {
    let class = pod.priority_class.as_deref();
    let mut names = expression["values"].as_array().into_iter().flatten();
    let is_listed = class.is_some() && names.any(|name| name.as_str() == class);
    match (scope.as_str(), expression["operator"].as_str()) {
        (Some("Terminating"), _) => pod.has_a_deadline,
        (Some("NotTerminating"), _) => !pod.has_a_deadline,
        (Some("PriorityClass"), Some("In")) => is_listed,
        (Some("PriorityClass"), Some("NotIn")) => !is_listed,
        (Some("PriorityClass"), Some("DoesNotExist")) => class.is_none(),
        (Some("PriorityClass"), _) => class.is_some(),
        // Any other scope is assumed to cover the pod, since counting a pod too many errs on the
        // safe side.
        _ => true,
    }
}

pub fn quota_scope_of(spec: &Value) -> QuotaScope {
    QuotaScope {
        priority_class: spec["priorityClassName"].as_str().map(String::from),
        has_a_deadline: !spec["activeDeadlineSeconds"].is_null(),
    }
}
