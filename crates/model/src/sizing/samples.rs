//! Made-up results for the tests of every crate.

use units::{Bytes, Growth, Overflow, Percent, Span};

use super::{Capacity, Keys, fill_requests, needs_of};
use crate::record::*;

pub const POLICY: Policy = Policy::DEFAULT;

pub fn size(text: &str) -> Bytes {
    text.parse().unwrap()
}

pub fn declared(bytes: &str) -> TailRecord {
    TailRecord {
        name: "declared".into(),
        kind: TailKind::Declared,
        counted: true,
        reason: None,
        absent: false,
        path: None,
        bytes: PerFigure::from_fn(|_| Some(size(bytes))),
        projection: None,
        restarts: None,
        empty_dirs: Vec::new(),
        breakdown: None,
    }
}

pub fn tree(path: &str, bytes: &str) -> TailRecord {
    TailRecord { kind: TailKind::CopyUp, path: Some(path.into()), ..declared(bytes) }
}

pub fn service(name: &str, peak: &str, tails: Vec<TailRecord>) -> ServiceRecord {
    let peak = size(peak);
    let usage = Some(Usage { peak, peak_at_ms: Span(0), r#final: peak, growth: Growth(0) });
    let policy =
        ServicePolicy { memory: Some(size("32Gi")), pods_per_sample: 1, ..Default::default() };
    ServiceRecord {
        name: name.into(),
        policy,
        evidence: Evidence { size_rw: usage, on_disk: usage, tails, ..Default::default() },
        ..Default::default()
    }
}

pub fn record(services: Vec<ServiceRecord>) -> Record {
    let engine = EngineRecord { storage_driver: "overlay2".into(), ..Default::default() };
    let mut record = Record {
        node: Some(Node {
            disk: size("200Gi"),
            allocatable_disk: size("180Gi"),
            allocatable_memory: size("234Gi"),
            images: Some(size("100GB")),
            pins: None,
            keeps_compressed: true,
            disk_setting: None,
            eviction_threshold: Percent::TEN,
            samples: 1,
            max_pods: Node::default_max_pods(),
            inodes: None,
        }),
        pods: services.iter().map(ServiceRecord::as_a_pod).collect(),
        services,
        ..Record::new("sample", Run::Measured(MeasuredRun { engine, ..Default::default() }), POLICY)
    };
    fill_requests(&mut record).unwrap();
    record
}

pub fn capacity_of(records: &[Record]) -> Result<Option<Capacity>, Overflow> {
    Capacity::of(records, &needs_of(records, &Keys::default())?, &Default::default())
}

/// Returns what a measurement knows of `service`, to be changed.
pub fn measured(service: &mut ServiceRecord) -> &mut Measured {
    service.evidence.measured_mut().expect("a sample is a measurement")
}
