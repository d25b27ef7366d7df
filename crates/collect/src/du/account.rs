//! What a node's disks hold, by owner.

use std::cmp::Reverse;
use std::path::PathBuf;

use agent::{Contents, DiskContents, Item, NodeLayout};
use indexmap::IndexMap;
use serde::Serialize;
use units::Bytes;

use super::owners::{EntryKind, Owner, Ownership};
use crate::observe::RunningPod;

#[derive(Debug, Serialize)]
pub struct Account {
    pub node: String,
    pub has_pressure: bool,
    /// What all the disks together say is used, as `df` shows it.
    pub used_bytes: Bytes,
    pub disks: Vec<DiskUsed>,
    /// The one pod that the entries are narrowed to, as `NAMESPACE/NAME`.
    pub pod: Option<String>,
    /// The largest is first.
    pub entries: Vec<Entry>,
    /// How many of the node's processes would not show their open files.
    pub hidden_processes: usize,
}

#[derive(Debug, Serialize)]
pub struct DiskUsed {
    pub path: PathBuf,
    pub capacity_bytes: Bytes,
    pub used_bytes: Bytes,
    /// What the walk and the open files came to. The rest of `used_bytes` is an entry with no path.
    pub found_bytes: Bytes,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub owner: Owner,
    pub disk: PathBuf,
    pub bytes: Bytes,
    pub inodes: u64,
    pub largest: Vec<Item>,
}

impl Account {
    pub(super) fn of(
        node: &str,
        layout: &NodeLayout,
        ownership: &Ownership,
        walked: Vec<DiskContents>,
        listed: usize,
    ) -> Self {
        let mut disks = Vec::new();
        let mut entries = Vec::new();
        for disk in walked {
            let mut by_owner = IndexMap::<Owner, Contents>::new();
            let mut add =
                |owner, contents| by_owner.entry(owner).or_default().absorb(contents, listed);
            for (index, mut contents) in disk.areas {
                let Some((_, owner)) = ownership.areas.get(index) else { continue };
                let root = owner.path.as_deref().unwrap_or_default().trim_end_matches('/');
                contents.largest.iter_mut().for_each(|item| item.path.insert_str(0, root));
                add(owner.clone(), contents);
            }
            for file in layout.removed_files.iter().filter(|file| file.disk == disk.device) {
                let paths = file.holders.first().map(|holder| holder.path.clone());
                let largest = Vec::from_iter(paths.map(|path| Item { path, bytes: file.bytes }));
                add(ownership.of_removed(file), Contents { bytes: file.bytes, inodes: 1, largest });
            }
            add(
                Owner { path: Some(disk.mounted_at.display().to_string()), ..Owner::default() },
                disk.rest,
            );

            let found_bytes =
                Bytes::saturating_total(by_owner.values().map(|contents| contents.bytes));
            by_owner.insert(
                Owner::default(),
                Contents { bytes: disk.used.above(found_bytes), ..Contents::default() },
            );
            let held = by_owner.into_iter().filter(|(_, contents)| contents.bytes > Bytes::ZERO);
            entries.extend(held.map(|(owner, Contents { bytes, inodes, largest })| Entry {
                owner,
                disk: disk.mounted_at.clone(),
                bytes,
                inodes,
                largest,
            }));
            let (capacity_bytes, used_bytes) = (disk.capacity, disk.used);
            disks.push(DiskUsed { path: disk.mounted_at, capacity_bytes, used_bytes, found_bytes });
        }
        entries.sort_by_key(|entry| Reverse(entry.bytes));
        Self {
            node: node.to_owned(),
            has_pressure: false,
            used_bytes: Bytes::saturating_total(disks.iter().map(|disk| disk.used_bytes)),
            disks,
            pod: None,
            entries,
            hidden_processes: layout.hidden_processes,
        }
    }

    /// Keeps the entries of one pod, of what it shares, and of its images. No mount shows which layer
    /// an ended container had, so a pod that has one also keeps the entry that holds it.
    pub(super) fn narrow_to(&mut self, pod: &RunningPod) {
        let title = format!("{}/{}", pod.namespace, pod.name);
        let is_its = |owner: &Owner| {
            owner.title_of_pod().as_ref() == Some(&title)
                || owner.shared_by.contains(&title)
                || owner.kind == EntryKind::NotInUse && pod.on_node.has_ended_containers
        };
        let own = self.entries.iter().filter(|entry| is_its(&entry.owner));
        let images: Vec<_> = own.filter_map(|entry| entry.owner.image.clone()).collect();
        self.entries.retain(|Entry { owner, .. }| {
            is_its(owner)
                || owner.kind == EntryKind::Image
                    && owner.image.as_ref().is_some_and(|image| images.contains(image))
        });
        self.pod = Some(title);
    }
}
