//! A node's disks: what fills them, and how far they are from eviction.

use serde::Serialize;
use units::Bytes;

use super::thresholds::Thresholds;
use crate::cluster::{FsStats, Summary};
use crate::observe::reading::DiskUse;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DiskRole {
    /// The node has one disk for everything.
    All,
    /// The disk holds logs and emptyDirs, beside a separate one for images.
    Node,
    /// The disk holds images and writable layers.
    Images,
    /// The disk holds all that pods are charged for, beside a separate one for images alone.
    Pods,
    /// The disk holds images, and no writable layer.
    OnlyImages,
}

#[derive(Clone, Debug, Serialize)]
pub struct Disk {
    pub holds: DiskRole,
    pub capacity_bytes: Bytes,
    pub available_bytes: Bytes,
    pub used_bytes: Bytes,
    /// The part of the used space that the kubelet charges to pods.
    pub pods_bytes: Bytes,
    /// The part that unpacked images take, with the layers of containers that have ended.
    pub images_bytes: Option<Bytes>,
    pub other_bytes: Bytes,
    /// How much more may be written before the kubelet evicts. It is negative past that point, and
    /// `None` if there is no threshold or it is not known.
    pub until_eviction_bytes: Option<i128>,
    pub inodes: Option<u64>,
    pub inodes_free: Option<u64>,
    pub until_eviction_inodes: Option<i128>,
    #[serde(skip)]
    pub(super) pods_inodes: u64,
    #[serde(skip)]
    pub(super) images_inodes: u64,
}

/// Returns the node's one disk, or its two. Returns none if the kubelet has not measured them yet.
pub fn disks_of(summary: &Summary, thresholds: Option<&Thresholds>) -> Vec<Disk> {
    let Some(node_fs) = summary.node.fs else { return Vec::new() };
    let image_fs = summary.node.runtime.as_ref().and_then(|runtime| runtime.image_fs);
    let containers = summary.pods().iter().flat_map(|pod| pod.containers());
    let layers = DiskUse::total(containers.filter_map(|one| one.rootfs).map(DiskUse::from));
    let totals = summary.pods().iter().filter_map(|pod| pod.ephemeral_storage);
    let pods = DiskUse::total(totals.map(DiskUse::from));
    let with_layers = image_fs.filter(|stats| stats.used_bytes.is_some()).map(DiskUse::from);
    let images = with_layers.map(|used| used.above(layers));
    let nothing = DiskUse::default();

    // The kubelet does not say whether nodefs and imagefs are one filesystem, so equal capacities
    // are taken to mean that.
    let is_separate = |stats: &FsStats| {
        stats.capacity_bytes.is_some_and(|capacity| Some(capacity) != node_fs.capacity_bytes)
    };
    let container_fs = summary.node.runtime.as_ref().and_then(|runtime| runtime.container_fs);
    let has_the_layers =
        container_fs.is_some_and(|stats| stats.capacity_bytes == node_fs.capacity_bytes);
    let disks = match image_fs.filter(is_separate) {
        None => vec![(DiskRole::All, node_fs, pods, images)],
        Some(image_fs) if has_the_layers => vec![
            (DiskRole::Pods, node_fs, pods, Some(nothing)),
            (DiskRole::OnlyImages, image_fs, nothing, with_layers),
        ],
        Some(image_fs) => vec![
            (DiskRole::Node, node_fs, pods.above(layers), Some(nothing)),
            (DiskRole::Images, image_fs, layers, images),
        ],
    };
    let disks = disks.into_iter();
    disks
        .filter_map(|(role, stats, pods, images)| Disk::of(role, stats, pods, images, thresholds))
        .collect()
}

impl Disk {
    fn of(
        holds: DiskRole,
        stats: FsStats,
        pods: DiskUse,
        images: Option<DiskUse>,
        thresholds: Option<&Thresholds>,
    ) -> Option<Self> {
        let capacity_bytes = stats.capacity_bytes.filter(|capacity| *capacity > Bytes::ZERO)?;
        let available_bytes = stats.available_bytes?;
        // For the images' disk, the kubelet's own `usedBytes` leaves out all but images and layers.
        let stated =
            stats.used_bytes.filter(|_| !matches!(holds, DiskRole::Images | DiskRole::OnlyImages));
        let used_bytes = stated.unwrap_or(capacity_bytes.above(available_bytes));
        let filesystems: &[&str] = match holds {
            DiskRole::All => &["nodefs", "imagefs"],
            DiskRole::Node | DiskRole::Pods => &["nodefs"],
            DiskRole::Images | DiskRole::OnlyImages => &["imagefs"],
        };
        let until_eviction = |measure, total: Option<u64>, free: Option<u64>| {
            let threshold = thresholds?.highest(filesystems, measure, total?, free?)?;
            Some(i128::from(free?) - i128::from(threshold))
        };
        Some(Self {
            holds,
            capacity_bytes,
            available_bytes,
            used_bytes,
            pods_bytes: pods.bytes,
            pods_inodes: pods.inodes,
            images_bytes: images.map(|images| images.bytes),
            images_inodes: images.unwrap_or_default().inodes,
            other_bytes: used_bytes.above(pods.bytes).above(images.unwrap_or_default().bytes),
            until_eviction_bytes: until_eviction(
                "available",
                Some(capacity_bytes.0),
                Some(available_bytes.0),
            ),
            inodes: stats.inodes,
            inodes_free: stats.inodes_free,
            until_eviction_inodes: until_eviction("inodesFree", stats.inodes, stats.inodes_free),
        })
    }

    /// Returns the thousandths of the disk that may still be filled. If the kubelet has no eviction
    /// threshold, that is all the free space.
    pub fn room_for_bytes(&self) -> i128 {
        let room = self.until_eviction_bytes.unwrap_or(self.available_bytes.0.into());
        room * 1000 / i128::from(self.capacity_bytes.0)
    }

    /// Returns the thousandths of the disk's inodes that may still be taken, if the kubelet evicts for
    /// them.
    pub fn room_for_inodes(&self) -> Option<i128> {
        (self.until_eviction_inodes? * 1000).checked_div(self.inodes?.into())
    }
}
