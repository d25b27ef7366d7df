//! What the measured images take of a node's disk.

use super::Source;
use crate::record::{Layers, Record, ServiceRecord};
use crate::units::{Bytes, Overflow};

/// Each distinct image, less the layers that it is known to share with an earlier one.
pub fn images_on_disk(records: &[Record]) -> Result<Bytes, Overflow> {
    let mut seen: Vec<&ServiceRecord> = Vec::new();
    let mut total = Bytes::ZERO;
    for Source { service, .. } in Source::all(records) {
        if seen.iter().any(|other| other.image_id == service.image_id) {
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

fn known_shared(a: &Layers, b: &Layers) -> Result<Bytes, Overflow> {
    // A layer is stored once only where all below it are the same too.
    let common = a.digests.iter().zip(&b.digests).take_while(|(a, b)| a == b).count();
    // Any of an image's empty layers might be among the common ones.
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
    fn a_layer_counts_once_where_it_is_known_to_be_shared() {
        let total = |images| images_on_disk(&[record(images)]).unwrap().0;
        assert_eq!(total(vec![image("ab", &[100, 10]), image("ab", &[100, 10])]), 110);
        assert_eq!(total(vec![image("ab", &[100, 10]), image("ac", &[100, 20])]), 130);
        assert_eq!(total(vec![image("ab", &[100, 10]), image("cb", &[50, 10])]), 170);
        // One layer of each is empty, and it may be `b`: only `a` is sure to be shared.
        assert_eq!(total(vec![image("abc", &[100, 10]), image("abd", &[100, 10])]), 120);
    }
}
