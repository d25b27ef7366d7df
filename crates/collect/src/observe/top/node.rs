//! One node's disks and pods, as `top` shows them.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::NodeStatus;
use model::pod::EPHEMERAL_STORAGE;
use serde::Serialize;
use units::{Bytes, Span};

use super::cause::{
    Cause, LargePart, LocalClaims, Suspect, UnusedImage, suspects_among, unused_among,
};
use super::disks::{Disk, DiskRole, disks_of};
use super::limits::{NearLimit, near_limits};
use super::ranking::{Pressure, Shortage, ranks, request_in_ranking, use_of};
use super::thresholds::Thresholds;
use crate::cluster::{Summary, amount_in, has_disk_pressure};
use crate::observe::kubelets::{age_of, is_stale};
use crate::observe::{PodReading, RunningPod};

#[derive(Debug, Serialize)]
pub struct NodeTop {
    pub name: String,
    /// Why the kubelet could not be read, if it could not.
    pub error: Option<String>,
    pub disks: Vec<Disk>,
    /// Whether the node reports DiskPressure. It is unknown if we may not list nodes.
    pub has_pressure: Option<bool>,
    /// What the node's pods request together. It is unknown if we may not list them all.
    pub reserved_bytes: Option<Bytes>,
    pub allocatable_bytes: Option<Bytes>,
    pub cause: Option<Cause>,
    /// There are none where the pods are charged for most of what is used.
    pub suspects: Vec<Suspect>,
    pub unused_images: Vec<UnusedImage>,
    /// Whether the kubelet is known to have no ended container and no unused image to free.
    #[serde(skip)]
    pub has_nothing_to_free: bool,
    /// The age of the kubelet's newest figures for a layer.
    pub age_ms: Option<Span>,
    /// Whether the kubelet's thresholds could be read.
    #[serde(skip)]
    pub are_thresholds_known: bool,
    /// The resource, bytes or inodes, that the node is nearest to running out of. Each pod's `rank`
    /// is its place in the order of eviction for that resource.
    pub ranked_by: Shortage,
    /// The disk on which the node is nearest to evicting, and which the pods are ranked for.
    pub ranked_on: DiskRole,
    /// The thousandths of the fullest disk's bytes or inodes that may still be taken before
    /// eviction.
    #[serde(skip)]
    pub room: Option<i128>,
    /// How many of the node's pods the kubelet has not measured in full yet, in any namespace. It
    /// would evict a pod for which it has no statistics before all others.
    pub unread_pods: usize,
    /// The pods that the command selected, in the order in which they would be evicted.
    pub pods: Vec<PodTop>,
}

#[derive(Debug, Serialize)]
pub struct PodTop {
    pub namespace: String,
    pub name: String,
    pub used_bytes: Option<Bytes>,
    pub inodes: Option<u64>,
    pub request_bytes: Option<Bytes>,
    pub limit_bytes: Option<Bytes>,
    pub priority: i32,
    pub rank: Option<usize>,
    pub rank_by_inodes: Option<usize>,
    pub exempt: bool,
    /// Whether the pod uses more of the node's fullest disk than the request that the kubelet ranks
    /// it by.
    pub above_request: Option<bool>,
    /// Whether the kubelet overlooks the pod's request, because the pod has `resources` of its own.
    pub request_ignored: bool,
    pub near_limits: Vec<NearLimit>,
    pub parts: Vec<PartTop>,
}

/// One of the things that a pod is charged for.
#[derive(Debug, Serialize)]
pub struct PartTop {
    pub kind: &'static str,
    /// The name of the container or the volume.
    pub name: String,
    pub used_bytes: Bytes,
    pub limit_bytes: Option<Bytes>,
}

/// What the API server has of one node. The pods include those that have ended.
#[derive(Default)]
pub struct NodeObjects {
    pub status: Option<NodeStatus>,
    pub in_scope: Vec<RunningPod>,
    /// The node's other pods, or `None` if we may not list them.
    pub others: Option<Vec<RunningPod>>,
}

