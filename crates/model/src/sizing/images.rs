//! What the measured images take of a node's disk.

use std::collections::HashMap;

use units::{Bytes, Overflow};

use crate::record::{Measured, Node, Record};

/// The images of some results, as a node stores them.
#[derive(Default)]
pub struct Images<'a> {
    parts: HashMap<Part<'a>, Bytes>,
    /// The largest image's compressed size, which a node holds at least while it pulls that image.
    pub largest_pull: Bytes,
    /// Whether some image has only its engine's size, which leaves out the slack in its blocks and
    /// its compressed copy.
    pub is_unsure: bool,
    is_incomplete: bool,
}

/// Something that a node stores once, however many images have it.
#[derive(PartialEq, Eq, Hash)]
enum Part<'a> {
    /// An unpacked layer is shared only with all the layers below it, so their digests name it too.
    Unpacked(&'a [String]),
    Compressed(&'a str),
    /// What the engine counts of the image with this id, beyond its layers.
    RestOf(&'a str),
}

impl<'a> Images<'a> {
    pub fn of(records: impl IntoIterator<Item = &'a Record>, node: &Node) -> Self {
        let services = records.into_iter().flat_map(|record| &record.services);
        let all: Vec<_> =
            services.filter_map(|one| Some((&one.evidence.image, one.measured()?))).collect();
        let mut images = Self { is_incomplete: all.is_empty(), ..Self::default() };
        let is_sized = |image: &Measured| image.image_bytes > Bytes::ZERO;
        let is_read = |image: &Measured| !image.image_layers.on_disk.is_empty();
        let read: HashMap<_, _> = all
            .iter()
            .filter(|(_, image)| is_read(image))
            .map(|(_, image)| (&image.image_id, *image))
            .collect();
        for (name, image) in &all {
            if let Some(image) = read.get(&image.image_id) {
                images.add_as_on_disk(image, node);
            } else if is_sized(image) {
                images.add_as_the_engine_counts(image);
            } else {
                // A cluster does not tell an image's size, but another result may have that image.
                images.is_incomplete |=
                    !all.iter().any(|other| other.0 == *name && is_sized(other.1));
            }
        }
        images
    }

    fn add_as_on_disk(&mut self, image: &'a Measured, node: &Node) {
        let layers = &image.image_layers;
        for (index, (digest, layer)) in layers.digests.iter().zip(&layers.on_disk).enumerate() {
            self.add(Part::Unpacked(&layers.digests[..=index]), layer.unpacked_bytes);
            if node.keeps_compressed {
                self.add(Part::Compressed(digest), layer.compressed_bytes);
            }
        }
        let pull = Bytes::saturating_total(layers.on_disk.iter().map(|one| one.compressed_bytes));
        self.largest_pull = self.largest_pull.max(pull);
    }

    fn add_as_the_engine_counts(&mut self, image: &'a Measured) {
        self.is_unsure = true;
        let layers = &image.image_layers;
        // Empty layers have a digest but no size. They are taken to be the lowest, so that no layer
        // counts as shared that might not be.
        let empty = layers.digests.len().saturating_sub(layers.sizes.len());
        let mut rest = image.image_bytes;
        for (index, size) in (empty..layers.digests.len()).zip(&layers.sizes) {
            self.add(Part::Unpacked(&layers.digests[..=index]), *size);
            rest = rest.above(*size);
        }
        self.add(Part::RestOf(&image.image_id), rest);
    }

    fn add(&mut self, part: Part<'a>, bytes: Bytes) {
        let known = self.parts.entry(part).or_default();
        *known = bytes.max(*known);
    }

    pub fn total(&self) -> Result<Bytes, Overflow> {
        Bytes::total(self.parts.values().copied())
    }

    /// Returns the total, unless some image has no size at all.
    pub fn whole_total(&self) -> Result<Option<Bytes>, Overflow> {
        if self.is_incomplete { Ok(None) } else { self.total().map(Some) }
    }
}

/// Returns how much of `node`'s disk the images take, or `None` if that is not known.
pub fn images_on_node(node: &Node, records: &[Record]) -> Result<Option<Bytes>, Overflow> {
    if node.images.is_some() {
        return Ok(node.images);
    }
    let Some(measured) = Images::of(records, node).whole_total()? else { return Ok(None) };
    let mut pins = Vec::<&Record>::new();
    for record in records.iter().filter(|record| !record.is_observed()) {
        if !pins.iter().any(|other| has_same_pin(record, other)) {
            pins.push(record);
        }
    }
    let mut largest_unshared = Bytes::ZERO;
    for pin in &pins {
        let others = records.iter().filter(|other| !has_same_pin(pin, other));
        largest_unshared = largest_unshared.max(measured.above(Images::of(others, node).total()?));
    }
    let unmeasured = u64::from(node.pins.unwrap_or(0)).saturating_sub(pins.len() as u64);
    measured.plus(largest_unshared.times(unmeasured)?).map(Some)
}

fn has_same_pin(one: &Record, other: &Record) -> bool {
    match (one.pin(), other.pin()) {
        (Some(pin), Some(other_pin)) => pin.matches(other_pin),
        (pin, other_pin) => pin == other_pin,
    }
}

#[cfg(test)]
mod tests {
    use super::super::samples::{measured, record, service};
    use super::*;
    use crate::record::{LayerOnDisk, Layers, MeasuredRun, Run, ServiceRecord};

    /// Each letter of `digests` is a layer.
    fn image(digests: &str, sizes: &[u64]) -> ServiceRecord {
        let mut service = service(digests, "0", vec![]);
        service.evidence.image = digests.into();
        *measured(&mut service) = Measured {
            image_id: digests.into(),
            image_bytes: Bytes(sizes.iter().sum()),
            image_layers: Layers {
                digests: digests.chars().map(String::from).collect(),
                sizes: sizes.iter().copied().map(Bytes).collect(),
                on_disk: Vec::new(),
            },
            ..Measured::default()
        };
        service
    }

    /// Each layer takes `blocks` unpacked, and a tenth of that compressed.
    fn read_image(digests: &str, blocks: &[u64]) -> ServiceRecord {
        let mut service = image(digests, &[1]);
        let layer = |bytes: &u64| LayerOnDisk {
            unpacked_bytes: Bytes(*bytes),
            compressed_bytes: Bytes(bytes / 10),
        };
        measured(&mut service).image_layers.on_disk = blocks.iter().map(layer).collect();
        service
    }

    fn node() -> Node {
        Node { images: None, ..record(vec![]).node.unwrap() }
    }

    fn total(images: Vec<ServiceRecord>, node: &Node) -> (u64, bool) {
        let records = [record(images)];
        let images = Images::of(&records, node);
        (images.total().unwrap().0, images.is_unsure)
    }

    #[test]
    fn pins_count_as_their_union_and_each_further_one_as_what_one_does_not_share() {
        let at_pin = |pin: &str, image| Record {
            run: Run::Measured(MeasuredRun { pin: pin.parse().ok(), ..Default::default() }),
            ..record(vec![image])
        };
        let mut records = vec![
            at_pin("aaaaaaa", read_image("ab", &[1000, 100])),
            at_pin("aaaaaaa0", read_image("ac", &[1000, 100])),
            at_pin("bbbbbbb", read_image("ad", &[1000, 100])),
        ];
        let with_pins = |pins, records: &[Record]| {
            images_on_node(&Node { pins, ..node() }, records).unwrap().map(|bytes| bytes.0)
        };
        let union = 1100 + 3 * 110;
        assert_eq!([None, Some(2)].map(|pins| with_pins(pins, &records)), [Some(union); 2]);
        assert_eq!(with_pins(Some(5), &records), Some(union + 3 * 220));
        assert_eq!(with_pins(Some(3), &records[..1]), Some(3 * 1210));

        records.push(record(vec![image("from a cluster", &[])]));
        assert_eq!(with_pins(None, &records), None);
        let stated = Node { images: Some(Bytes(11_059_540_787)), ..node() };
        assert_eq!(images_on_node(&stated, &records), Ok(stated.images));
    }

    #[test]
    fn a_compressed_layer_is_shared_anywhere_and_an_unpacked_one_only_from_the_bottom() {
        let images = || vec![read_image("ab", &[1000, 100]), read_image("cb", &[500, 100])];
        assert_eq!(total(images(), &node()), (1700 + 160, false));
        assert_eq!(total(images(), &Node { keeps_compressed: false, ..node() }), (1700, false));
    }

    #[test]
    fn the_engines_figure_is_unsure_and_shares_only_what_is_certain() {
        let beside_ab = |other| total(vec![image("ab", &[100, 10]), other], &node());
        assert_eq!(beside_ab(image("ab", &[100, 10])), (110, true));
        assert_eq!(beside_ab(image("ac", &[100, 20])), (130, true));
        assert_eq!(beside_ab(image("cb", &[50, 10])), (170, true));
        assert_eq!(beside_ab(read_image("ab", &[200, 100])), (330, false));
        // One layer of each is empty, and it may be `b`: only `a` is sure to be shared.
        let with_empty_layers = vec![image("abc", &[100, 10]), image("abd", &[100, 10])];
        assert_eq!(total(with_empty_layers, &node()).0, 120);
    }
}
