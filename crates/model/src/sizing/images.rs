//! What the measured images take of a node's disk.

use units::{Bytes, Overflow};

use crate::record::{Layers, Measured, Node, Record};

/// Returns how much of `node`'s disk the images take, or `None` if that is not known.
pub fn images_on_node(node: &Node, records: &[Record]) -> Result<Option<Bytes>, Overflow> {
    if node.images.is_some() {
        return Ok(node.images);
    }
    let services = records.iter().flat_map(|record| &record.services);
    let images: Vec<_> = services
        .filter_map(|one| Some((&one.evidence.image, one.measured()?.image_bytes)))
        .collect();
    // A cluster does not tell an image's size, but another result may have the same image.
    let is_sized =
        |image| images.iter().any(|(other, bytes)| *other == image && *bytes > Bytes::ZERO);
    if images.is_empty() || !images.iter().all(|(image, _)| is_sized(*image)) {
        return Ok(None);
    }
    let mut largest_pin = Bytes::ZERO;
    for record in records {
        let has_same_pin = |other: &&Record| match (record.pin(), other.pin()) {
            (Some(pin), Some(other_pin)) => pin.matches(other_pin),
            (pin, other_pin) => pin == other_pin,
        };
        largest_pin = largest_pin.max(images_on_disk(records.iter().filter(has_same_pin))?);
    }
    largest_pin.times(node.pins.unwrap_or(1).into()).map(Some)
}

/// Adds up each distinct image, less the layers that it is known to share with another.
pub fn images_on_disk<'a>(
    records: impl IntoIterator<Item = &'a Record>,
) -> Result<Bytes, Overflow> {
    let mut seen: Vec<&Measured> = Vec::new();
    let mut total = Bytes::ZERO;
    let services = records.into_iter().flat_map(|record| &record.services);
    for measured in services.filter_map(|service| service.measured()) {
        let is_counted = seen.iter().any(|other| other.image_id == measured.image_id);
        if is_counted || measured.image_bytes == Bytes::ZERO {
            continue;
        }
        let mut shared = Bytes::ZERO;
        for other in &seen {
            shared = shared.max(known_shared(&measured.image_layers, &other.image_layers)?);
        }
        total = total.plus(measured.image_bytes.above(shared))?;
        seen.push(measured);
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
    use super::super::samples::{measured, record, service};
    use super::*;
    use crate::record::{MeasuredRun, Run, ServiceRecord};

    fn image(digests: &str, sizes: &[u64]) -> ServiceRecord {
        let mut service = service(digests, "0", vec![]);
        service.evidence.image = digests.into();
        *measured(&mut service) = Measured {
            image_id: digests.into(),
            image_bytes: Bytes(sizes.iter().sum()),
            image_layers: Layers {
                digests: digests.chars().map(String::from).collect(),
                sizes: sizes.iter().copied().map(Bytes).collect(),
            },
            ..Measured::default()
        };
        service
    }

    #[test]
    fn a_node_holds_the_largest_pins_images_for_each_of_its_pins() {
        let at_pin = |pin: &str, images| Record {
            run: Run::Measured(MeasuredRun { pin: pin.parse().ok(), ..Default::default() }),
            ..record(images)
        };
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
