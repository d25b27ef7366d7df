//! Works out how much room one emptyDir needs, apart from the rest of its pod.

use std::path::Path;

use units::{Bytes, Overflow};

use super::Measurement;
use crate::record::{EmptyDirRecord, TailKind};

/// An emptyDir as one container mounts it.
#[derive(Clone, Debug)]
pub struct MountedEmptyDir {
    pub path: String,
    /// The name under which the containers of a pod shared it while they were measured.
    pub shared_name: Option<String>,
    pub need: EmptyDirNeed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EmptyDirNeed {
    /// The directory's ordinary peak, plus what rare extra work is known to add to it. A lower
    /// `sizeLimit` evicts the pod.
    pub measured: Bytes,
    /// The measured size times the policy's margin.
    pub with_margin: Bytes,
    /// The `sizeLimit` that the policy asks for.
    pub size_limit: Option<Bytes>,
}

/// Returns what each of the service's emptyDirs needs, or `None` if the result does not record a
/// separate peak for each.
pub fn mounted_empty_dirs(
    measurement: Measurement,
) -> Result<Option<Vec<MountedEmptyDir>>, Overflow> {
    let Some(directories) = &measurement.service.evidence.empty_dirs else { return Ok(None) };
    let mounted = directories.iter().map(|directory| {
        Ok(MountedEmptyDir {
            path: directory.path.clone(),
            shared_name: directory.name.clone(),
            need: EmptyDirNeed::of(measurement, directory)?,
        })
    });
    mounted.collect::<Result<_, _>>().map(Some)
}

impl EmptyDirNeed {
    fn of(
        Measurement { record, service, .. }: Measurement,
        directory: &EmptyDirRecord,
    ) -> Result<Self, Overflow> {
        let mut measured = directory.peak;
        let mut declared = Bytes::ZERO;
        for tail in service.evidence.tails.iter().filter(|tail| service.evidence.adds(tail)) {
            let is_this_one =
                |other: &&EmptyDirRecord| Path::new(&other.path) == Path::new(&directory.path);
            if let Some(added) = tail.empty_dirs.iter().find(is_this_one) {
                measured = measured.plus(added.peak)?;
            }
            // The user has stated a size for this rare extra work, but not where its bytes go. So
            // each emptyDir gets room for it.
            if tail.kind == TailKind::Declared && tail.empty_dirs.is_empty() {
                declared = declared.plus(tail.bytes.on_disk.unwrap_or_default())?;
            }
        }
        let policy = record.policy;
        let request = policy.request(measured.plus(declared)?, None)?;
        Ok(Self {
            measured,
            with_margin: policy.margin.apply(measured)?,
            size_limit: policy.limit_for(request)?,
        })
    }

    /// Takes the larger of two sizings of the same bytes: those of two results for one container,
    /// or of two containers that shared the directory while they were measured.
    pub fn max(self, other: Self) -> Self {
        Self {
            measured: self.measured.max(other.measured),
            with_margin: self.with_margin.max(other.with_margin),
            size_limit: self.size_limit.max(other.size_limit),
        }
    }

    /// Adds up the room for two containers that were measured apart, but write to one emptyDir in
    /// the deployed pod.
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

#[cfg(test)]
mod tests {
    use super::super::samples::{declared, record, service, size};
    use super::*;

    #[test]
    fn a_declared_tail_counts_as_measured_only_in_the_emptydir_that_it_names() {
        let directory =
            |path: &str, peak| EmptyDirRecord { path: path.into(), name: None, peak: size(peak) };
        let mut dump = declared("2Gi");
        dump.empty_dirs = vec![directory("/dumps", "2Gi")];
        let mut service = service("s", "2Mi", vec![dump, declared("5Gi")]);
        service.evidence.empty_dirs =
            Some(vec![directory("/dumps", "1Mi"), directory("/cache", "1Mi")]);
        let record = record(vec![service]);
        let measurement = Measurement::all_in(&record).next().unwrap();
        let mounted = mounted_empty_dirs(measurement).unwrap().unwrap();
        let measured: Vec<_> = mounted.iter().map(|dir| dir.need.measured).collect();
        assert_eq!(measured, [size("2049Mi"), size("1Mi")]);
    }
}
