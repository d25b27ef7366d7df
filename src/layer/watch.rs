//! The loop that streams readings of one container's disk use.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use super::pace::{Pace, glance};
use super::ranking::Ranking;
use super::tally::tally;
use crate::record::Breakdown;
use crate::units::Bytes;

/// What to read, by the reader's own paths.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub layer: PathBuf,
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
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reading {
    /// The layer and the emptyDirs.
    pub bytes: Bytes,
    pub breakdown: Option<Breakdown>,
    pub volumes: Vec<VolumeReading>,
    /// On the layer's filesystem.
    pub free: Option<Bytes>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VolumeReading {
    pub path: String,
    pub bytes: Bytes,
    /// In paths that the image lacks.
    pub new: Bytes,
}

/// Numbers a request for a fresh reading. A reading that bears it began after the request.
pub type Ticket = u64;

#[derive(Debug, Serialize, Deserialize)]
pub struct Message {
    pub ticket: Ticket,
    pub outcome: Result<Reading, String>,
}

/// Reads until `requests` closes or `send` returns false.
pub fn watch(plan: &Plan, requests: &Receiver<Ticket>, mut send: impl FnMut(Message) -> bool) {
    // A tree that branches at every level holds a descriptor for each.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });

    let free_now = || plan.free_space().map_or(0, |free| free.0);
    let (mut pace, mut ticket, mut requested_at) = (Pace::new(), 0, Instant::now());
    let (mut rested, mut moved, mut size) = (Duration::ZERO, 0, 0);
    loop {
        let (free_at_start, started) = (free_now(), Instant::now());
        let outcome = plan.read().map_err(|error| format!("cannot walk the layer: {error}"));
        size = outcome.as_ref().map_or(size, |reading| reading.bytes.0);
        pace.walked(rested, moved, started.elapsed(), size);
        if !send(Message { ticket, outcome }) {
            return;
        }
        let ended = Instant::now();
        // The first look comes at once: a surge may have begun during the walk.
        let mut pause = Duration::ZERO;
        loop {
            let request = requests.recv_timeout(pause);
            (rested, moved) = (ended.elapsed(), free_now().abs_diff(free_at_start));
            pause = glance(requested_at.elapsed());
            match request {
                Ok(requested) => {
                    (ticket, requested_at) = (requested, Instant::now());
                    break;
                }
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) if pace.is_due(rested, moved) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

impl Plan {
    pub fn read(&self) -> io::Result<Reading> {
        let mut ranking = Ranking::default();
        let layer = tally(&self.layer, "/", &self.image, &mut ranking)?;
        let mut all = layer;
        for Root { source, path } in &self.empty_dirs {
            all.add_child(tally(source, path, &[], &mut ranking)?);
        }
        let volumes = self.volumes.iter().map(|Root { source, path }| {
            let found = tally(source, path, &self.image, &mut Ranking::default())?;
            let new = if found.inodes > 1 { found.bytes - found.copied_up } else { 0 };
            Ok(VolumeReading { path: path.clone(), bytes: Bytes(found.bytes), new: Bytes(new) })
        });
        Ok(Reading {
            bytes: Bytes(all.bytes),
            breakdown: Some(ranking.into_breakdown(layer, all)),
            volumes: volumes.collect::<io::Result<_>>()?,
            free: self.free_space(),
        })
    }

    fn free_space(&self) -> Option<Bytes> {
        let space = rustix::fs::statvfs(&self.layer).ok()?;
        Bytes(space.f_frsize).times(space.f_bavail).ok()
    }
}
