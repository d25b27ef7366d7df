//! The defaults and bounds that a namespace's LimitRanges, and the platform, put on ephemeral
//! storage.

use units::{Bytes, Quantity};

use super::yaml::{ValuePath, Yaml};
use super::{Amount, EPHEMERAL_STORAGE, TargetError};

/// The request and the limit of one container or of a whole pod.
#[derive(Clone, Copy)]
pub struct RequestAndLimit {
    pub request: Option<Bytes>,
    pub limit: Option<Bytes>,
}

#[derive(Clone, Debug, Default)]
pub struct LimitRules {
    pub default_request: Option<Bytes>,
    pub default_limit: Option<Bytes>,
    /// The namespace whose LimitRanges are assumed to apply, if the pod names no namespace itself.
    pub assumed_namespace: Option<String>,
    /// The most that the platform lets one pod request, as the workload's `policy.maximum` states
    /// it.
    pub maximum: Option<Bytes>,
    for_containers: Vec<Bounds>,
    for_pods: Vec<Bounds>,
}

#[derive(Clone, Debug)]
struct Bounds {
    /// The name of the LimitRange that sets these bounds.
    name: String,
    min: Option<Bytes>,
    max: Option<Bytes>,
    /// The most that the limit may be, in multiples of the request.
    max_ratio: Option<f64>,
}

impl LimitRules {
    /// Adds the defaults and bounds of the LimitRange at `path` to these rules.
    pub fn add(&mut self, yaml: &Yaml, path: &ValuePath) -> Result<(), TargetError> {
        let name = yaml.get(path)["metadata"]["name"].as_str().unwrap_or_default();
        for item in yaml.items(&path.key("spec").key("limits")) {
            let size = |key| {
                let amount = Amount::read(yaml, &item.key(key).key(EPHEMERAL_STORAGE))?;
                Ok::<_, TargetError>(amount.map(|amount| amount.bytes))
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
                    adopt(&mut self.default_limit, limit, name)?;
                    adopt(&mut self.default_request, request, name)?;
                    self.for_containers.push(bounds);
                }
                Some("Pod") => self.for_pods.push(bounds),
                _ => {}
            }
        }
        Ok(())
    }

    /// Describes the first bound that the container's sizes, or its whole pod's, break.
    pub fn breach(&self, container: RequestAndLimit, pod: RequestAndLimit) -> Option<String> {
        if let Some((request, maximum)) = pod.request.zip(self.maximum)
            && request > maximum
        {
            return Some(format!(
                "the whole pod requests {}, and `maximum` under [policy] is {}",
                Quantity(request),
                Quantity(maximum)
            ));
        }
        let of_pod = self.for_pods.iter().find_map(|bounds| bounds.breach(pod));
        let of_container = self.for_containers.iter().find_map(|bounds| bounds.breach(container));
        of_container.or(of_pod.map(|breach| format!("for the whole pod, {breach}")))
    }

    pub fn least_request(&self) -> Bytes {
        self.for_containers.iter().filter_map(|bounds| bounds.min).max().unwrap_or_default()
    }
}

/// Takes `new` as the default, and refuses if an earlier LimitRange gave a different one.
fn adopt(default: &mut Option<Bytes>, new: Option<Bytes>, name: &str) -> Result<(), TargetError> {
    if default.zip(new).is_some_and(|(old, new)| old != new) {
        return Err(TargetError::RivalDefaults(name.to_owned()));
    }
    *default = default.or(new);
    Ok(())
}

impl Bounds {
    fn breach(&self, sizes: RequestAndLimit) -> Option<String> {
        let RequestAndLimit { request, limit } = sizes;
        let shown = |size: Option<Bytes>| match size {
            Some(size) => Quantity(size).to_string(),
            None => "none".to_owned(),
        };
        let ratio = request.zip(limit).map(|(request, limit)| limit.0 as f64 / request.0 as f64);
        let rule = if self.min.is_some() && request < self.min {
            format!("a request of at least {}", shown(self.min))
        } else if self.max.is_some() && (limit.is_none() || limit.max(request) > self.max) {
            format!("a limit of at most {}", shown(self.max))
        } else {
            let most = self.max_ratio.filter(|most| ratio.is_none_or(|ratio| ratio > *most))?;
            format!("a limit of at most {most} times the request")
        };
        let name = &self.name;
        let request = shown(request);
        let limit = shown(limit);
        Some(format!("LimitRange/{name} demands {rule} (request: {request}, limit: {limit})"))
    }
}
