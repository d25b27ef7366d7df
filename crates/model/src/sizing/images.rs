//! What the measured images take of a node's disk.

use units::{Bytes, Overflow, Percent};

use super::Measurement;
use crate::record::{Layers, Node, Record, ServiceRecord};

/// Returns how much of `node`'s disk the images take, or `None` if that is not known.
pub fn images_on_node(node: &Node, records: &[Record]) -> Result<Option<Bytes>, Overflow> {
    if let Some(images) = stated_images(node, records) {
        return Ok(Some(images));
    }
    // A cluster does not tell an image's size, but another result may have the same image.
    let is_sized = |image: &str| {
        Measurement::all(records)
            .any(|other| other.service.image == image && other.service.image_bytes > Bytes::ZERO)
    };
    // A result from pods that were already running never has image sizes. It is left out, so that
    // it does not make the measured ones count as unknown.
    let mut measured = Measurement::all(records).filter(|one| !one.record.is_observed()).peekable();
    if measured.peek().is_none() || !measured.all(|one| is_sized(&one.service.image)) {
        return Ok(None);
    }
    let mut largest_pin = Bytes::ZERO;
    for record in records {
        let has_same_pin = |other: &&Record| match (&record.pin, &other.pin) {
            (Some(pin), Some(other_pin)) => pin.matches(other_pin),
            (pin, other_pin) => pin == other_pin,
        };
        largest_pin = largest_pin.max(images_on_disk(records.iter().filter(has_same_pin))?);
    }
    largest_pin.times(node.pins.unwrap_or(1).into()).map(Some)
}

/// Returns the `node.images` that a workload stated, if it stated one.
///
/// A stored result from a cluster may instead hold the sum of its node's own list of images. Those
/// are compressed sizes, and so no measure of disk use. Such a result does not say where the size
/// came from. It is known by having the default eviction threshold and a size that is neither whole
/// MB nor whole MiB, which no one would type.
fn stated_images(node: &Node, records: &[Record]) -> Option<Bytes> {
    let images = node.images?;
    let is_round = [1_000_000, Bytes::MIB.0].iter().any(|unit| images.0.is_multiple_of(*unit));
    let is_from_the_nodes_list = !is_round
        && node.eviction_threshold == Percent::FIFTEEN
        && Measurement::all(records).any(|measurement| measurement.service.node.is_some());
    if is_from_the_nodes_list { None } else { Some(images) }
}

/// Adds up each distinct image, less the layers that it is known to share with another.
pub fn images_on_disk<'a>(
    records: impl IntoIterator<Item = &'a Record>,
) -> Result<Bytes, Overflow> {
    let mut seen: Vec<&ServiceRecord> = Vec::new();
    let mut total = Bytes::ZERO;
    for service in records.into_iter().flat_map(|record| &record.services) {
        let is_counted = seen.iter().any(|other| other.image_id == service.image_id);
        if is_counted || service.image_bytes == Bytes::ZERO {
            continue;
        }
        let mut shared = Bytes::ZERO;
        for other in &seen {
            shared = shared.max(known_shared(&service.image_layers, &other.image_layers)?);
        }
        total = total.plus(service.image_bytes.above(shared))?;
        seen.push(service);
    }
    Ok(total)
}

/// Returns the size of the layers that two images are certain to share on disk.
fn known_shared(a: &Layers, b: &Layers) -> Result<Bytes, Overflow> {
    // A layer is stored once only where all below it are the same too.
    let common = a.digests.iter().zip(&b.digests).take_while(|(a, b)| a == b).count();
    // Empty layers have a digest but no entry in `sizes`, and any of them might be among the common
    // ones.
    let empty = |layers: &Layers| layers.digests.len().saturating_sub(layers.sizes.len());
    let surely_sized = common.saturating_sub(empty(a).min(empty(b)));
    Bytes::total(a.sizes.iter().take(surely_sized).copied())
}

#[cfg(test)]
mod tests {
    use super::super::samples::{record, service};
    use super::*;

    fn image(digests: &str, sizes: &[u64]) -> ServiceRecord {
        ServiceRecord {
            image: digests.into(),
            image_id: digests.into(),
            image_bytes: Bytes(sizes.iter().sum()),
            image_layers: Layers {
                digests: digests.chars().map(String::from).collect(),
                sizes: sizes.iter().copied().map(Bytes).collect(),
            },
            ..service(digests, "0", vec![])
        }
    }

    #[test]
    fn a_node_holds_the_largest_pins_images_for_each_of_its_pins() {
        let at_pin = |pin: &str, images| Record { pin: pin.parse().ok(), ..record(images) };
        let mut records = vec![
            at_pin("aaaaaaa", vec![image("ab", &[100, 10])]),
            at_pin("aaaaaaa0", vec![image("ac", &[100, 20])]),
            at_pin("bbbbbbb", vec![image("de", &[100, 25])]),
        ];
        let node = Node { images: None, pins: Some(4), ..records[0].node.clone().unwrap() };
        assert_eq!(images_on_node(&node, &records), Ok(Some(Bytes(4 * 130))));

        records.push(record(vec![image("from a cluster", &[])]));
        assert_eq!(images_on_node(&node, &records), Ok(None));
    }

    #[test]
    fn a_layer_counts_once_where_it_is_known_to_be_shared() {
        let total = |images| images_on_disk(&[record(images)]).unwrap().0;
        assert_eq!(total(vec![image("ab", &[100, 10]), image("ab", &[100, 10])]), 110);
        assert_eq!(total(vec![image("ab", &[100, 10]), image("ac", &[100, 20])]), 130);
        assert_eq!(total(vec![image("ab", &[100, 10]), image("cb", &[50, 10])]), 170);
        // One layer of each is empty, and it may be `b`: only `a` is sure to be shared.
        assert_eq!(total(vec![image("abc", &[100, 10]), image("abd", &[100, 10])]), 120);
    }
}
