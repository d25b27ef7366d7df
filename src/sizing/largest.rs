//! Over several results, each service takes its largest request.

use std::hash::Hash;

use indexmap::IndexMap;

use crate::record::{Record, ServiceRecord};
use crate::units::Bytes;

/// One service in one result.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub record: &'a Record,
    pub service: &'a ServiceRecord,
}

#[derive(Debug)]
pub struct Largest<'a> {
    /// `None` if any source failed: the one that failed may have been the largest.
    pub request: Option<Bytes>,
    /// The source of the request, or the one that failed.
    pub set_by: Source<'a>,
    pub sources: Vec<Source<'a>>,
}

impl<'a> Source<'a> {
    pub fn all(records: &'a [Record]) -> impl Iterator<Item = Self> {
        records
            .iter()
            .flat_map(|record| record.services.iter().map(move |service| Self { record, service }))
    }
}

/// For each service's name, in the order of first appearance.
pub fn largest_requests(records: &[Record]) -> Vec<Largest<'_>> {
    largest_by(records, |service| Some(service.name.clone())).into_values().collect()
}

/// Groups services by `key`, and leaves out those that have none.
pub fn largest_by<K: Hash + Eq>(
    records: &[Record],
    key: impl Fn(&ServiceRecord) -> Option<K>,
) -> IndexMap<K, Largest<'_>> {
    let rank = |s: &ServiceRecord| (s.request_bytes.is_none(), s.request_bytes, s.tail_bytes);
    let mut groups = IndexMap::new();
    for source in Source::all(records) {
        let Some(key) = key(source.service) else { continue };
        let group =
            groups.entry(key).or_insert(Largest { request: None, set_by: source, sources: vec![] });
        if rank(source.service) > rank(group.set_by.service) {
            group.set_by = source;
        }
        group.request = group.set_by.service.request_bytes;
        group.sources.push(source);
    }
    groups
}
