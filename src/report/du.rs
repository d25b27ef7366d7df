//! What `du` prints: a node's largest owners, and the next step for each.

use agent::Item;
use collect::du::{Account, Entry, EntryKind, KubeletView, Owner};
use units::Bytes;

use super::document::{Block, Document, Table, cell};

/// Without `--details`, the table has only this many entries.
const ENTRIES_SHOWN: usize = 12;
const NEXT_STEPS: usize = 3;
/// An entry after the first gets a next step only if it has one part in this many of what is used.
const PARTS_PER_NEXT_STEP: u64 = 10;

pub fn du_document(account: &Account, details: bool) -> Document {
    let is_whole = details || account.pod.is_some();
    let count = if is_whole { usize::MAX } else { ENTRIES_SHOWN };
    let (shown, rest) = account.entries.split_at(account.entries.len().min(count));
    let mut table =
        Table::new(&[">Size", "What", "Whose", "The kubelet", "Disk", "?Inodes", "Largest"]);
    for entry in shown {
        let mut items = largest_items(entry, is_whole).into_iter();
        table.push([
            entry.bytes.to_string(),
            what(&entry.owner),
            whose_it_may_be(&entry.owner),
            kubelets_view(&entry.owner).to_owned(),
            cell((account.disks.len() > 1).then(|| entry.disk.display())),
            cell(Some(entry.inodes).filter(|count| *count > 0)),
            cell(items.next()),
        ]);
        for item in items {
            let mut row = vec![String::new(); table.columns.len() - 1];
            row.push(item);
            table.push(row);
        }
    }
    let mut blocks =
        vec![Block::List(headlines(account)), Block::Verdicts(table.without_empty_columns())];
    if !rest.is_empty() {
        let bytes = Bytes::saturating_total(rest.iter().map(|entry| entry.bytes));
        blocks.push(Block::Paragraph(format!(
            "Smaller entries: {}, with {bytes}. --details lists all.",
            rest.len()
        )));
    }
    let is_large = |(index, entry): &(usize, &Entry)| {
        *index == 0 || entry.bytes.0 >= account.used_bytes.0 / PARTS_PER_NEXT_STEP
    };
    // Whoever asks about one pod wants to know what it writes, which its image is not.
    let is_asked_for =
        |entry: &&Entry| account.pod.is_none() || entry.owner.kind != EntryKind::Image;
    let asked_for = account.entries.iter().filter(is_asked_for);
    let large = asked_for.enumerate().take(NEXT_STEPS).filter(is_large);
    let steps = large.map(|(_, Entry { owner, bytes, .. })| {
        format!("{bytes}, {}: {}", what(owner), next_step(owner))
    });
    blocks.extend([Block::Heading("Next".to_owned()), Block::List(steps.collect())]);
    Document(blocks)
}

/// Unless `is_whole`, that is only the first, and without the runtime's or the kubelet's own long path.
fn largest_items(Entry { owner, largest, .. }: &Entry, is_whole: bool) -> Vec<String> {
    let (count, root) = match owner.kind {
        _ if is_whole => (usize::MAX, None),
        EntryKind::CompressedImages => (0, None),
        EntryKind::Logs | EntryKind::NotInUse => (1, owner.path.as_deref()),
        _ => (1, None),
    };
    let shown = |item: &Item| {
        let below = root.and_then(|root| item.path.strip_prefix(root)?.strip_prefix('/'));
        format!("{} {}", item.bytes, below.unwrap_or(&item.path))
    };
    largest.iter().take(count).map(shown).collect()
}

/// Returns each warning with its kind.
pub fn du_warnings(account: &Account) -> Vec<(&'static str, String)> {
    let mut warnings = Vec::new();
    if account.hidden_processes > 0 {
        let message = format!(
            "{} processes would not show their open files, as under AppArmor or SELinux. What they hold \
             of removed files is in the entry that no walk sees",
            account.hidden_processes
        );
        warnings.push(("processes_hidden", message));
    }
    for disk in &account.disks {
        if disk.found_bytes.above(disk.used_bytes).0 > disk.used_bytes.0 / 50 {
            let message = format!(
                "the files on {} come to {}, and the disk says that {} is used. They changed meanwhile, \
                 or share blocks",
                disk.path.display(),
                disk.found_bytes,
                disk.used_bytes
            );
            warnings.push(("more_than_used", message));
        }
    }
    warnings
}

fn headlines(account: &Account) -> Vec<String> {
    let disks = account.disks.iter().map(|disk| {
        format!("{} of {} on {}", disk.used_bytes, disk.capacity_bytes, disk.path.display())
    });
    let pressure = if account.has_pressure { ", and is under DiskPressure" } else { "" };
    let node = format!(
        "The node {} uses {}{pressure}.",
        account.node,
        Vec::from_iter(disks).join(" and ")
    );
    let pod = account.pod.iter().map(|pod| {
        let charged =
            account.entries.iter().filter(|entry| entry.owner.kubelet == KubeletView::Charges);
        let charged = Bytes::saturating_total(charged.map(|entry| entry.bytes));
        let has_ended_containers =
            account.entries.iter().any(|entry| entry.owner.kind == EntryKind::NotInUse);
        let ended = if has_ended_containers {
            " Its ended containers' layers cannot be told from the node's other unused ones."
        } else {
            ""
        };
        format!("Of these entries of {pod}, the kubelet charges it {charged}.{ended}")
    });
    [node].into_iter().chain(pod).collect()
}

