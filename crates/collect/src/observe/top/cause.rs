//! Works out which part of a disk is large, and who may have filled what the kubelet cannot see.

use std::cmp::Reverse;
use std::collections::HashSet;

use k8s_openapi::api::core::v1::ContainerImage;
use model::image_name::last_name_of;
use serde::Serialize;
use units::Bytes;

use super::disks::{Disk, DiskRole};
use super::ranking::{Shortage, use_of};
use crate::observe::reading::DiskUse;
use crate::observe::{PodReading, RunningPod};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LargePart {
    Pods,
    /// The kubelet counts the layers of ended containers among the images.
    Images,
    Other,
    /// The answer turns on whether the runtime keeps the images' compressed copies.
    Unknown,
}

/// What fills a node's tightest disk. Each amount is in the bytes or the inodes that run short.
#[derive(Debug, Serialize)]
pub struct Cause {
    pub part: LargePart,
    pub used: u64,
    pub pods: u64,
    pub images: u64,
    pub other: u64,
    /// The pod that the kubelet charges the most, in any namespace that we may see.
    pub largest_pod: Option<Culprit>,
}

#[derive(Debug, Serialize)]
pub struct Culprit {
    pub namespace: String,
    pub name: String,
    pub used: u64,
}

#[derive(Debug, Serialize)]
pub struct Suspect {
    pub namespace: String,
    pub name: String,
    pub kind: SuspectKind,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SuspectKind {
    HostPath,
    LocalClaim,
    Unread,
    EndedContainers,
}

#[derive(Debug, Serialize)]
pub struct UnusedImage {
    pub name: String,
    pub compressed_bytes: Bytes,
}

/// The namespace and the name of each claim whose volume is on a node's own disk.
pub type LocalClaims = HashSet<(String, String)>;

impl Cause {
    /// `images` are those that the node lists.
    pub(super) fn of(
        disk: &Disk,
        shortage: Shortage,
        images: &[ContainerImage],
        pods: &[(RunningPod, Option<PodReading>)],
    ) -> Self {
        let amount = |used: DiskUse| match shortage {
            Shortage::Bytes => used.bytes.0,
            Shortage::Inodes => used.inodes,
        };
        let used_inodes = disk.inodes.unwrap_or(0).saturating_sub(disk.inodes_free.unwrap_or(0));
        let used = amount(DiskUse { bytes: disk.used_bytes, inodes: used_inodes });
        let of_pods = amount(DiskUse { bytes: disk.pods_bytes, inodes: disk.pods_inodes });
        let of_images = amount(DiskUse {
            bytes: disk.images_bytes.unwrap_or_default(),
            inodes: disk.images_inodes,
        });
        let other = used.saturating_sub(of_pods).saturating_sub(of_images);

        let holds_images = !matches!(disk.holds, DiskRole::Node | DiskRole::Pods);
        let listed = Bytes::saturating_total(images.iter().filter(|_| holds_images).map(size_of));
        let copies = amount(DiskUse { bytes: listed, inodes: 0 }).min(other);
        let largest_given = |copies: u64| {
            let parts = [
                (LargePart::Other, other - copies),
                (LargePart::Images, of_images.saturating_add(copies)),
                (LargePart::Pods, of_pods),
            ];
            parts.into_iter().max_by_key(|(_, amount)| *amount).map(|(part, _)| part)
        };
        let part = largest_given(copies).filter(|part| largest_given(0) == Some(*part));

        let charged = pods.iter().filter_map(|(pod, reading)| {
            Some((pod, amount(use_of(reading.as_ref()?, disk.holds))))
        });
        let largest_pod = charged.max_by_key(|(_, used)| *used).map(|(pod, used)| Culprit {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            used,
        });
        let part = part.unwrap_or(LargePart::Unknown);
        Self { part, used, pods: of_pods, images: of_images, other, largest_pod }
    }
}

/// Lists the pods that may hold more than the kubelet charges them. `local_claims` is `None` if we
/// may not list volumes, and `is_unread` tells the pods that the kubelet has not read in full.
pub(super) fn suspects_among<'a>(
    pods: impl Iterator<Item = (&'a RunningPod, bool)>,
    local_claims: Option<&LocalClaims>,
) -> Vec<Suspect> {
    let mut suspects = Vec::new();
    for (pod, is_unread) in pods {
        let mut add = |kind, reason| {
            let (namespace, name) = (pod.namespace.clone(), pod.name.clone());
            suspects.push(Suspect { namespace, name, kind, reason });
        };
        if !pod.on_node.host_paths.is_empty() {
            let paths = pod.on_node.host_paths.join(", ");
            add(SuspectKind::HostPath, format!("may write to the hostPath {paths}"));
        }
        let mut claims = pod.on_node.claims.iter().map(|(claim, _)| claim);
        let reason = claims.find_map(|claim| match local_claims {
            None => Some(format!("has the claim {claim}, which may be local")),
            Some(local) => local
                .contains(&(pod.namespace.clone(), claim.clone()))
                .then(|| format!("has the local claim {claim}")),
        });
        if let Some(reason) = reason {
            add(SuspectKind::LocalClaim, reason);
        }
        if is_unread {
            add(SuspectKind::Unread, "has not been read in full yet".to_owned());
        }
        // The kubelet removes an evicted pod's containers at once.
        if pod.on_node.has_ended_containers && !pod.was_evicted {
            add(SuspectKind::EndedContainers, "has ended containers".to_owned());
        }
    }
    // Many of the cluster's own pods have a hostPath, and would crowd the others out of a short list.
    suspects.sort_by_key(|suspect| (suspect.namespace == "kube-system", suspect.kind));
    suspects
}

/// Returns the images that none of `pods` runs, largest first. A runtime keeps its pause image.
pub(super) fn unused_among(
    images: &[ContainerImage],
    pods: &[(RunningPod, Option<PodReading>)],
) -> Vec<UnusedImage> {
    let unused = images.iter().filter_map(|image| {
        let names = image.names.as_deref()?;
        let is_pause = |name: &String| last_name_of(name) == "pause" || name.ends_with(":pause");
        let is_kept =
            names.iter().any(is_pause) || pods.iter().any(|(pod, _)| pod.on_node.runs(names));
        let name = names.iter().min_by_key(|name| name.contains('@')).filter(|_| !is_kept)?;
        Some(UnusedImage { name: name.clone(), compressed_bytes: size_of(image) })
    });
    let mut unused: Vec<_> = unused.collect();
    unused.sort_by_key(|image| Reverse(image.compressed_bytes));
    unused
}

fn size_of(image: &ContainerImage) -> Bytes {
    Bytes(image.size_bytes.unwrap_or(0).try_into().unwrap_or(0))
}
