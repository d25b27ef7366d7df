//! Finds the emptyDirs that sized containers write to, and how much room each needs.

use std::collections::HashMap;
use std::path::Path;

use model::sizing::{EmptyDirNeed, MountedEmptyDir, Need};
use units::{Bytes, Overflow};

use super::entry::RequestEntry;
use super::placement::Placement;
use crate::sources::{ContainerId, Place, ValuePath};

/// An emptyDir on disk that a measured container may write to. One in memory is charged to memory,
/// and so is left out.
pub struct UsedEmptyDir<'a> {
    pub pod: usize,
    /// The position of this emptyDir among its pod's emptyDirs.
    pub index: usize,
    pub name: String,
    pub line: usize,
    /// The measured containers that may write to this emptyDir.
    pub writers: Vec<&'a RequestEntry>,
    /// What the emptyDir needs, counting only the writers whose results have a figure for it.
    pub need: EmptyDirNeed,
    /// The reason, if any, why `need` may be too low, such as a writer that was not measured.
    pub why_incomplete: Option<String>,
    /// The path of the emptyDir's `sizeLimit`, if the file holds the emptyDir.
    pub path: Option<ValuePath>,
    /// Whether the policy's `sizeLimit` is written here. That is so only in manifests, since a chart
    /// may rework its volumes.
    takes_the_policy: bool,
}

impl UsedEmptyDir<'_> {
    /// Returns the `sizeLimit` that the policy asks for, if `apply` may write one.
    pub fn wanted(&self) -> Option<Bytes> {
        if self.why_incomplete.is_none() && self.path.is_some() && self.takes_the_policy {
            self.need.size_limit
        } else {
            None
        }
    }
}

impl Placement<'_> {
    pub fn empty_dirs(&self) -> Result<Vec<UsedEmptyDir<'_>>, Overflow> {
        let mut found = Vec::new();
        for (pod, contents) in self.pods.iter().enumerate() {
            for (index, dir) in contents.empty_dirs.iter().enumerate() {
                if !dir.is_in_memory {
                    found.extend(self.empty_dir(pod, index)?);
                }
            }
        }
        Ok(found)
    }

    fn empty_dir(&self, pod: usize, index: usize) -> Result<Option<UsedEmptyDir<'_>>, Overflow> {
        let volume = &self.pods[pod].empty_dirs[index].name;
        let mut writers = Vec::new();
        let mut need = EmptyDirNeed::default();
        let mut why_incomplete = None;
        // Containers that were measured together each saw the whole directory, so their figures for
        // it are not added up: the largest counts.
        let mut shared = HashMap::<_, EmptyDirNeed>::new();
        for (position, container) in self.pods[pod].containers.iter().enumerate() {
            let id = ContainerId { pod, index: position };
            let writable = container.mounts.iter().filter(|mount| !mount.is_read_only);
            for mount in writable.filter(|mount| mount.volume == *volume) {
                let Some(entry) = self.entry_of(id) else {
                    why_incomplete =
                        Some(format!("{} mounts it, and was not measured", id.title(&self.pods)));
                    continue;
                };
                writers.push(entry);
                let own = need_at(entry, &mount.path, &mut why_incomplete);
                match shared_as(entry, &mount.path) {
                    Some(name) => {
                        let largest = shared.entry(name).or_insert(own);
                        *largest = largest.max(own);
                    }
                    None => need = need.plus(own)?,
                }
            }
        }
        let need = shared.into_values().try_fold(need, EmptyDirNeed::plus)?;
        let Some(first) = writers.first() else { return Ok(None) };
        let in_file =
            |place: &Place| place.pod.empty_dirs.iter().find(|dir| dir.name == *volume).cloned();
        let in_file = first.place.as_ref().ok().and_then(in_file);
        let owner = self.pods[pod].object.as_ref().map_or(first.name.clone(), ToString::to_string);
        Ok(Some(UsedEmptyDir {
            name: format!("{owner} emptyDir {volume}"),
            line: in_file.as_ref().map_or(first.line(), |dir| dir.line),
            path: in_file.map(|dir| dir.path),
            takes_the_policy: first.place.as_ref().is_ok_and(|place| place.takes_size_limits),
            pod,
            index,
            writers,
            need,
            why_incomplete,
        }))
    }
}

fn mounted_at<'a>(need: &'a Need, path: &str) -> Option<&'a MountedEmptyDir> {
    need.empty_dirs.iter().flatten().find(|dir| Path::new(&dir.path) == Path::new(path))
}

/// Returns the pod and the volume name under which the emptyDir at `path` was shared while it was
/// measured, if all the results of `entry` agree on them.
fn shared_as<'a>(entry: &'a RequestEntry, path: &str) -> Option<(&'a str, &'a str)> {
    let mut names = entry.largest.all().iter().map(|need| {
        let name = mounted_at(need, path)?.shared_name.as_deref()?;
        Some((need.pod.as_str(), name))
    });
    let first = names.next().flatten()?;
    names.all(|name| name == Some(first)).then_some(first)
}

/// Returns the most space that any result of `entry` calls for in the emptyDir mounted at `path`.
/// If a result has no figure for that emptyDir, `why_incomplete` is set to say so.
fn need_at(entry: &RequestEntry, path: &str, why_incomplete: &mut Option<String>) -> EmptyDirNeed {
    let mut largest = EmptyDirNeed::default();
    for need in entry.largest.all() {
        let name = &need.service;
        if let Some(mounted) = mounted_at(need, path) {
            largest = largest.max(mounted.need);
        } else if need.empty_dirs.is_some() {
            *why_incomplete =
                Some(format!("it was not measured: add {path} to the `empty_dirs` of {name}"));
        } else {
            *why_incomplete =
                Some(format!("the result of {name} has no peak for each emptyDir: measure again"));
        }
    }
    largest
}
