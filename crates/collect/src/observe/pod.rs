//! The little that we need of a pod's object, so that a whole cluster's pods fit in memory.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as api;
use model::identity::ContainerRef;
use model::record::{Limited, Role, StorageLimit};
use model::sizing::most_at_once;
use units::{Bytes, Quantity};

use super::grouping::controller_of;
use crate::cluster::amount_in;

pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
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
    /// The pod's containers, in the order in which they start.
    pub containers: Vec<RunningContainer>,
    /// The volumes that the kubelet charges the pod for.
    pub charged_volumes: Vec<ChargedVolume>,
    /// What the pod's runtime class adds to its request.
    overhead: Bytes,
    /// Whether the pod's spec has `resources` of its own, beside its containers'.
    pub has_pod_level_resources: bool,
}

#[derive(Clone, Debug, Default)]
pub struct RunningContainer {
    pub name: String,
    pub role: Role,
    pub image: String,
    pub request: Option<Bytes>,
    pub limit: Option<Bytes>,
    pub is_running: bool,
    pub running_since: Option<Timestamp>,
    pub is_in_a_crash_loop: bool,
}

#[derive(Clone, Debug)]
pub struct ChargedVolume {
    pub name: String,
    /// Whether it is an emptyDir, and not a ConfigMap or another kind that stays small.
    pub is_empty_dir: bool,
    pub size_limit: Option<Bytes>,
    /// The name of each container that mounts the volume, with the path at which it does.
    pub mounts: Vec<(String, String)>,
}

impl RunningPod {
    /// Returns the pod's request as Kubernetes adds it up, or `None` if no container has one.
    pub fn request(&self) -> Option<Bytes> {
        self.total(|container| container.request)
    }

    /// Returns the size above which the whole pod is evicted, which Kubernetes adds up from its
    /// containers' limits.
    pub fn limit(&self) -> Option<Bytes> {
        self.total(|container| container.limit)
    }

    /// Returns every limit that can evict the pod.
    pub fn limits(&self) -> Vec<StorageLimit> {
        let of_containers =
            self.containers.iter().map(|one| (Limited::Container(one.name.clone()), one.limit));
        let of_volumes = self
            .charged_volumes
            .iter()
            .map(|one| (Limited::EmptyDir(one.name.clone()), one.size_limit));
        let all = of_containers.chain(of_volumes).chain([(Limited::Pod, self.limit())]);
        all.filter_map(|(on, bytes)| Some(StorageLimit { on, bytes: bytes? })).collect()
    }

    /// Says whether the kubelet spares the pod whatever it uses.
    pub fn is_exempt(&self) -> bool {
        self.is_static || self.priority >= CRITICAL_PRIORITY
    }

    /// Adds up one size of the containers, with the pod's overhead. Returns `None` if none has it.
    fn total(&self, size_of: impl Fn(&RunningContainer) -> Option<Bytes>) -> Option<Bytes> {
        self.containers.iter().find_map(&size_of)?;
        let sizes =
            self.containers.iter().map(|one| (one.role, size_of(one).unwrap_or_default().0));
        Some(Bytes::saturating_total([Bytes(most_at_once(sizes)), self.overhead]))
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
        let volumes = spec.volumes.iter().flatten();
        Self {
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
            containers: containers_of(&spec)
                .map(|(one, role)| RunningContainer::of(one, role, &status))
                .collect(),
            charged_volumes: volumes
                .filter_map(|volume| ChargedVolume::of(volume, &spec))
                .collect(),
            overhead: amount_in(spec.overhead.as_ref(), EPHEMERAL_STORAGE).unwrap_or_default(),
            has_pod_level_resources: spec.resources.as_ref().is_some_and(|resources| {
                resources.requests.iter().chain(&resources.limits).any(|list| !list.is_empty())
            }),
            node: spec.node_name.filter(|name| !name.is_empty()),
        }
    }
}

pub fn timestamp_of(time: &k8s_openapi::apimachinery::pkg::apis::meta::v1::Time) -> Timestamp {
    Timestamp::from_second(time.0.as_second()).unwrap_or_default()
}

fn containers_of(spec: &api::PodSpec) -> impl Iterator<Item = (&api::Container, Role)> {
    let early = spec.init_containers.iter().flatten().map(|container| {
        let is_sidecar = container.restart_policy.as_deref() == Some("Always");
        (container, if is_sidecar { Role::Sidecar } else { Role::Init })
    });
    early.chain(spec.containers.iter().map(|container| (container, Role::Main)))
}

impl RunningContainer {
    fn of(container: &api::Container, role: Role, pod_status: &api::PodStatus) -> Self {
        let resources = container.resources.as_ref();
        let lists = [&pod_status.init_container_statuses, &pod_status.container_statuses];
        let status = lists.into_iter().flatten().flatten().find(|one| one.name == container.name);
        let state = status.and_then(|status| status.state.as_ref());
        let running = state.and_then(|state| state.running.as_ref());
        let waits_for = state.and_then(|state| state.waiting.as_ref()?.reason.as_deref());
        Self {
            name: container.name.clone(),
            role,
            image: container.image.clone().unwrap_or_default(),
            request: resources.and_then(|own| amount_in(own.requests.as_ref(), EPHEMERAL_STORAGE)),
            limit: resources.and_then(|own| amount_in(own.limits.as_ref(), EPHEMERAL_STORAGE)),
            is_running: running.is_some(),
            running_since: running
                .and_then(|running| running.started_at.as_ref())
                .map(timestamp_of),
            is_in_a_crash_loop: waits_for == Some("CrashLoopBackOff"),
        }
    }
}

impl ChargedVolume {
    /// Describes a volume that counts as the pod's ephemeral storage, or returns `None` for any
    /// other. The kubelet reports both kinds, and only the pod's spec tells them apart.
    fn of(volume: &api::Volume, spec: &api::PodSpec) -> Option<Self> {
        let on_disk =
            volume.empty_dir.as_ref().filter(|dir| dir.medium.as_deref().is_none_or(str::is_empty));
        if on_disk.is_none() && volume.config_map.is_none() && volume.git_repo.is_none() {
            return None;
        }
        let mut mounts = Vec::new();
        for (container, _) in containers_of(spec) {
            let own =
                container.volume_mounts.iter().flatten().filter(|mount| mount.name == volume.name);
            mounts.extend(own.map(|mount| (container.name.clone(), mount.mount_path.clone())));
        }
        let size_limit =
            on_disk.and_then(|dir| dir.size_limit.as_ref()?.0.parse::<Quantity>().ok());
        Some(Self {
            name: volume.name.clone(),
            is_empty_dir: on_disk.is_some(),
            // The kubelet takes a limit of 0 for none.
            size_limit: size_limit.map(|limit| limit.0).filter(|limit| *limit > Bytes::ZERO),
            mounts,
        })
    }
}
