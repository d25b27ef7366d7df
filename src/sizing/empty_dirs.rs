//! What one emptyDir needs, apart from the rest of its pod.

use std::path::Path;

use super::Source;
use crate::record::{EmptyDirRecord, TailKind};
use crate::units::{Bytes, Overflow};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EmptyDirNeed {
    /// Its peak, and what the measured tails added to it. A lower `sizeLimit` evicts the pod.
    pub measured: Bytes,
    /// That, with the margin.
    pub with_margin: Bytes,
    /// The `sizeLimit` that the policy asks for.
    pub size_limit: Option<Bytes>,
}

impl EmptyDirNeed {
    /// `None` if this source has no figure for an emptyDir at `path`.
    pub fn of(Source { record, service }: Source, path: &str) -> Result<Option<Self>, Overflow> {
        let peak_in = |dirs: &[EmptyDirRecord]| {
            dirs.iter().find(|dir| Path::new(&dir.path) == Path::new(path)).map(|dir| dir.peak)
        };
        let Some(peak) = service.empty_dirs.as_deref().and_then(peak_in) else { return Ok(None) };
        let tails = || service.tails.iter().filter(|tail| service.adds(tail));
        let measured = Bytes::total(tails().filter_map(|t| peak_in(&t.empty_dirs)))?.plus(peak)?;
        // A declared tail does not say where its bytes go, so each emptyDir has room for it.
        let declared = tails().filter(|tail| tail.kind == TailKind::Declared);
        let worst_case = Bytes::total(declared.filter_map(|t| t.bytes.on_disk))?.plus(measured)?;
        let policy = record.policy;
        Ok(Some(Self {
            measured,
            with_margin: policy.margin.apply(measured)?,
            size_limit: policy.limit_for(policy.request(worst_case, None)?)?,
        }))
    }

    /// The pod and the name under which the emptyDir at `path` was measured as a shared one.
    pub fn shared_as<'a>(
        Source { service, .. }: Source<'a>,
        path: &str,
    ) -> Option<(&'a str, &'a str)> {
        let dir =
            service.empty_dirs.iter().flatten().find(|d| Path::new(&d.path) == Path::new(path))?;
        Some((service.pod_name(), dir.name.as_deref()?))
    }

    /// For two results of one container, or two containers that were measured with one directory.
    pub fn max(self, other: Self) -> Self {
        Self {
            measured: self.measured.max(other.measured),
            with_margin: self.with_margin.max(other.with_margin),
            size_limit: self.size_limit.max(other.size_limit),
        }
    }

    /// For two containers that were measured apart, and write to one directory.
    pub fn plus(self, other: Self) -> Result<Self, Overflow> {
        let limits = [self.size_limit, other.size_limit];
        let size_limit = Bytes::total(limits.into_iter().flatten())?;
        Ok(Self {
            measured: self.measured.plus(other.measured)?,
            with_margin: self.with_margin.plus(other.with_margin)?,
            size_limit: limits.iter().any(Option::is_some).then_some(size_limit),
        })
    }
}