impl NodeTop {
    /// Describes a node, and ranks its pods for eviction. `kubelet` is the answer of its Summary
    /// API, or the reason that there is none.
    pub(super) fn of(
        name: String,
        objects: NodeObjects,
        local_claims: Option<&LocalClaims>,
        kubelet: Result<&Summary, String>,
        thresholds: Option<&Thresholds>,
    ) -> Self {
        let summary = kubelet.as_ref().ok().copied();
        let all_stats = summary.iter().flat_map(|summary| summary.pods());
        let mut stats: HashMap<_, _> =
            all_stats.map(|one| (one.pod_ref.uid.as_str(), one)).collect();
        let NodeObjects { status, in_scope, others } = objects;
        let count_in_scope = in_scope.iter().filter(|pod| !pod.has_ended).count();
        let are_others_listed = others.is_some();
        let (ended, live): (Vec<_>, Vec<_>) =
            in_scope.into_iter().chain(others.into_iter().flatten()).partition(|pod| pod.has_ended);
        let mut read = Vec::new();
        for pod in live {
            let reading = stats.remove(pod.uid.as_str()).map(|stats| PodReading::of(&pod, stats));
            let whole = reading.filter(|reading| reading.is_whole(&pod));
            read.push((pod, whole));
        }

        let disks = summary.map(|summary| disks_of(summary, thresholds)).unwrap_or_default();
        let pressure = Pressure::nearest(&disks);
        let ranked_on = pressure.map_or(DiskRole::All, |pressure| pressure.disk);
        let ranked_by = pressure.map_or(Shortage::Bytes, |pressure| pressure.shortage);
        // Pods are ranked only if we could list all of the node's, since one whose request we may
        // not see could have any place in the order of eviction.
        let can_rank = are_others_listed || stats.is_empty();
        let ranks_for = |shortage| {
            if can_rank { ranks(&read, ranked_on, shortage) } else { vec![None; read.len()] }
        };
        let all_ranks = ranks_for(ranked_by).into_iter().zip(ranks_for(Shortage::Inodes));
        let mut shown = Vec::new();
        for ((pod, reading), (rank, rank_by_inodes)) in read[..count_in_scope].iter().zip(all_ranks)
        {
            shown.push(PodTop {
                rank,
                rank_by_inodes,
                ..PodTop::unranked(pod, reading.as_ref(), ranked_on)
            });
        }
        shown.sort_by_key(|pod| {
            (pod.rank.is_none(), pod.rank, pod.exempt, std::cmp::Reverse(pod.used_bytes))
        });

        let images =
            status.as_ref().and_then(|status| status.images.as_deref()).unwrap_or_default();
        let tightest = disks.iter().find(|disk| disk.holds == ranked_on);
        let cause = tightest.map(|disk| Cause::of(disk, ranked_by, images, &read));
        let unused_images = if can_rank { unused_among(images, &read) } else { Vec::new() };
        let live = read.iter().map(|(pod, reading)| (pod, reading.is_none() && pod.has_run));
        let all = live.chain(ended.iter().map(|pod| (pod, false)));
        let has_ended_containers = all.clone().any(|(pod, _)| pod.on_node.has_ended_containers);
        let has_suspects = cause.as_ref().is_some_and(|cause| cause.part != LargePart::Pods);
        let requests = read.iter().filter_map(|(pod, _)| pod.spec.total_request());
        let now = jiff::Timestamp::now();
        Self {
            name,
            error: kubelet.err(),
            has_pressure: status.as_ref().map(has_disk_pressure),
            reserved_bytes: can_rank.then(|| Bytes::saturating_total(requests)),
            allocatable_bytes: status
                .as_ref()
                .and_then(|status| amount_in(status.allocatable.as_ref(), EPHEMERAL_STORAGE)),
            cause,
            suspects: suspects_among(all.filter(|_| has_suspects), local_claims),
            has_nothing_to_free: status.is_some()
                && can_rank
                && unused_images.is_empty()
                && !has_ended_containers,
            unused_images,
            disks,
            age_ms: summary.and_then(|summary| age_of(summary, now)),
            are_thresholds_known: thresholds.is_some(),
            ranked_by,
            ranked_on,
            room: pressure.map(|pressure| pressure.room),
            unread_pods: read
                .iter()
                .filter(|(pod, reading)| reading.is_none() && !pod.is_exempt())
                .count(),
            pods: shown,
        }
    }

    /// Returns the age of the kubelet's figures, if they are too old to be taken for current.
    pub fn stale_for(&self) -> Option<Span> {
        self.age_ms.filter(is_stale)
    }

    /// Returns the node's disk that is nearest to eviction, which its pods are ranked for.
    pub fn tightest_disk(&self) -> Option<&Disk> {
        self.disks.iter().find(|disk| disk.holds == self.ranked_on)
    }
}

impl PodTop {
    fn unranked(pod: &RunningPod, reading: Option<&PodReading>, disk: DiskRole) -> Self {
        let request = request_in_ranking(pod);
        let mut near = Vec::new();
        if let Some(reading) = reading
            && !pod.is_exempt()
        {
            near = near_limits(pod, reading, disk);
        }
        Self {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            used_bytes: reading.map(|reading| reading.total),
            inodes: reading.map(|reading| use_of(reading, DiskRole::All).inodes),
            request_bytes: pod.spec.total_request(),
            limit_bytes: pod.spec.total_limit(),
            priority: pod.priority,
            rank: None,
            rank_by_inodes: None,
            exempt: pod.is_exempt(),
            above_request: reading.map(|reading| use_of(reading, disk).bytes > request),
            request_ignored: pod.spec.total_request().unwrap_or_default() > request,
            near_limits: near,
            parts: reading.map(|reading| parts_of(pod, reading)).unwrap_or_default(),
        }
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

/// Lists a pod's layers, logs and volumes in the order of its spec, since the kubelet's own order
/// is random.
fn parts_of(pod: &RunningPod, reading: &PodReading) -> Vec<PartTop> {
    let mut parts = Vec::new();
    for container in &pod.spec.containers {
        let name = &container.name;
        let Some(own) = reading.containers.iter().find(|one| one.name == *name) else { continue };
        for (kind, used, limit_bytes) in [
            ("layer", own.layer, container.limit.as_ref().map(|limit| limit.bytes)),
            ("logs", own.logs, None),
        ] {
            parts.push(PartTop { kind, name: name.clone(), used_bytes: used.bytes, limit_bytes });
        }
    }
    for volume in &pod.charged_volumes {
        let Some(used) = reading.volume(volume) else { continue };
        let empty_dir = pod.spec.empty_dirs.iter().find(|dir| dir.name == *volume);
        parts.push(PartTop {
            kind: if empty_dir.is_some() { "emptyDir" } else { "volume" },
            name: volume.clone(),
            used_bytes: used.bytes,
            limit_bytes: empty_dir.and_then(|dir| Some(dir.size_limit.as_ref()?.bytes)),
        });
    }
    parts
}
