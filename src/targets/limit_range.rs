//! The defaults and bounds that a namespace's LimitRanges put on ephemeral storage.

use super::TargetError;
use super::pod::{Amount, EPHEMERAL_STORAGE, Pod, items};
use super::yaml::{ValuePath, Yaml};
use crate::units::{Bytes, Quantity};

#[derive(Clone, Debug, Default)]
pub struct LimitRules {
    pub default_request: Option<Bytes>,
    pub default_limit: Option<Bytes>,
    for_containers: Vec<Bounds>,
    for_pods: Vec<Bounds>,
}

#[derive(Clone, Debug)]
struct Bounds {
    /// Of the LimitRange.
    name: String,
    min: Option<Bytes>,
    max: Option<Bytes>,
    /// The most that the limit may be, in multiples of the request.
    max_ratio: Option<f64>,
}

impl LimitRules {
    /// Takes in the LimitRange at `path`.
    pub fn add(&mut self, yaml: &Yaml, path: &ValuePath) -> Result<(), TargetError> {
        let name = yaml.get(path)["metadata"]["name"].as_str().unwrap_or_default();
        for item in items(yaml, &path.key("spec").key("limits")) {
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
                    // The API server fills in a LimitRange's own gaps in this order.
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

    pub fn least_request(&self) -> Bytes {
        self.for_containers.iter().filter_map(|bounds| bounds.min).max().unwrap_or_default()
    }
}

fn adopt(default: &mut Option<Bytes>, new: Option<Bytes>, name: &str) -> Result<(), TargetError> {
    if default.zip(new).is_some_and(|(old, new)| old != new) {
        return Err(TargetError::RivalDefaults(name.to_owned()));
    }
    *default = default.or(new);
    Ok(())
}

impl Bounds {
    fn breach(&self, request: Option<Bytes>, limit: Option<Bytes>) -> Option<String> {
        let shown = |size: Option<Bytes>| size.map_or("none".into(), |s| Quantity(s).to_string());
        let ratio = request.zip(limit).map(|(request, limit)| limit.0 as f64 / request.0 as f64);
        let rule = if self.min.is_some() && request < self.min {
            format!("a request of at least {}", shown(self.min))
        } else if self.max.is_some() && (limit.is_none() || limit.max(request) > self.max) {
            format!("a limit of at most {}", shown(self.max))
        } else {
            let most = self.max_ratio.filter(|most| ratio.is_none_or(|ratio| ratio > *most))?;
            format!("a limit of at most {most} times the request")
        };
        let (name, request, limit) = (&self.name, shown(request), shown(limit));
        Some(format!("LimitRange/{name} demands {rule} (request: {request}, limit: {limit})"))
    }
}

impl Pod {
    /// Why the API server would refuse the pod, for this container's storage or for the total.
    pub fn rejection(&self, index: usize) -> Option<String> {
        let request = |index| Some(self.effective_request(index)?.bytes);
        let limit = |index| Some(self.effective_limit(index)?.bytes);
        if let Some((request, limit)) = request(index).zip(self.effective_limit(index))
            && request > limit.bytes
        {
            let is_default = self.containers[index].limit.is_none();
            let origin = if is_default { " (a LimitRange's default)" } else { "" };
            return Some(format!(
                "a request of {} is above its ephemeral-storage limit of {}{origin}: raise or \
                 remove the limit, or set `limit` under [policy]",
                Quantity(request),
                limit.explained(),
            ));
        }
        let (containers, pods) = (&self.rules.for_containers, &self.rules.for_pods);
        let of_pod = || {
            let breach = pods.iter().find_map(|b| b.breach(self.total(request), self.total(limit)));
            breach.map(|breach| format!("for the whole pod, {breach}"))
        };
        containers.iter().find_map(|b| b.breach(request(index), limit(index))).or_else(of_pod)
    }
}
