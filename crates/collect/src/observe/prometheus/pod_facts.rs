//! What Prometheus knows of pods beside their totals: their containers' sizes from the exporter,
//! and their owners, labels, requests and evictions from kube-state-metrics.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use model::identity::{ContainerRef, may_be_the_same};
use model::record::Role;
use units::Bytes;

use super::client::Prometheus;
use super::error::PrometheusError;
use super::exporters::{Exporter, LabelNames, PLAIN};
use super::query::{Metric, Question, Windows};
use super::series::{PodKey, Series};
use crate::observe::grouping::{Parents, top_owner};
use crate::observe::pod_peaks::{ContainerPeak, PodSettings};

/// A crash loop that ended before this many seconds ago has left later pods to be read.
const CRASH_LOOPS_SINCE: i64 = 3600;

/// The series of one metric, under their pod's namespace and name.
#[derive(Default)]
struct ByPod(HashMap<(String, String), Vec<PodSeries>>);

struct PodSeries {
    uid: Option<String>,
    container: Option<String>,
    series: Series,
}

impl ByPod {
    fn new(all: Vec<Series>, names: LabelNames) -> Self {
        let mut by_pod = Self::default();
        for series in all {
            if let Some(PodKey { namespace, name, uid }) = series.pod(names) {
                let container = series.label(names.container).map(String::from);
                by_pod.0.entry((namespace, name)).or_default().push(PodSeries {
                    uid,
                    container,
                    series,
                });
            }
        }
        by_pod
    }

