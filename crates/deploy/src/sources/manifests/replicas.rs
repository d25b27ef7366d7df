//! Counts how many copies of a pod run at once. A HorizontalPodAutoscaler, KEDA's ScaledObject and an
//! Argo Rollout set those of another object.

use std::collections::HashMap;

use model::identity::ContainerRef;
use model::pod::Replicas;
use serde_json::Value;

use crate::sources::shape::{Layout, PodShape};
use crate::sources::yaml::{ValuePath, Yaml};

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

/// Counts the copies of `pod` that `object` runs. `autoscaled` is the most replicas that an
/// autoscaler gives to the object, if it has one.
pub fn replicas_of(
    yaml: &Yaml,
    object: &ValuePath,
    pod: &PodShape,
    autoscaled: Option<u64>,
) -> Replicas {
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
    Replicas { steady, surge: surge(fields, steady) }
}

fn copies_made_by(fields: &Value) -> Option<u64> {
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

const KEDAS_DEFAULT_MAXIMUM: u64 = 100;

/// The most replicas of each scaled object: by its kind and name, and then by the namespace that
/// its scaler names.
#[derive(Default)]
pub struct Scalers(HashMap<(String, String), HashMap<Option<String>, u64>>);

impl Scalers {
    pub fn among(yaml: &Yaml, objects: &[ValuePath]) -> Self {
        let objects = || objects.iter().map(|path| yaml.get(path));
        let mut scalers = Self::default();
        for autoscaler in objects() {
            let spec = &autoscaler["spec"];
            let most = if autoscaler["kind"] == "ScaledObject" {
                spec["maxReplicaCount"].as_u64().or(Some(KEDAS_DEFAULT_MAXIMUM))
            } else {
                copies_made_by(spec)
            };
            scalers.add(autoscaler, &spec["scaleTargetRef"], most);
        }
        // A Rollout may itself have an autoscaler, so the Rollouts are read last.
        for rollout in objects().filter(|object| object["spec"]["workloadRef"].is_object()) {
            let spec = &rollout["spec"];
            let most = scalers
                .most_replicas_of(&ContainerRef::of_object(rollout))
                .or(copies_made_by(spec));
            scalers.add(rollout, &spec["workloadRef"], most);
        }
        scalers
    }

    fn add(&mut self, scaler: &Value, target: &Value, most: Option<u64>) {
        let Some((name, most)) = target["name"].as_str().zip(most) else { return };
        let kind = target["kind"].as_str().unwrap_or("Deployment");
        let by_namespace = self.0.entry((kind.to_owned(), name.to_owned())).or_default();
        let known = by_namespace.entry(ContainerRef::of_object(scaler).namespace).or_default();
        *known = most.max(*known);
    }

    /// Charts often name the namespace on only one of an object and its scaler, so a missing
    /// namespace matches any.
    pub fn most_replicas_of(&self, object: &ContainerRef) -> Option<u64> {
        let by_namespace = self.0.get(&(object.kind.clone()?, object.name.clone()))?;
        if object.namespace.is_none() {
            return by_namespace.values().max().copied();
        }
        by_namespace.get(&object.namespace).max(by_namespace.get(&None)).copied()
    }
}
