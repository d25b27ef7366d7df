//! Shows how many pods fit on a node, and the quota that a Kueue queue needs for them.

use model::sizing::{Capacity, NewPin, PodCapacity};
use units::{Bytes, Quantity};

use super::document::{Block, Table, cell};

const UNSURE: &str = " This fit is unsure: a result has only the engine's size of its image, and a \
    node can take several times that. Measure it again on Docker, with the workload's [node].";

pub fn blocks(capacity: &Capacity) -> Vec<Block> {
    let mut blocks = Vec::from(node_and_pods(capacity));
    blocks.extend(fit(capacity).map(Block::Paragraph));
    blocks.extend(how_images_count(capacity).map(Block::Paragraph));
    blocks.push(Block::Paragraph(
        "With a separate image disk, layers and images fill that one, while requests are still \
         reserved on this one, which then holds only logs and emptyDirs."
            .into(),
    ));
    blocks.extend(quota(capacity).map(Block::Paragraph));
    blocks
}

/// Describes the node, and gives a row for each pod.
pub fn node_and_pods(capacity: &Capacity) -> [Block; 2] {
    let node = &capacity.node;
    let measured = capacity.measured_images_bytes;
    let images = match node.images {
        None => "images of unknown size".to_owned(),
        Some(images) if images == measured || measured == Bytes::ZERO => {
            format!("{images} of images")
        }
        Some(images) => format!("{images} of images (the measured ones take {measured})"),
    };
    let description = format!(
        "A {} disk with {} allocatable, {} of memory and {images}. Disk pressure starts below {} \
         free. Each row is a node that runs only that pod, and at most {} of them.",
        size_of_node(node.disk),
        size_of_node(node.allocatable_disk),
        size_of_node(node.allocatable_memory),
        node.eviction_threshold,
        node.max_pods,
    );
    let mut table = Table::new(&[
        "Pod",
        ">Pods that fit",
        ">Disk they request",
        "Are all scheduled",
        ">Pods that can fill their request",
        ">Disk for all to fill it",
    ]);
    for pod in &capacity.pods {
        table.push(row(capacity, pod));
    }
    let pods = if table.rows.is_empty() {
        Block::Paragraph("No pod has both a request and a memory limit to count pods by.".into())
    } else {
        table.into_block()
    };
    [Block::Paragraph(description), pods]
}

/// Says what a node full of `pod` reserves.
pub fn reservation(capacity: &Capacity, pod: &PodCapacity) -> String {
    if pod.pods_by_memory == 0 {
        return format!("{}: a node has too little memory for one pod.", pod.name);
    }
    let PodCapacity { name, pods_by_memory: count, pods_that_schedule, .. } = pod;
    let pods = if *count == 1 { "pod" } else { "pods" };
    let request = Quantity(pod.request_bytes);
    let share = format!(
        "{} of its {}",
        Quantity(pod.reserved_bytes),
        size_of_node(capacity.node.allocatable_disk)
    );
    if pod.schedules {
        format!("{name}: a node holds {count} {pods} at {request} each, reserving {share}.")
    } else {
        format!(
            "{name}: a node has the memory for {count} {pods}, but at {request} each they would \
             reserve {share}, so it takes only {pods_that_schedule}."
        )
    }
}

/// Says in one sentence whether the node's disk holds the images together with the requests of a
/// node full of the most demanding pod.
pub fn fit(capacity: &Capacity) -> Option<String> {
    let pods = capacity.pods.iter().filter(|pod| pod.pods_by_memory > 0);
    let pod = pods.max_by_key(|pod| (pod.volume_bytes, pod.reserved_bytes))?;
    let reserved = Quantity(pod.reserved_bytes);
    let disk = size_of_node(capacity.node.disk);
    let Some((images, volume)) = capacity.node.images.zip(pod.volume_bytes) else {
        return Some(format!(
            "Whether {reserved} and the images fit on the {disk} disk is unknown, since a node \
             does not tell its images' size on disk: set node.images."
        ));
    };
    let subject = format!("The reservation of {reserved} and {images} of images");
    let caveat = if capacity.is_fit_unsure { UNSURE } else { "" };
    if pod.pods_at_full_use == Some(pod.pods_by_memory) {
        return Some(format!("{subject} fit on the {disk} disk.{caveat}"));
    }
    let cause = if pod.is_short_of_inodes { ", for want of inodes" } else { "" };
    let setting = capacity.node.disk_setting.as_deref().unwrap_or("the disk");
    Some(format!(
        "{subject} do not fit on the {disk} disk{cause}: raise {setting} to {}.{caveat}",
        Quantity(volume)
    ))
}

fn how_images_count(capacity: &Capacity) -> Option<String> {
    let copy = if capacity.node.keeps_compressed { "and" } else { "without" };
    (capacity.pull_bytes > Bytes::ZERO).then(|| {
        format!(
            "A measured image counts as the blocks that it takes, {copy} its compressed copy. The \
             advised disk also allows for one pull of {}. Compressed sizes are estimated from samples.",
            capacity.pull_bytes
        )
    })
}

/// Says what a new pin adds to a node, and how many pins fit there.
pub fn new_pin(pin: &NewPin) -> String {
    let Some(count) = pin.pins_that_fit else {
        return "The new images add nothing to a node that holds the earlier ones.".to_owned();
    };
    format!(
        "The new images add {} to a node that holds the earlier ones. At that rate its disk holds {count} \
         {} beside the {} that its pods request.{}",
        pin.adds_bytes,
        if count == 1 { "pin" } else { "pins" },
        Quantity(pin.beside_bytes),
        if pin.is_unsure { UNSURE } else { "" }
    )
}

pub fn quota(capacity: &Capacity) -> Option<String> {
    let quota = Quantity(capacity.quota_bytes?);
    let samples = match capacity.node.samples {
        1 => "each sample that runs".to_owned(),
        count => format!("{count} samples"),
    };
    Some(format!("A Kueue queue needs {quota} of ephemeral-storage quota for {samples} at once."))
}

fn row(capacity: &Capacity, pod: &PodCapacity) -> [String; 6] {
    let allocatable = size_of_node(capacity.node.allocatable_disk);
    let cause = if pod.is_short_of_inodes { ", for want of inodes" } else { "" };
    [
        pod.name.clone(),
        pod.pods_by_memory.to_string(),
        format!("{} of {allocatable}", Quantity(pod.reserved_bytes)),
        match pod {
            PodCapacity { pods_by_memory: 0, .. } => "no: too little memory".to_owned(),
            PodCapacity { schedules: true, .. } => "yes".to_owned(),
            _ => format!("no: only {}", pod.pods_that_schedule),
        },
        cell(pod.pods_at_full_use.map(|count| format!("{count} of {}{cause}", pod.pods_by_memory))),
        cell(pod.volume_bytes.map(Quantity)),
    ]
}

/// Writes a node's disk or memory as it was declared, such as `200Gi`. A real node's sizes are not
/// round, so those are shortened for reading.
fn size_of_node(size: Bytes) -> String {
    let is_round = size.0.is_multiple_of(Bytes::MIB.0) || size.0.is_multiple_of(1_000_000);
    if is_round { Quantity(size).to_string() } else { size.in_binary_units() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_nodes_size_is_shortened() {
        let sizes = [200 << 30, 11_316_252_654, 12_278_920 << 10].map(Bytes);
        assert_eq!(sizes.map(size_of_node), ["200Gi", "10.54 GiB", "11.71 GiB"]);
    }
}
