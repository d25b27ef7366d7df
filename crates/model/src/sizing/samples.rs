//! Made-up results for unit tests.

use units::{Bytes, Growth, Percent, Span};

use super::fill_requests;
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
        size_rw: usage,
        on_disk: usage,
        tails,
        ..Default::default()
    }
}

pub fn record(services: Vec<ServiceRecord>) -> Record {
    let mut record = Record {
        format: FORMAT,
        workload: "sample".into(),
        workload_hash: String::new(),
        workload_file: None,
        background: None,
        pin: None,
        variables: Default::default(),
        given_variables: None,
        complete: true,
        measured_at: jiff::Timestamp::UNIX_EPOCH,
        layersize_version: String::new(),
        engine: EngineRecord { storage_driver: "overlay2".into(), ..Default::default() },
        observation: None,
        policy: POLICY,
        node: Some(Node {
            disk: size("200Gi"),
            allocatable_disk: size("180Gi"),
            allocatable_memory: size("234Gi"),
            images: Some(size("100GB")),
            pins: None,
            disk_setting: None,
            eviction_threshold: Percent::TEN,
            samples: 1,
            max_pods: Node::default_max_pods(),
            inodes: None,
        }),
        omitted_services: Vec::new(),
        services,
        pods: Vec::new(),
    };
    fill_requests(&mut record).unwrap();
    record
}
