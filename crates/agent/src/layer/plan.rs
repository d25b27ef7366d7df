//! Describes the directories that make up one container's disk use, and takes one reading of them.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use units::{Bytes, Percent};

use super::moment::{Moment, Recent};
use super::ranking::{Ranking, Subtotal};
use super::tally::{Scope, tally};
use super::view::{ON_THE_NODE, View};
use super::{Composition, FileSizes, Filesystem};

/// The directories to read for one container. Their paths are as the reading process sees them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReadingPlan {
    pub layer: PathBuf,
    pub view: View,
    /// The share of each of the node's disks that does not count as free, because the kubelet
    /// starts to evict pods there. It is set only in a cluster.
    pub eviction_threshold: Option<Percent>,
    /// The name of a file that was put in the container's root. Finding it in `layer` proves that
    /// the directory is that container's layer.
    pub marker: Option<String>,
    /// The directories of the image's layers, topmost first; or one directory that shows them
    /// merged.
    pub image: Vec<PathBuf>,
    pub empty_dirs: Vec<Root>,
    /// The image's `VOLUME`s, which are watched but not counted.
    pub volumes: Vec<Root>,
}

/// The top directory of an emptyDir or a volume that is to be read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    /// The directory's path as the reading process sees it.
    pub source: PathBuf,
    /// The directory's path as the container sees it.
    pub path: String,
    pub is_charged: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    /// The size of the layer and of the charged emptyDirs.
    pub bytes: Bytes,
    /// The part of `bytes` that is in files created since the request's `born_since`.
    pub born: Bytes,
    /// When the reading began. It is `None` if the layer was read in a way that cannot tell when
    /// files were created, such as `du`.
    pub began_at: Option<Moment>,
    pub composition: Option<Composition>,
    /// The sizes of the files that `bytes` counts. They are empty if the layer was read in a way
    /// that gives only totals, such as `du`.
    pub files: FileSizes,
    /// The directories whose files changed last, each with the size of its own files.
    pub busy: Vec<(String, Bytes)>,
    pub empty_dirs: Vec<EmptyDirReading>,
    pub volumes: Vec<VolumeReading>,
    /// The free space on the layer's filesystem. In a cluster, it is the room left before
    /// evictions.
    pub free: Option<Bytes>,
    /// The features of the filesystem under the layer, which come with a reader's first reading.
    pub filesystem: Option<Filesystem>,
    /// The reason that a large tree had to be walked in full, and not followed.
    pub fell_back_to_walking: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EmptyDirReading {
    pub path: String,
    pub bytes: Bytes,
    pub born: Bytes,
    pub files: FileSizes,
    pub is_charged: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VolumeReading {
    pub path: String,
    pub bytes: Bytes,
    /// The bytes in the volume's files that are new, or were written to.
    pub changed: Bytes,
}

impl Reading {
    /// Returns the container's own total, and then the size of each emptyDir and volume outside it.
    pub(super) fn sizes(&self) -> Vec<Bytes> {
        let volumes = self.volumes.iter().map(|volume| volume.bytes);
        let others = self.empty_dirs.iter().filter(|dir| !dir.is_charged).map(|dir| dir.bytes);
        [self.bytes].into_iter().chain(others).chain(volumes).collect()
    }
}

impl ReadingPlan {
    pub const NOT_THE_LAYER: &str = "the directory that was mounted is not the container's layer";

    /// Takes one reading by walking every directory. A volume's file counts as unchanged if the
    /// image has its path and it has not been written since `watched_since`.
    pub fn read(&self, born_since: Option<Moment>, watched_since: Moment) -> io::Result<Reading> {
        self.read_with(born_since, watched_since, tally)
    }

    /// Takes one reading, and leaves it to `count` to add up each of the plan's directory trees.
    /// The trees are always passed in the same order.
    pub(super) fn read_with(
        &self,
        born_since: Option<Moment>,
        watched_since: Moment,
        mut count: impl FnMut(&Scope, &mut Ranking) -> io::Result<Subtotal>,
    ) -> io::Result<Reading> {
        let began_at = Moment::now();
        let mut ranking = Ranking::default();
        self.view.require_a_steady_clock(began_at)?;
        let layer_scope = Scope {
            source: self.layer.clone(),
            path: "/".to_owned(),
            image: self.image.clone(),
            view: self.view.clone(),
            recent: born_since.map(Recent::BornSince),
        };
        let volume_scope = |Root { source, path, .. }: &Root, image: &[PathBuf], recent| Scope {
            source: source.clone(),
            path: path.clone(),
            image: image.to_vec(),
            view: self.view.of_a_volume().clone(),
            recent,
        };
        let layer = match self.view {
            View::Gvisor => self.used_of_own_filesystem()?,
            _ => count(&layer_scope, &mut ranking)?,
        };
        let sees_image = self.view == View::Upper;
        let mut all = layer;
        let mut latest = std::mem::take(&mut ranking.latest_files);
        let mut empty_dirs = Vec::new();
        for root in &self.empty_dirs {
            let Root { path, is_charged, .. } = root;
            let ranking = if *is_charged { &mut ranking } else { &mut Ranking::default() };
            let found = count(&volume_scope(root, &[], layer_scope.recent), ranking)?;
            let files = FileSizes {
                data: Bytes(found.data),
                latest: std::mem::take(&mut ranking.latest_files),
            };
            if *is_charged {
                all.add_child(found);
                latest.extend(&files.latest);
            }
            empty_dirs.push(EmptyDirReading {
                path: path.clone(),
                bytes: Bytes(found.bytes),
                born: Bytes(found.recent),
                files,
                is_charged: *is_charged,
            });
        }
        let volumes = self.volumes.iter().map(|root| {
            let changed = Some(Recent::ChangedSince(watched_since));
            let found = count(&volume_scope(root, &self.image, changed), &mut Ranking::default())?;
            let has_entries = found.inodes > 1;
            let new = if has_entries && sees_image { found.bytes - found.copied_up } else { 0 };
            Ok(VolumeReading {
                path: root.path.clone(),
                bytes: Bytes(found.bytes),
                changed: Bytes(new.max(found.recent)),
            })
        });
        Ok(Reading {
            bytes: Bytes(all.bytes),
            born: Bytes(all.recent),
            began_at: Some(began_at),
            files: FileSizes { data: Bytes(all.data), latest },
            busy: ranking.busy(),
            composition: Some(ranking.into_composition(layer, all, sees_image)),
            empty_dirs,
            volumes: volumes.collect::<io::Result<_>>()?,
            free: self
                .eviction_threshold
                .map_or(self.free_space(), |share| self.room_on_the_node(share)),
            ..Reading::default()
        })
    }

    fn used_of_own_filesystem(&self) -> io::Result<Subtotal> {
        let space = rustix::fs::statvfs(&self.layer)?;
        let mut used = Subtotal::default();
        used.add_inode(space.f_blocks.saturating_sub(space.f_bfree) * space.f_frsize, false, false);
        Ok(used)
    }

    /// Returns how much more can be written before the kubelet starts to evict pods. Layers may be
    /// on another disk than logs and emptyDirs, and either disk can start evictions, so the one
    /// with less room counts.
    fn room_on_the_node(&self, threshold: Percent) -> Option<Bytes> {
        let room = |path: &Path| {
            let space = rustix::fs::statvfs(path).ok()?;
            let size = Bytes(space.f_frsize).times(space.f_blocks).ok()?;
            let free = Bytes(space.f_frsize).times(space.f_bavail).ok()?;
            let reserved = size.above(threshold.rest_of(size).ok()?);
            Some(free.above(reserved))
        };
        let under_the_layer = if self.view == View::Gvisor { None } else { room(&self.layer) };
        let under_the_kubelet = room(Path::new(ON_THE_NODE));
        under_the_layer.into_iter().chain(under_the_kubelet).min()
    }

    pub fn free_space(&self) -> Option<Bytes> {
        let space = rustix::fs::statvfs(&self.layer).ok()?;
        Bytes(space.f_frsize).times(space.f_bavail).ok()
    }
}
