//! Counts how many copies of a pod run at once.

use serde_json::Value;

use super::shape::{Layout, PodShape};
use super::yaml::{ValuePath, Yaml};

const DEFAULT_SURGE_PERCENT: u64 = 25;
/// The keys by which Kubernetes, KubeRay, KEDA and the Actions runner's scale set count replicas.
/// The largest that is set counts.
const KEYS_OF_COUNTS: [&str; 7] = [
    "replicas",
    "minReplicas",
    "maxReplicas",
    "minReplicaCount",
    "maxReplicaCount",
    "minRunners",
    "maxRunners",
];
const KNATIVE_ANNOTATIONS: [&str; 4] = [
    "autoscaling.knative.dev/min-scale",
    "autoscaling.knative.dev/max-scale",
    "autoscaling.knative.dev/minScale",
    "autoscaling.knative.dev/maxScale",
];

#[derive(Clone, Copy, Debug, Default)]
pub struct Replicas {
    /// The most copies that run outside a rollout. A DaemonSet's nodes are unknown, so it counts as
    /// one.
    pub steady: u64,
    /// The further copies that run during a rollout.
    pub surge: u64,
}

impl Replicas {
    /// Counts the copies of `pod` that `object` runs. `autoscaled` is the most replicas that an
    /// autoscaler gives to the object, if it has one.
    pub fn of(yaml: &Yaml, object: &ValuePath, pod: &PodShape, autoscaled: Option<u64>) -> Self {
        let fields = yaml.get(object);
        let written = match pod.layout {
            _ if fields["kind"] == "PodTemplate" => 0,
            // `parallelism` in a workflow caps how many different pods run at once, and makes no
            // copies of any one pod.
            Layout::ArgoTemplate | Layout::TektonTask => 1,
            _ => {
                let enclosing = pod.spec.and_above().take_while(|path| path != object);
                enclosing
                    .filter_map(|path| copies_made_by(yaml.get(&path)))
                    .fold(1, u64::saturating_mul)
            }
        };
        let steady = autoscaled.unwrap_or(written);
        Self { steady, surge: surge(fields, steady) }
    }
}

pub fn copies_made_by(fields: &Value) -> Option<u64> {
    let mut stated = KEYS_OF_COUNTS.iter().filter_map(|key| fields[key].as_u64()).max();
    // Each replica of a KubeRay worker group is this many pods.
    if let Some(hosts) = fields["numOfHosts"].as_u64() {
        stated = Some(stated.unwrap_or(1).saturating_mul(hosts.max(1)));
    }
    let annotations = &fields["metadata"]["annotations"];
    let of_knative =
        KNATIVE_ANNOTATIONS.iter().filter_map(|key| annotations[key].as_str()?.parse().ok());
    let at_once = fields["parallelism"].as_u64();
    let of_job = at_once.map(|count| count.min(fields["completions"].as_u64().unwrap_or(count)));
    // Knative takes 0 for no bound.
    stated.or(of_job).or(of_knative.filter(|count| *count > 0).max())
}

fn surge(object: &Value, replicas: u64) -> u64 {
    let strategy = &object["spec"]["strategy"];
    let allowed = match object["kind"].as_str() {
        Some("Deployment") if strategy["type"] != "Recreate" => {
            &strategy["rollingUpdate"]["maxSurge"]
        }
        Some("Rollout") if strategy["blueGreen"].is_object() => return replicas,
        Some("Rollout") => &strategy["canary"]["maxSurge"],
        _ => return 0,
    };
    let percent = allowed.as_str().and_then(|text| text.strip_suffix('%')?.parse().ok());
    let by_percent =
        replicas.saturating_mul(percent.unwrap_or(DEFAULT_SURGE_PERCENT)).div_ceil(100);
    allowed.as_u64().unwrap_or(by_percent).min(replicas)
}
