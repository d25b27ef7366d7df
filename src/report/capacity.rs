//! The node's capacity, and the queue's quota.

use super::document::{Block, Table, cell};
use crate::sizing::{Capacity, PodCapacity};
use crate::units::{Bytes, Quantity};

pub fn blocks(capacity: &Capacity) -> Vec<Block> {
    let (node, measured) = (capacity.node, capacity.measured_images_bytes);
    let mut blocks = vec![
        Block::Heading("Node capacity".to_owned()),
        Block::Paragraph(format!(
            "A {} disk with {} allocatable, {} of memory and {} of images{}. \
             Disk pressure starts below {} free. Each row is a node that runs only that pod, \
             and at most {} of them.",
            Quantity(node.disk),
            Quantity(node.allocatable_disk),
            Quantity(node.allocatable_memory),
            node.images,
            cell((measured > Bytes::ZERO).then(|| format!(" (the measured ones take {measured})"))),
            node.eviction_threshold,
            node.max_pods,
        )),
    ];
    let mut table = Table::new(&[
        "Pod",
        ">Pods that fit",
        ">Disk they request",
        "Are all scheduled",
        ">Pods that can fill their request",
        ">Disk for all to fill it",
    ]);
    capacity.services.iter().for_each(|service| table.push(row(capacity, service)));
    blocks.push(if table.rows.is_empty() {
        Block::Paragraph("No pod has both a request and a memory limit to count pods by.".into())
    } else {
        table.into_block()
    });
    blocks.push(Block::Paragraph(
        "With a separate image disk, layers and images fill that one, while requests are still \
         reserved on this one, which then holds only logs and emptyDirs."
            .into(),
    ));
    blocks.extend(capacity.quota_bytes.map(|quota| {
        let samples = match node.samples {
            1 => "each sample that runs".to_owned(),
            count => format!("{count} samples"),
        };
        let quota = Quantity(quota);
        Block::Paragraph(format!(
            "A Kueue queue needs {quota} of ephemeral-storage quota for {samples} at once."
        ))
    }));
    blocks
}

fn row(capacity: &Capacity, service: &PodCapacity) -> [String; 6] {
    let allocatable = Quantity(capacity.node.allocatable_disk);
    [
        service.service.clone(),
        service.pods_by_memory.to_string(),
        format!("{} of {allocatable}", Quantity(service.reserved_bytes)),
        match service {
            PodCapacity { pods_by_memory: 0, .. } => "no: too little memory".to_owned(),
            PodCapacity { schedules: true, .. } => "yes".to_owned(),
            _ => format!("no: only {}", service.pods_that_schedule),
        },
        format!(
            "{} of {}{}",
            service.pods_at_full_use,
            service.pods_by_memory,
            if service.is_short_of_inodes { ", for want of inodes" } else { "" }
        ),
        Quantity(service.volume_bytes).to_string(),
    ]
}
