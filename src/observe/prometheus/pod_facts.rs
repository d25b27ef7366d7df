//! What Prometheus knows of pods beside their totals: their containers' sizes from the exporter,
//! and their owners, labels, requests and evictions from kube-state-metrics.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::client::Prometheus;
use super::error::PrometheusError;
use super::exporters::Exporter;
use super::query::{Metric, Windows};
use super::series::{CONTAINER, NAMESPACE, PodKey, Series, UID};
use crate::observe::grouping::{Group, Parents, by_owner};
use crate::observe::pod::Owner;
use crate::observe::tally::ContainerPeak;
use crate::record::Role;
use crate::units::Bytes;

/// The series of one metric, under their pod's namespace and name.
#[derive(Default)]
struct ByPod(HashMap<(String, String), Vec<Series>>);

impl ByPod {
    fn new(all: Vec<Series>) -> Self {
        let mut by_pod = Self::default();
        for series in all {
            if let Some(pod) = series.pod() {
                by_pod.0.entry((pod.namespace, pod.name)).or_default().push(series);
            }
        }
        by_pod
    }

    fn of<'a>(&'a self, pod: &PodKey) -> impl Iterator<Item = &'a Series> {
        let namesakes = self.0.get(&(pod.namespace.clone(), pod.name.clone()));
        namesakes.into_iter().flatten().filter(|series| {
            let uids = series.label(UID).zip(pod.uid.as_deref());
            uids.is_none_or(|(theirs, ours)| theirs == ours)
        })
    }

    fn of_container<'a>(&'a self, pod: &PodKey, name: &str) -> impl Iterator<Item = &'a Series> {
        self.of(pod).filter(move |series| series.label(CONTAINER) == Some(name))
    }

    fn peak(&self, pod: &PodKey, container: &str) -> Option<Bytes> {
        self.of_container(pod, container).filter_map(Series::peak).max()
    }

    fn container_names(&self, pod: &PodKey) -> Vec<&str> {
        let mut names: Vec<_> = self.of(pod).filter_map(|one| one.label(CONTAINER)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

#[derive(Default)]
pub struct PodFacts {
    layers: ByPod,
    logs: ByPod,
    volumes: ByPod,
    owners: ByPod,
    parents: Parents,
    labels: ByPod,
    main_containers: ByPod,
    init_containers: ByPod,
    requests: ByPod,
    evictions: ByPod,
}

impl PodFacts {
    /// Fetches the facts of all of `time`, since those of one instant would lack the pods that are gone.
    pub async fn fetch(
        prometheus: &Prometheus,
        exporter: Exporter<'_>,
        namespace: Option<&str>,
        time: Windows,
        needs_labels: bool,
    ) -> Result<Self, PrometheusError> {
        let fetch = async |name: &str, with| {
            prometheus.highest(Metric { name, namespace, with }, time).await
        };
        let by_pod = async |name: &str, with| fetch(name, with).await.map(ByPod::new);
        let storage = Some(("resource", "ephemeral_storage"));
        let mut facts = Self {
            owners: by_pod("kube_pod_owner", None).await?,
            main_containers: by_pod("kube_pod_container_info", None).await?,
            init_containers: by_pod("kube_pod_init_container_info", None).await?,
            requests: by_pod("kube_pod_container_resource_requests", storage).await?,
            evictions: by_pod("kube_pod_status_reason", Some(("reason", "Evicted"))).await?,
            ..Self::default()
        };
        if let Some([layers, logs]) = exporter.layers_and_logs {
            facts.layers = by_pod(layers, None).await?;
            facts.logs = by_pod(logs, None).await?;
        }
        if let Some(volumes) = exporter.volumes {
            facts.volumes = by_pod(volumes, None).await?;
        }
        if needs_labels {
            facts.labels = by_pod("kube_pod_labels", None).await?;
        }
        for (metric, kind, label) in [
            ("kube_replicaset_owner", "ReplicaSet", "replicaset"),
            ("kube_job_owner", "Job", "job_name"),
        ] {
            for series in fetch(metric, None).await? {
                let Some(namespace) = series.label(NAMESPACE) else { continue };
                let Some(name) = series.label(&[label]) else { continue };
                let child = Owner { kind: kind.to_owned(), name: name.to_owned() };
                let parent = facts.parents.entry((namespace.to_owned(), child)).or_default();
                *parent = parent.take().or(controller_in(&series));
            }
        }
        Ok(facts)
    }

    /// Returns the workload at the top of the pod's chain of owners, or `None` if
    /// kube-state-metrics never saw the pod.
    pub fn top_owner(&self, pod: &PodKey) -> Option<Group> {
        self.owners.of(pod).next()?;
        let owner = self.owners.of(pod).find_map(controller_in);
        Some(by_owner(&pod.namespace, &pod.name, owner.as_ref(), &self.parents))
    }

    /// Returns the value of the first of `names` that the pod has in kube_pod_labels.
    pub fn label(&self, pod: &PodKey, names: &[&str]) -> Option<&str> {
        self.labels.of(pod).find_map(|series| series.label(names))
    }

    pub fn was_evicted(&self, pod: &PodKey) -> bool {
        self.evictions.of(pod).any(|series| series.peak().is_some())
    }

    pub fn tells_evictions(&self) -> bool {
        !self.evictions.0.is_empty()
    }

    pub fn knows_roles(&self, pod: &PodKey) -> bool {
        self.main_containers.of(pod).next().is_some()
    }

    /// Adds up the requests of the pod's main containers.
    pub fn request(&self, pod: &PodKey) -> Option<Bytes> {
        let names = self.requests.container_names(pod);
        let requests = names.iter().filter_map(|name| self.requests.peak(pod, name));
        let total = Bytes::saturating_total(requests);
        (total > Bytes::ZERO).then_some(total)
    }

    /// Returns the peaks of the pod's containers, or none if only its `total` is known.
    pub fn containers(&self, pod: &PodKey, total: Bytes) -> IndexMap<String, ContainerPeak> {
        let mut containers = IndexMap::new();
        for name in self.layers.container_names(pod) {
            let Some(layer) = self.layers.peak(pod, name) else { continue };
            let logs = self.logs.peak(pod, name).unwrap_or_default();
            let peak = Bytes::saturating_total([layer, logs]);
            containers.insert(name.to_owned(), self.container(pod, name, peak));
        }
        if containers.is_empty()
            && let [only] = self.main_containers.container_names(pod)[..]
        {
            containers.insert(only.to_owned(), self.container(pod, only, total));
        }
        // The order of the pod's spec is not in Prometheus, so the largest container counts as first.
        containers.sort_by_cached_key(|_, one| Reverse(one.peak));
        for (peak, mounters) in self.volumes_of(pod).into_values() {
            let mut lasting = containers.iter_mut().filter(|(_, one)| one.role.is_long_running());
            if let Some((_, first)) = lasting.find(|(name, _)| mounters.contains(&name.as_str())) {
                first.peak = Bytes::saturating_total([first.peak, peak]);
            }
        }
        containers.sort_by_cached_key(|_, one| (one.role.is_main(), Reverse(one.peak)));
        for (position, container) in containers.values_mut().enumerate() {
            container.position = position;
            // A container's layer, logs and volumes may have peaked at different times, so the sum
            // of their peaks is capped at the pod's own.
            container.peak = container.peak.min(total);
        }
        containers
    }

    /// Returns the peak of each of the pod's volumes, with the containers that mount it.
    fn volumes_of(&self, pod: &PodKey) -> BTreeMap<&str, (Bytes, Vec<&str>)> {
        let mut volumes = BTreeMap::<_, (Bytes, Vec<_>)>::new();
        for series in self.volumes.of(pod) {
            let Some(name) = series.label(&["volume_name"]) else { continue };
            let (peak, mounters) = volumes.entry(name).or_default();
            *peak = series.peak().unwrap_or_default().max(*peak);
            mounters.extend(series.label(CONTAINER));
        }
        volumes
    }

    fn container(&self, pod: &PodKey, name: &str, peak: Bytes) -> ContainerPeak {
        let main = self.main_containers.of_container(pod, name).next();
        let init = self.init_containers.of_container(pod, name).next();
        let role = if main.is_some() || !self.knows_roles(pod) {
            Role::Main
        } else if init.and_then(|info| info.label(&["restart_policy"])) == Some("Always") {
            Role::Sidecar
        } else {
            Role::Init
        };
        let image = main.or(init).and_then(|info| info.label(&["image_spec", "image"]));
        ContainerPeak { role, image: image.unwrap_or_default().into(), peak, ..Default::default() }
    }
}

fn controller_in(series: &Series) -> Option<Owner> {
    let kind = series.label(&["owner_kind"]).filter(|kind| *kind != "<none>")?;
    let name = series.label(&["owner_name"])?;
    let is_controller = series.label(&["owner_is_controller"]) != Some("false");
    is_controller.then(|| Owner { kind: kind.to_owned(), name: name.to_owned() })
}
