//! Counts how many copies of a pod run at once.

use serde_json::Value;

use super::shape::{Layout, PodShape};
use super::yaml::{ValuePath, Yaml};

const DEFAULT_SURGE_PERCENT: u64 = 25;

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

fn copies_made_by(spec: &Value) -> Option<u64> {
    let at_once = spec["parallelism"].as_u64();
    let of_job = at_once.map(|count| count.min(spec["completions"].as_u64().unwrap_or(count)));
    spec["replicas"].as_u64().or(of_job)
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
