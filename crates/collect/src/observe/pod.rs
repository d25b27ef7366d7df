//! The little that we need of a pod's object, so that a whole cluster's pods fit in memory.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as api;
use model::identity::ContainerRef;
use model::pod::{Amount, Container, EPHEMERAL_STORAGE, EmptyDir, Mount, Pod, Role};
use model::record::{Limited, StorageLimit};
use units::{Bytes, Quantity};

use super::NodeUse;
use super::grouping::controller_of;
use crate::cluster::amount_in;

/// The API server's copy of a static pod has the kubelet's own id for it under this annotation.
const MIRROR: &str = "kubernetes.io/config.mirror";
/// The API server says under this annotation which of a pod's sizes a LimitRange gave.
const LIMIT_RANGER: &str = "kubernetes.io/limit-ranger";
/// The kubelet never evicts a pod that has at least this priority.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

#[derive(Clone, Debug, Default)]
pub struct RunningPod {
    pub namespace: String,
    pub name: String,
    /// The id under which the kubelet reports the pod. Unlike a name, it is never used again.
    pub uid: String,
    /// The pod's node, once it has been scheduled.
    pub node: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// The object that controls the pod directly, such as a ReplicaSet.
    pub owner: Option<ContainerRef>,
    pub priority: i32,
    pub is_static: bool,
    /// Whether all the pod's containers have ended for good.
    pub has_ended: bool,
    pub has_failed: bool,
    /// Whether the pod is meant to end, as a Job's is.
    pub runs_to_end: bool,
    /// When the kubelet took the pod on.
    pub started: Option<Timestamp>,
    /// Whether any of the pod's containers has run.
    pub has_run: bool,
    pub has_a_limit_from_a_limit_range: bool,
    /// Whether the pod's status says that it was evicted, for any cause.
    pub was_evicted: bool,
    pub spec: Pod,
    /// The names of the volumes that the kubelet charges the pod for: its emptyDirs on disk, and
    /// kinds that stay small, such as ConfigMaps.
    pub charged_volumes: Vec<String>,
    /// When each running container started, by its name.
    pub running: BTreeMap<String, Option<Timestamp>>,
    /// The name of a container that is in a crash loop.
    pub crashing: Option<String>,
    /// Whether the scheduler finds no node with enough ephemeral storage, or none without pressure.
    pub waits_for_storage: bool,
    pub on_node: NodeUse,
}

impl RunningPod {
    /// Returns every limit that can evict the pod.
    pub fn limits(&self) -> Vec<StorageLimit> {
        let limit =
            |on, amount: &Option<Amount>| Some(StorageLimit { on, bytes: amount.as_ref()?.bytes });
        let of_containers = self
            .spec
            .containers
            .iter()
            .map(|one| limit(Limited::Container(one.name.clone()), &one.limit));
        let of_empty_dirs = self
            .spec
            .empty_dirs
            .iter()
            .map(|one| limit(Limited::EmptyDir(one.name.clone()), &one.size_limit));
        let of_pod = self.spec.total_limit().map(|bytes| StorageLimit { on: Limited::Pod, bytes });
        of_containers.chain(of_empty_dirs).flatten().chain(of_pod).collect()
    }

    /// Says whether the kubelet spares the pod whatever it uses.
    pub fn is_exempt(&self) -> bool {
        self.is_static || self.priority >= CRITICAL_PRIORITY
    }
}

