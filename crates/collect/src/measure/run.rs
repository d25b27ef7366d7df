//! Measures all the pods of a workload.

use futures_util::future::join_all;
use model::record::Record;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use workload::Workload;

use super::pods::measure_group;
use super::redactor::Redactor;
use super::settings::Run;
use super::{Settings, assemble};
use crate::backend::{Backend, ProgressListener};

/// Measures every service. One that fails or is interrupted is recorded as such. The record has no
/// requests yet.
pub async fn measure(
    backend: &impl Backend,
    workload: &Workload,
    settings: Settings,
    progress: &dyn ProgressListener,
    interrupt: &CancellationToken,
) -> Record {
    let measured_at = jiff::Timestamp::now();
    let redactor = Redactor::for_workload(workload);
    let run = Run { workload, settings, progress, redactor: &redactor };
    let slots = Semaphore::new(settings.jobs);
    let groups = workload.groups();
    let groups = groups.iter().map(async |group| {
        let _slot = interrupt.run_until_cancelled(slots.acquire()).await;
        measure_group(backend, group, run, interrupt).await
    });
    let pods = join_all(groups).await.concat();
    assemble::record(workload, backend, measured_at, pods)
}
