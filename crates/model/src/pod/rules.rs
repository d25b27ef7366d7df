//! The bounds that a namespace, or the platform, puts on its pods' ephemeral storage.

use units::{Bytes, Quantity};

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
    pub for_containers: Vec<Bounds>,
    pub for_pods: Vec<Bounds>,
}

#[derive(Clone, Debug)]
pub struct Bounds {
    /// The name of the LimitRange that sets these bounds.
    pub name: String,
    pub min: Option<Bytes>,
    pub max: Option<Bytes>,
    /// The most that the limit may be, in multiples of the request.
    pub max_ratio: Option<f64>,
}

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
    pub priority_class: Option<String>,
    pub has_a_deadline: bool,
}

impl LimitRules {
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
