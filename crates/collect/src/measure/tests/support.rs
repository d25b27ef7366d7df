//! Measures a workload on the fake backend.

use std::path::Path;

use model::record::{FailureKind, Record, ServiceRecord};
use model::sizing::{fill_requests, warnings};
use tokio_util::sync::CancellationToken;
use units::Bytes;
use workload::WorkloadFile;

use crate::backend::fake::Fake;
use crate::measure::{Settings, measure};

const SETTINGS: Settings = Settings { jobs: 1, max_size: Bytes(1_000_000), min_free: Bytes::ZERO };

/// Measures a workload of one service, `s`, whose TOML is `keys`. That text may go on to other
/// tables.
pub async fn run_until(fake: &Fake, keys: &str, interrupt: &CancellationToken) -> Record {
    run_file(fake, &format!("[services.s]\nimage = 'i'\n{keys}"), interrupt).await
}

/// Measures the workload whose TOML, but for its format and name, is `keys`.
pub async fn run_file(fake: &Fake, keys: &str, interrupt: &CancellationToken) -> Record {
    let text = format!("format = 1\nname = 'w'\n{keys}");
    let file = WorkloadFile::parse("w.toml", &text, Path::new("")).unwrap();
    let workload = file.build(&file.bind(None, &[]).unwrap(), &file.select(&[]).unwrap()).unwrap();
    let mut record = measure(fake, &workload, SETTINGS, fake, interrupt).await;
    fill_requests(&mut record).unwrap();
    record
}

pub async fn run(fake: &Fake, keys: &str) -> ServiceRecord {
    run_until(fake, keys, &CancellationToken::new()).await.services.remove(0)
}

pub fn peak_and_final(service: &ServiceRecord) -> (u64, u64) {
    assert_eq!(service.evidence.failure(), None);
    service.evidence.on_disk.map(|usage| (usage.peak.0, usage.r#final.0)).unwrap()
}

#[track_caller]
pub fn assert_fails(service: &ServiceRecord, kind: FailureKind, message: &str) {
    let failure = service.evidence.failure().unwrap();
    assert!(failure.kind == kind && failure.to_string().contains(message), "{failure:?}");
    assert_eq!(service.request.bytes, None);
}

/// Returns the doubts about `record`, each as `SERVICE: CODE`.
pub fn doubts(record: &Record) -> Vec<String> {
    let all = warnings(std::slice::from_ref(record)).unwrap().into_iter();
    let doubts = all.filter(|one| one.is_doubt());
    doubts.map(|one| format!("{}: {}", one.subject.unwrap_or_default(), one.code)).collect()
}
