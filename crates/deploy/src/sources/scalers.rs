//! Finds the objects that set another object's replicas: a HorizontalPodAutoscaler, KEDA's
//! ScaledObject, and an Argo Rollout that takes its pod from a Deployment.

use std::collections::HashMap;

use model::identity::ContainerRef;
use serde_json::Value;

use super::replicas::copies_made_by;
use super::yaml::{ValuePath, Yaml};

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
