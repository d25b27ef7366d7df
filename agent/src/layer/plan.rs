//! The directories that make up one container's disk use, and one reading of them.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::moment::{Moment, Recent};
use super::ranking::{Ranking, Subtotal};
use super::scope::Scope;
use super::tally::tally;
use super::view::{ON_THE_NODE, View};
use super::{Composition, Filesystem};
use layersize_units::{Bytes, Percent};

/// What to read, by the reader's own paths.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub layer: PathBuf,
    pub view: View,
    /// In a pod: the share of each of the node's disks that does not count as free.
    pub eviction_threshold: Option<Percent>,
    /// The name of a file that was put in the container's root, and so proves that this is its layer.
    pub marker: Option<String>,
    /// The image's layers, topmost first; or one directory that shows them merged.
    pub image: Vec<PathBuf>,
    pub empty_dirs: Vec<Root>,
    /// The image's `VOLUME`s, which are watched but not counted.
    pub volumes: Vec<Root>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    pub source: PathBuf,
    /// Where the container sees it.
    pub path: String,
    /// Whether it is part of this container's figure.
    pub is_charged: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    /// The layer, and the emptyDirs that are charged to it.
    pub bytes: Bytes,
    /// The part of that which is in files made since the moment that was asked about.
    pub born: Bytes,
    /// Absent from a reader that cannot tell when files were made.
    pub began_at: Option<Moment>,
    pub composition: Option<Composition>,
    /// The directories whose files changed last, each with the size of its own files.
    pub busy: Vec<(String, Bytes)>,
    pub empty_dirs: Vec<EmptyDirReading>,
    pub volumes: Vec<VolumeReading>,
    /// On the layer's filesystem.
    pub free: Option<Bytes>,
    /// With a reader's first reading.
    pub filesystem: Option<Filesystem>,
    /// Why a large tree is walked, and its changes are not followed.
    pub fell_back_to_walking: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EmptyDirReading {
    pub path: String,
    pub bytes: Bytes,
    pub born: Bytes,
    pub is_charged: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VolumeReading {
    pub path: String,
    pub bytes: Bytes,
    /// In files that are new, or were written to.
    pub changed: Bytes,
}

impl Reading {
    /// Of the layer and every directory, charged or not.
    pub(super) fn sizes(&self) -> Vec<Bytes> {
        let volumes = self.volumes.iter().map(|volume| volume.bytes);
        let others = self.empty_dirs.iter().filter(|dir| !dir.is_charged).map(|dir| dir.bytes);
        [self.bytes].into_iter().chain(others).chain(volumes).collect()
    }
}

impl Plan {
    pub const NOT_THE_LAYER: &str = "the directory that was mounted is not the container's layer";

    /// By a full walk. What a volume held at `watched_since` is the image's, if the image has its path.
    pub fn read(&self, born_since: Option<Moment>, watched_since: Moment) -> io::Result<Reading> {
        self.read_with(born_since, watched_since, tally)
    }

    /// `count` is given each of the plan's trees, always in the same order.
    pub(super) fn read_with(
        &self,
        born_since: Option<Moment>,
        watched_since: Moment,
        mut count: impl FnMut(&Scope, &mut Ranking) -> io::Result<Subtotal>,
    ) -> io::Result<Reading> {
        let (began_at, mut ranking) = (Moment::now(), Ranking::default());
        self.view.require_a_steady_clock(began_at)?;
        let of_layer = Scope {
            source: self.layer.clone(),
            path: "/".to_owned(),
            image: self.image.clone(),
            view: self.view.clone(),
            recent: born_since.map(Recent::BornSince),
        };
        let of_volume = |Root { source, path, .. }: &Root, image: &[PathBuf], recent| Scope {
            source: source.clone(),
            path: path.clone(),
            image: image.to_vec(),
            view: self.view.of_a_volume().clone(),
            recent,
        };
        let layer = match self.view {
            View::Gvisor => self.used_of_own_filesystem()?,
            _ => count(&of_layer, &mut ranking)?,
        };
        let (mut all, mut empty_dirs, sees_image) = (layer, Vec::new(), self.view == View::Upper);
        for root @ Root { path, is_charged, .. } in &self.empty_dirs {
            let ranking = if *is_charged { &mut ranking } else { &mut Ranking::default() };
            let found = count(&of_volume(root, &[], of_layer.recent), ranking)?;
            if *is_charged {
                all.add_child(found);
            }
            empty_dirs.push(EmptyDirReading {
                path: path.clone(),
                bytes: Bytes(found.bytes),
                born: Bytes(found.recent),
                is_charged: *is_charged,
            });
        }
        let volumes = self.volumes.iter().map(|root @ Root { path, .. }| {
            let changed = Some(Recent::ChangedSince(watched_since));
            let found = count(&of_volume(root, &self.image, changed), &mut Ranking::default())?;
            let new =
                if found.inodes > 1 && sees_image { found.bytes - found.copied_up } else { 0 };
            Ok(VolumeReading {
                path: path.clone(),
                bytes: Bytes(found.bytes),
                changed: Bytes(new.max(found.recent)),
            })
        });
        Ok(Reading {
            bytes: Bytes(all.bytes),
            born: Bytes(all.recent),
            began_at: Some(began_at),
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
        let (space, mut used) = (rustix::fs::statvfs(&self.layer)?, Subtotal::default());
        used.add_inode(space.f_blocks.saturating_sub(space.f_bfree) * space.f_frsize, false, false);
        Ok(used)
    }

    /// Layers may be on another disk than logs and emptyDirs, and either can start evictions.
    fn room_on_the_node(&self, threshold: Percent) -> Option<Bytes> {
        let room = |path: &std::path::Path| {
            let space = rustix::fs::statvfs(path).ok()?;
            let [size, free] =
                [space.f_blocks, space.f_bavail].map(|n| Bytes(space.f_frsize).times(n).ok());
            Some(free?.above(size?.above(threshold.rest_of(size?).ok()?)))
        };
        let of_layer = Some(&*self.layer).filter(|_| self.view != View::Gvisor);
        of_layer.into_iter().chain([ON_THE_NODE.as_ref()]).filter_map(room).min()
    }

    pub fn free_space(&self) -> Option<Bytes> {
        let space = rustix::fs::statvfs(&self.layer).ok()?;
        Bytes(space.f_frsize).times(space.f_bavail).ok()
    }
}