impl From<api::Pod> for RunningPod {
    fn from(pod: api::Pod) -> Self {
        let metadata = pod.metadata;
        let spec = pod.spec.unwrap_or_default();
        let status = pod.status.unwrap_or_default();
        let owner = controller_of(&metadata);
        let mut annotations = metadata.annotations.unwrap_or_default();
        let static_uid = annotations.remove(MIRROR);
        let defaults = annotations.remove(LIMIT_RANGER).unwrap_or_default();
        let is_storage_limit =
            |clause: &str| clause.contains(EPHEMERAL_STORAGE) && clause.contains(" limit for ");
        let mut init_states =
            status.init_container_statuses.iter().flatten().flat_map(|one| &one.state);
        let volumes = spec.volumes.iter().flatten().filter(|volume| is_charged(volume));
        let charged_volumes: Vec<_> = volumes.map(|volume| volume.name.clone()).collect();
        let statuses = status.init_container_statuses.iter().chain(&status.container_statuses);
        let mut states =
            statuses.flatten().filter_map(|one| Some((&one.name, one.state.as_ref()?)));
        let running = states.clone().filter_map(|(name, state)| {
            Some((name.clone(), state.running.as_ref()?.started_at.as_ref().map(timestamp_of)))
        });
        let running = running.collect();
        let crashing = states.find(|(_, state)| {
            state
                .waiting
                .as_ref()
                .is_some_and(|why| why.reason.as_deref() == Some("CrashLoopBackOff"))
        });
        let mut conditions = status.conditions.iter().flatten();
        let scheduling =
            conditions.find(|one| one.type_ == "PodScheduled" && one.status == "False");
        let why_unscheduled = scheduling.and_then(|one| one.message.as_deref()).unwrap_or_default();
        Self {
            waits_for_storage: ["Insufficient ephemeral-storage", "disk-pressure"]
                .iter()
                .any(|cause| why_unscheduled.contains(cause)),
            on_node: NodeUse::of(metadata.name.as_deref().unwrap_or_default(), &spec, &status),
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            is_static: static_uid.is_some(),
            uid: static_uid.or(metadata.uid).unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            runs_to_end: owner.as_ref().is_some_and(|owner| owner.is_kind("Job"))
                || spec.restart_policy.as_deref().is_some_and(|policy| policy != "Always"),
            owner,
            has_failed: status.phase.as_deref() == Some("Failed"),
            started: status
                .start_time
                .as_ref()
                .or(metadata.creation_timestamp.as_ref())
                .map(timestamp_of),
            has_run: status.phase.as_deref() != Some("Pending")
                || init_states.any(|state| state.waiting.is_none()),
            has_a_limit_from_a_limit_range: defaults.split(';').any(is_storage_limit),
            priority: spec.priority.unwrap_or(0),
            has_ended: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
            was_evicted: status.reason.as_deref() == Some("Evicted"),
            spec: pod_of(&spec, &charged_volumes),
            charged_volumes,
            running,
            crashing: crashing.map(|(name, _)| name.clone()),
            node: spec.node_name.filter(|name| !name.is_empty()),
        }
    }
}

pub fn timestamp_of(time: &k8s_openapi::apimachinery::pkg::apis::meta::v1::Time) -> Timestamp {
    Timestamp::from_second(time.0.as_second()).unwrap_or_default()
}

fn pod_of(spec: &api::PodSpec, charged_volumes: &[String]) -> Pod {
    let container_of = |container: &api::Container, is_among_init_containers| {
        let resources = container.resources.as_ref();
        let amount =
            |list: &Option<_>| amount_in(list.as_ref(), EPHEMERAL_STORAGE).map(Amount::from);
        let mounts = container.volume_mounts.iter().flatten();
        let mounts =
            mounts.filter(|mount| charged_volumes.contains(&mount.name)).map(|mount| Mount {
                volume: mount.name.clone(),
                path: mount.mount_path.clone(),
                is_read_only: mount.read_only == Some(true),
            });
        Container {
            name: container.name.clone(),
            role: Role::of(is_among_init_containers, container.restart_policy.as_deref()),
            image: container.image.clone(),
            request: resources.and_then(|own| amount(&own.requests)),
            limit: resources.and_then(|own| amount(&own.limits)),
            mounts: mounts.collect(),
            ..Container::default()
        }
    };
    let early = spec.init_containers.iter().flatten().map(|one| container_of(one, true));
    Pod {
        containers: early
            .chain(spec.containers.iter().map(|one| container_of(one, false)))
            .collect(),
        empty_dirs: spec.volumes.iter().flatten().filter_map(empty_dir_on_disk).collect(),
        overhead: amount_in(spec.overhead.as_ref(), EPHEMERAL_STORAGE).unwrap_or_default(),
        has_own_resources: spec.resources.as_ref().is_some_and(|resources| {
            resources.requests.iter().chain(&resources.limits).any(|list| !list.is_empty())
        }),
        ..Pod::default()
    }
}

/// The kubelet reports every volume, and only the pod's spec tells which of them it charges.
fn is_charged(volume: &api::Volume) -> bool {
    empty_dir_on_disk(volume).is_some() || volume.config_map.is_some() || volume.git_repo.is_some()
}

fn empty_dir_on_disk(volume: &api::Volume) -> Option<EmptyDir> {
    let dir =
        volume.empty_dir.as_ref().filter(|dir| dir.medium.as_deref().is_none_or(str::is_empty))?;
    let size_limit = dir.size_limit.as_ref().and_then(|limit| limit.0.parse::<Quantity>().ok());
    Some(EmptyDir {
        name: volume.name.clone(),
        // The kubelet takes a limit of 0 for none.
        size_limit: size_limit.filter(|limit| limit.0 > Bytes::ZERO).map(|limit| limit.0.into()),
        ..EmptyDir::default()
    })
}
