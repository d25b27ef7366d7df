//! Reads what a cluster allows from kube-state-metrics, for when only Prometheus can be reached.

use std::collections::{BTreeMap, HashSet};

use model::record::{ObservedCluster, ObservedNode};
use serde_json::{Value, json};
use units::Bytes;

use super::client::Prometheus;
use super::error::PrometheusError;
use super::exporters::PLAIN;
use super::query::{Metric, Windows};
use super::series::Series;
use crate::observe::cluster_facts::PASSING_TAINT;
use model::pod::EPHEMERAL_STORAGE;

pub async fn fetch(
    prometheus: &Prometheus,
    namespace: Option<&str>,
    time: Windows,
) -> Result<ObservedCluster, PrometheusError> {
    let current = async |name, namespace, with| {
        let mut all = prometheus
            .highest(Metric { name, labels: PLAIN, namespace, with }, time.lately())
            .await?;
        all.retain(|series| series.peak().is_some());
        Ok::<_, PrometheusError>(all)
    };
    let storage = Some(("resource", "ephemeral_storage"));
    let mut nodes = BTreeMap::new();
    for series in current("kube_node_status_allocatable", None, storage).await? {
        let node = series
            .peak()
            .map(|allocatable_bytes| ObservedNode { allocatable_bytes, ..Default::default() });
        nodes.extend(series.label(PLAIN.node).map(String::from).zip(node));
    }
    if !nodes.is_empty() {
        let running = current("kube_pod_status_phase", None, Some(("phase", "Running"))).await?;
        let running: HashSet<_> = running.iter().map(|series| series.pod(PLAIN)).collect();
        let mut counted = HashSet::new();
        for series in &current("kube_pod_container_resource_requests", None, storage).await? {
            let is_reserved = running.contains(&series.pod(PLAIN))
                && counted.insert((series.pod(PLAIN), series.label(PLAIN.container)));
            if let Some(node) = series
                .label(PLAIN.node)
                .filter(|_| is_reserved)
                .and_then(|name| nodes.get_mut(name))
            {
                node.reserved_bytes =
                    Bytes::saturating_total(series.peak().into_iter().chain([node.reserved_bytes]));
            }
        }
        for series in current("kube_node_spec_taint", None, Some(("effect", "NoSchedule"))).await? {
            if let Some(node) = series.label(PLAIN.node).and_then(|name| nodes.get_mut(name)) {
                node.is_tainted |= series.label(&["key"]) != Some(PASSING_TAINT);
            }
        }
    }
    let mut rules = limit_ranges(
        &current("kube_limitrange", namespace, Some(("resource", EPHEMERAL_STORAGE))).await?,
    );
    rules.extend(quotas(&current("kube_resourcequota", namespace, None).await?));
    Ok(ObservedCluster { nodes, rules })
}

fn limit_ranges(all: &[Series]) -> Vec<Value> {
    let mut items = BTreeMap::<_, BTreeMap<_, Value>>::new();
    for series in all {
        let [Some(kind), Some(constraint)] =
            ["type", "constraint"].map(|label| series.label(&[label]))
        else {
            continue;
        };
        let own = items
            .entry((series.label(PLAIN.namespace), series.label(&["limitrange"])))
            .or_default();
        own.entry(kind).or_insert(json!({"type": kind}))[constraint] =
            json!({EPHEMERAL_STORAGE: series.peak()});
    }
    let manifest = |((namespace, name), items): (_, BTreeMap<_, Value>)| {
        let mut manifest = rule("LimitRange", namespace, name);
        manifest["spec"] = json!({"limits": Vec::from_iter(items.into_values())});
        manifest
    };
    items.into_iter().map(manifest).collect()
}

fn quotas(all: &[Series]) -> Vec<Value> {
    let mut quotas = BTreeMap::new();
    for series in all {
        let Some(resource) =
            series.label(&["resource"]).filter(|name| name.ends_with(EPHEMERAL_STORAGE))
        else {
            continue;
        };
        let (namespace, name) = (series.label(PLAIN.namespace), series.label(&["resourcequota"]));
        let quota =
            quotas.entry((namespace, name)).or_insert(rule("ResourceQuota", namespace, name));
        let (section, key) = if series.label(&["type"]) == Some("hard") {
            ("spec", "hard")
        } else {
            ("status", "used")
        };
        quota[section][key][resource] = json!(series.peak());
    }
    quotas.into_values().collect()
}

fn rule(kind: &str, namespace: Option<&str>, name: Option<&str>) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}})
}
