//! Over several results, each service takes its largest request.

use indexmap::IndexMap;

use crate::record::{Record, ServiceRecord};
use crate::units::{Bytes, Overflow};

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

impl<'a> Largest<'a> {
    /// `None` if there is no source.
    pub fn of(sources: Vec<Source<'a>>) -> Option<Self> {
        let rank = |s: &ServiceRecord| (s.request_bytes.is_none(), s.request_bytes, s.worst_case);
        // Reversed, so that the first of equals wins.
        let set_by = *sources.iter().rev().max_by_key(|source| rank(source.service))?;
        Some(Self { request: set_by.service.request_bytes, set_by, sources })
    }

    pub fn worst_case(&self) -> Option<Bytes> {
        self.request.and(self.sources.iter().filter_map(|source| source.service.worst_case).max())
    }

    /// The largest limit that any source's policy puts on `request`.
    pub fn limit_for(&self, request: Bytes) -> Result<Option<Bytes>, Overflow> {
        let mut limits = self.sources.iter().map(|source| source.record.policy.limit_for(request));
        limits.try_fold(None, |largest, limit| Ok(largest.max(limit?)))
    }
}

/// For each service's name, in the order of first appearance.
pub fn largest_requests(records: &[Record]) -> Vec<Largest<'_>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for source in Source::all(records) {
        groups.entry(&source.service.name).or_default().push(source);
    }
    groups.into_values().filter_map(Largest::of).collect()
}
