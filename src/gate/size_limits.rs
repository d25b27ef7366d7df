//! The emptyDirs that measured containers write to, and what each needs.

use std::collections::HashMap;
use std::path::Path;

use super::entry::Entry;
use super::in_file::Place;
use super::matching::ContainerId;
use super::placement::Placement;
use crate::sizing::{EmptyDirNeed, MountedEmptyDir, Need};
use crate::targets::{Target, ValuePath, manifests};
use crate::units::{Bytes, Overflow};

/// An emptyDir on disk. One in memory is charged to memory, and is none of our business.
pub struct UsedEmptyDir<'a> {
    pub pod: usize,
    /// Among the pod's emptyDirs.
    pub index: usize,
    pub name: String,
    pub line: usize,
    /// The measured containers that may write to it.
    pub writers: Vec<&'a Entry>,
    /// Of those that have a figure for it.
    pub need: EmptyDirNeed,
    /// Why `need` may not be all of it.
    pub gap: Option<String>,
    /// Of its `sizeLimit` in the file. Only manifests are edited: a chart may rework its volumes.
    pub path: Option<ValuePath>,
}

impl UsedEmptyDir<'_> {
    /// The `sizeLimit` that the policy asks for, where `apply` may write one.
    pub fn wanted(&self) -> Option<Bytes> {
        self.need.size_limit.filter(|_| self.gap.is_none() && self.path.is_some())
    }
}

impl Placement<'_> {
    pub(super) fn empty_dirs(&self) -> Result<Vec<UsedEmptyDir<'_>>, Overflow> {
        let mut found = Vec::new();
        for (pod, contents) in self.pods.iter().enumerate() {
            for index in
                (0..contents.empty_dirs.len()).filter(|i| !contents.empty_dirs[*i].is_in_memory)
            {
                found.extend(self.empty_dir(pod, index)?);
            }
        }
        Ok(found)
    }

    fn is_editable_whole(&self) -> bool {
        matches!(self.target, Target::Manifests(yaml) if !manifests::are_from_a_chart(yaml))
    }

    fn empty_dir(&self, pod: usize, index: usize) -> Result<Option<UsedEmptyDir<'_>>, Overflow> {
        let volume = &self.pods[pod].empty_dirs[index].name;
        let (mut writers, mut need, mut gap) = (Vec::new(), EmptyDirNeed::default(), None);
        // Containers that were measured together each saw the whole directory.
        let mut shared = HashMap::<_, EmptyDirNeed>::new();
        for (position, container) in self.pods[pod].containers.iter().enumerate() {
            let id = ContainerId { pod, index: position };
            for mount in container.mounts.iter().filter(|m| m.volume == *volume && !m.is_read_only)
            {
                let Some(entry) = self.entry_of(id) else {
                    gap = Some(format!("{} mounts it, and was not measured", id.title(&self.pods)));
                    continue;
                };
                writers.push(entry);
                let own = need_at(entry, &mount.path, &mut gap);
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
            |place: &Place| place.pod.empty_dirs.iter().find(|d| d.name == *volume).cloned();
        let in_file = first.place.as_ref().ok().and_then(in_file);
        let owner = self.pods[pod].object.as_ref().map_or(first.name.clone(), ToString::to_string);
        Ok(Some(UsedEmptyDir {
            name: format!("{owner} emptyDir {volume}"),
            line: in_file.as_ref().map_or(first.line(), |dir| dir.line),
            path: in_file.map(|dir| dir.path).filter(|_| self.is_editable_whole()),
            pod,
            index,
            writers,
            need,
            gap,
        }))
    }
}

fn mounted_at<'a>(need: &'a Need, path: &str) -> Option<&'a MountedEmptyDir> {
    need.empty_dirs.iter().flatten().find(|dir| Path::new(&dir.path) == Path::new(path))
}

/// The pod and the name under which every result of `entry` shared the emptyDir at `path`.
fn shared_as<'a>(entry: &'a Entry, path: &str) -> Option<(&'a str, &'a str)> {
    let mut names = entry.largest.all().iter().map(|need| {
        let name = mounted_at(need, path)?.shared_name.as_deref()?;
        Some((need.pod.as_str(), name))
    });
    let first = names.next()??;
    names.all(|name| name == Some(first)).then_some(first)
}

/// The largest need of the emptyDir at `path`. A result with no figure for it leaves a `gap`.
fn need_at(entry: &Entry, path: &str, gap: &mut Option<String>) -> EmptyDirNeed {
    let mut largest = EmptyDirNeed::default();
    for need in entry.largest.all() {
        let name = &need.service;
        if let Some(mounted) = mounted_at(need, path) {
            largest = largest.max(mounted.need);
        } else if need.empty_dirs.is_some() {
            *gap = Some(format!("it was not measured: add {path} to the `empty_dirs` of {name}"));
        } else {
            *gap =
                Some(format!("the result of {name} has no peak for each emptyDir: measure again"));
        }
    }
    largest
}