    fn with_containers<'a>(
        &'a self,
        pod: &PodKey,
    ) -> impl Iterator<Item = (Option<&'a str>, &'a Series)> {
        let namesakes =
            self.0.get(&(pod.namespace.clone(), pod.name.clone())).into_iter().flatten();
        let own = namesakes.filter(|one| may_be_the_same(&one.uid, &pod.uid));
        own.map(|one| (one.container.as_deref(), &one.series))
    }

    fn of<'a>(&'a self, pod: &PodKey) -> impl Iterator<Item = &'a Series> {
        self.with_containers(pod).map(|(_, series)| series)
    }

    fn of_container<'a>(&'a self, pod: &PodKey, name: &str) -> impl Iterator<Item = &'a Series> {
        self.with_containers(pod)
            .filter(move |(container, _)| *container == Some(name))
            .map(|(_, series)| series)
    }

    fn peak(&self, pod: &PodKey, container: &str) -> Option<Bytes> {
        self.of_container(pod, container).filter_map(Series::peak).max()
    }

    fn is_ever_set(&self, pod: &PodKey) -> bool {
        self.of(pod).any(|series| series.peak().is_some())
    }

    fn container_names(&self, pod: &PodKey) -> Vec<&str> {
        let mut names: Vec<_> = self.with_containers(pod).filter_map(|(name, _)| name).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

#[derive(Default)]
pub struct PodFacts {
    /// The metrics that add up to a container's use.
    parts_of_containers: Vec<ByPod>,
    volumes: ByPod,
    owners: ByPod,
    parents: Parents,
    labels: ByPod,
    annotations: ByPod,
    main_containers: ByPod,
    init_containers: ByPod,
    requests: ByPod,
    evictions: ByPod,
    crash_loops: ByPod,
    /// In how many slots each pod was running.
    running: ByPod,
}

impl PodFacts {
    /// Fetches the facts of all of `time`, since those of one instant would lack the pods that are gone.
    pub async fn fetch(
        prometheus: &Prometheus,
        exporter: Exporter<'_>,
        namespace: Option<&str>,
        time: Windows,
        needs_annotations: bool,
    ) -> Result<Self, PrometheusError> {
        let metric = |name, with| Metric { name, labels: PLAIN, namespace, with };
        let by_pod = async |metric: Metric<'_>, time| {
            prometheus.highest(metric, time).await.map(|all| ByPod::new(all, metric.labels))
        };
        let of_exporter = |name| Metric { labels: exporter.labels, ..metric(name, None) };
        let storage = Some(("resource", "ephemeral_storage"));
        let crash_loop = metric(
            "kube_pod_container_status_waiting_reason",
            Some(("reason", "CrashLoopBackOff")),
        );
        let mut facts = Self {
            owners: by_pod(metric("kube_pod_owner", None), time).await?,
            main_containers: by_pod(metric("kube_pod_container_info", None), time).await?,
            init_containers: by_pod(metric("kube_pod_init_container_info", None), time).await?,
            requests: by_pod(metric("kube_pod_container_resource_requests", storage), time).await?,
            evictions: by_pod(metric("kube_pod_status_reason", Some(("reason", "Evicted"))), time)
                .await?,
            crash_loops: by_pod(crash_loop, Windows::covering(time.end, CRASH_LOOPS_SINCE, 1))
                .await?,
            ..Self::default()
        };
        for part in exporter.containers {
            facts.parts_of_containers.push(by_pod(of_exporter(part), time).await?);
        }
        if let Some(volumes) = exporter.volumes {
            facts.volumes = by_pod(of_exporter(volumes), time).await?;
        }
        facts.labels = by_pod(metric("kube_pod_labels", None), time).await?;
        if needs_annotations {
            facts.annotations = by_pod(metric("kube_pod_annotations", None), time).await?;
        }
        for (name, kind, label) in [
            ("kube_replicaset_owner", "ReplicaSet", "replicaset"),
            ("kube_job_owner", "Job", "job_name"),
        ] {
            for series in prometheus.highest(metric(name, None), time).await? {
                let Some((namespace, name)) =
                    series.label(PLAIN.namespace).zip(series.label(&[label]))
                else {
                    continue;
                };
                let parent =
                    facts.parents.entry(ContainerRef::new(namespace, kind, name)).or_default();
                *parent = parent.take().or(controller_in(&series));
            }
        }
        Ok(facts)
    }

    /// Reads for how long each pod ran within `time`, and returns those pods.
    pub async fn fetch_running_times(
        &mut self,
        prometheus: &Prometheus,
        namespace: Option<&str>,
        time: Windows,
    ) -> Result<Vec<PodKey>, PrometheusError> {
        let metric = Metric {
            name: "kube_pod_status_phase",
            labels: PLAIN,
            namespace,
            with: Some(("phase", "Running")),
        };
        let all = prometheus.answers(Question::Slots, metric, time).await?;
        let pods = all.iter().filter_map(|series| series.pod(PLAIN)).collect();
        self.running = ByPod::new(all, PLAIN);
        Ok(pods)
    }

    /// Returns the number of slots in which the pod was running.
    pub fn slots_running(&self, pod: &PodKey) -> u64 {
        // Two copies of kube-state-metrics each count the same slots.
        let mut by_series = HashMap::<_, u64>::new();
        for series in self.running.of(pod) {
            *by_series.entry(&series.labels).or_default() += series.peak().unwrap_or_default().0;
        }
        by_series.into_values().max().unwrap_or(0)
    }

    /// Returns the pod's top owner, or `None` if kube-state-metrics never saw the pod.
    pub fn top_owner(&self, pod: &PodKey) -> Option<ContainerRef> {
        self.owners.of(pod).next()?;
        let owner = self.owners.of(pod).find_map(controller_in);
        Some(top_owner(&pod.namespace, &pod.name, owner.as_ref(), &self.parents))
    }

    /// Returns the value of the first of `names` that the pod has as a label or an annotation.
    pub fn label(&self, pod: &PodKey, names: &[&str]) -> Option<&str> {
        self.labels.of(pod).chain(self.annotations.of(pod)).find_map(|series| series.label(names))
    }

    /// Returns the pod's labels, as kube-state-metrics spells them.
    pub fn labels_of(&self, pod: &PodKey) -> impl Iterator<Item = (String, String)> {
        let all = self.labels.of(pod).flat_map(|series| &series.labels);
        all.filter_map(|(name, value)| {
            Some((name.strip_prefix("label_")?.to_owned(), value.clone()))
        })
    }

    pub fn was_evicted(&self, pod: &PodKey) -> bool {
        self.evictions.is_ever_set(pod)
    }

    pub fn is_in_a_crash_loop(&self, pod: &PodKey) -> bool {
        self.crash_loops.is_ever_set(pod)
    }

    /// A newer kube-state-metrics has a series of evictions only for the pods that were evicted.
    pub fn tells_evictions(&self) -> bool {
        !self.evictions.0.is_empty() || !self.owners.0.is_empty()
    }

    pub fn knows_roles(&self, pod: &PodKey) -> bool {
        self.main_containers.of(pod).next().is_some()
    }

    pub fn settings(&self, pod: &PodKey) -> PodSettings {
        let names = self.requests.container_names(pod).into_iter();
        let requests: BTreeMap<_, _> = names
            .filter_map(|name| Some((name.to_owned(), self.requests.peak(pod, name)?)))
            .collect();
        let request =
            (!requests.is_empty()).then(|| Bytes::saturating_total(requests.values().copied()));
        PodSettings { request, requests, ..PodSettings::default() }
    }

    /// Returns the peaks of the pod's containers, or none if only its `total` is known.
    pub fn containers(&self, pod: &PodKey, total: Bytes) -> IndexMap<String, ContainerPeak> {
        let mut containers = IndexMap::new();
        // On XFS an untouched layer has 0 bytes, so a container with such a series has been read.
        for name in self.parts_of_containers.iter().flat_map(|part| part.container_names(pod)) {
            let parts = self.parts_of_containers.iter().filter_map(|part| part.peak(pod, name));
            containers
                .insert(name.to_owned(), self.container(pod, name, Bytes::saturating_total(parts)));
        }
        if containers.is_empty()
            && let [only] = self.main_containers.container_names(pod)[..]
        {
            containers.insert(only.to_owned(), self.container(pod, only, total));
        }
        // The order of the pod's spec is not in Prometheus, so the largest container counts as first.
        containers.sort_by_cached_key(|_, one| Reverse(one.peak));
        // An exporter may list an emptyDir that is in memory, which the pod's total leaves out. So
        // the volumes share only what the layers and logs do not explain.
        let lasting = containers.values().filter(|one| one.role.is_long_running());
        let mut unexplained = total.above(Bytes::saturating_total(lasting.map(|one| one.peak)));
        let mut volumes = Vec::from_iter(self.volumes_of(pod).into_values());
        volumes.retain(|(peak, _)| *peak <= total);
        volumes.sort_by_key(|(peak, _)| (*peak > unexplained, Reverse(*peak)));
        for (peak, mounters) in volumes {
            let mut lasting = containers.iter_mut().filter(|(_, one)| one.role.is_long_running());
            if let Some((_, first)) = lasting.find(|(name, _)| mounters.contains(&name.as_str())) {
                first.peak = Bytes::saturating_total([first.peak, peak.min(unexplained)]);
                unexplained = unexplained.above(peak);
            }
        }
        containers.sort_by_cached_key(|_, one| (one.role.is_main(), Reverse(one.peak)));
        for (position, container) in containers.values_mut().enumerate() {
            container.position = position;
            // A container's layer and logs may have peaked at different times, so the sum
            // of their peaks is capped at the pod's own.
            container.peak = container.peak.min(total);
        }
        containers
    }

    /// Returns the peak of each of the pod's volumes, with the containers that mount it.
    fn volumes_of(&self, pod: &PodKey) -> BTreeMap<&str, (Bytes, Vec<&str>)> {
        let mut volumes = BTreeMap::<_, (Bytes, Vec<_>)>::new();
        for (container, series) in self.volumes.with_containers(pod) {
            let Some(name) = series.label(&["volume_name"]) else { continue };
            let (peak, mounters) = volumes.entry(name).or_default();
            *peak = series.peak().unwrap_or_default().max(*peak);
            mounters.extend(container);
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

fn controller_in(series: &Series) -> Option<ContainerRef> {
    let kind = series.label(&["owner_kind"]).filter(|kind| *kind != "<none>")?;
    let name = series.label(&["owner_name"])?;
    let is_controller = series.label(&["owner_is_controller"]) != Some("false");
    let namespace = series.label(PLAIN.namespace)?;
    is_controller.then(|| ContainerRef::new(namespace, kind, name))
}