fn what(owner: &Owner) -> String {
    let (path, volume) = (cell(owner.path.as_ref()), cell(owner.volume.as_ref()));
    match owner.kind {
        EntryKind::Layer => "layer".to_owned(),
        EntryKind::Logs => "logs".to_owned(),
        EntryKind::EmptyDir => format!("emptyDir {volume}"),
        EntryKind::HostPath => format!("hostPath {path}"),
        EntryKind::LocalVolume => format!("local claim {volume}"),
        EntryKind::ImageVolume => format!("VOLUME {path}"),
        EntryKind::RemovedButOpen => {
            format!("removed, but open in {}", cell(owner.process.as_ref()))
        }
        EntryKind::Image => "image".to_owned(),
        EntryKind::NotInUse => "unused images and ended containers".to_owned(),
        EntryKind::CompressedImages => "compressed images".to_owned(),
        EntryKind::Other if owner.path.is_some() => "other files".to_owned(),
        EntryKind::Other => "what no walk sees".to_owned(),
    }
}

/// A hostPath outlives its pods, so those that mount it now need not have filled it.
fn whose_it_may_be(owner: &Owner) -> String {
    let whose = whose(owner);
    match owner.kind {
        EntryKind::HostPath => format!("{whose}, or an earlier pod"),
        _ => whose,
    }
}

fn whose(owner: &Owner) -> String {
    match (owner.kind, owner.title_of_pod()) {
        (_, Some(pod)) => {
            format!("{pod}{}", cell(owner.container.as_ref().map(|name| format!(" ({name})"))))
        }
        _ if !owner.shared_by.is_empty() => format!("any of {}", owner.shared_by.join(", ")),
        (EntryKind::Image | EntryKind::Layer, _) => {
            owner.image.clone().unwrap_or("sandboxes, or no pod's".to_owned())
        }
        (EntryKind::EmptyDir, _) => "a pod that is gone".to_owned(),
        (EntryKind::NotInUse | EntryKind::CompressedImages, _) => "the runtime".to_owned(),
        _ => "the node".to_owned(),
    }
}

fn kubelets_view(owner: &Owner) -> &'static str {
    match owner.kubelet {
        KubeletView::Charges => "charges it",
        KubeletView::CanFree if owner.kind == EntryKind::CompressedImages => "can free unused ones",
        KubeletView::CanFree => "can free it",
        KubeletView::Keeps => "keeps it",
        KubeletView::CannotSee => "cannot see it",
    }
}

fn next_step(owner: &Owner) -> String {
    let whose = whose(owner);
    match (owner.kind, owner.kubelet) {
        (EntryKind::Logs, KubeletView::Charges) => {
            format!(
                "make {whose} log less, or lower the kubelet's containerLogMaxSize and containerLogMaxFiles."
            )
        }
        (_, KubeletView::Charges) => format!(
            "see that the request of {whose} covers it, or make it write less. To size that: layersize observe -n {} --for 2d",
            cell(owner.namespace.as_ref())
        ),
        (EntryKind::HostPath, _) => format!(
            "no request covers this, and no eviction frees it. {whose} may write there: make it clean up, \
             or give it a disk of its own. Remove an earlier pod's files on the node."
        ),
        (EntryKind::LocalVolume, _) => format!(
            "no request covers this, and no eviction frees it. Make {whose} clean up, or give it a disk of its own."
        ),
        (EntryKind::ImageVolume, _) => {
            format!(
                "mount an emptyDir there in {whose}, so that the kubelet charges it, and then size its request."
            )
        }
        (EntryKind::RemovedButOpen, _) => {
            let others = owner.also_open_in.iter().map(|other| format!(" So must {other}."));
            format!(
                "that process of {whose} must restart, or close the files that are removed.{}",
                String::from_iter(others)
            )
        }
        (EntryKind::Image, _) => {
            "no request covers images. Use smaller or fewer ones, or a larger disk.".to_owned()
        }
        (EntryKind::CompressedImages, _) => {
            "set discard_unpacked_layers in containerd, so that it keeps no such copy of new pulls."
                .to_owned()
        }
        (_, KubeletView::CanFree) => {
            "the kubelet frees this before it evicts. To have that sooner, delete \
             finished pods, and lower its imageGCHighThresholdPercent or set imageMaximumGCAge."
                .to_owned()
        }
        _ if owner.kind == EntryKind::Other && owner.path.is_none() => {
            "this is the filesystem's own records, \
             files under a mount point, or removed files that are only mapped. Look on the node."
                .to_owned()
        }
        _ => "this is outside Kubernetes. Remove it on the node, or give the node a larger disk."
            .to_owned(),
    }
}
