//! The directories that make up one container's disk use, and one reading of them.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Filesystem;
use super::moment::{Moment, Recent};
use super::ranking::Ranking;
use super::tally::tally;
use crate::record::Breakdown;
use crate::units::Bytes;

/// What to read, by the reader's own paths.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub layer: PathBuf,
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
    pub breakdown: Option<Breakdown>,
    /// The directories whose files changed last, each with the size of its own files.
    pub busy: Vec<(String, Bytes)>,
    pub empty_dirs: Vec<EmptyDirReading>,
    pub volumes: Vec<VolumeReading>,
    /// On the layer's filesystem.
    pub free: Option<Bytes>,
    /// With a reader's first reading.
    pub filesystem: Option<Filesystem>,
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

impl Plan {
    pub const NOT_THE_LAYER: &str = "the directory that was mounted is not the container's layer";

    /// What a volume held at `watched_since` is the image's, if the image has its path.
    pub fn read(&self, born_since: Option<Moment>, watched_since: Moment) -> io::Result<Reading> {
        let (began_at, born, mut ranking) =
            (Moment::now(), born_since.map(Recent::BornSince), Ranking::default());
        let layer = tally(&self.layer, "/", &self.image, born, &mut ranking)?;
        let (mut all, mut empty_dirs) = (layer, Vec::new());
        for Root { source, path, is_charged } in &self.empty_dirs {
            let ranking = if *is_charged { &mut ranking } else { &mut Ranking::default() };
            let found = tally(source, path, &[], born, ranking)?;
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
        let volumes = self.volumes.iter().map(|Root { source, path, .. }| {
            let changed = Some(Recent::ChangedSince(watched_since));
            let found = tally(source, path, &self.image, changed, &mut Ranking::default())?;
            let new = if found.inodes > 1 { found.bytes - found.copied_up } else { 0 };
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
            breakdown: Some(ranking.into_breakdown(layer, all)),
            empty_dirs,
            volumes: volumes.collect::<io::Result<_>>()?,
            free: self.free_space(),
            filesystem: None,
        })
    }

    pub fn free_space(&self) -> Option<Bytes> {
        let space = rustix::fs::statvfs(&self.layer).ok()?;
        Bytes(space.f_frsize).times(space.f_bavail).ok()
    }
}
