//! Measures all the pods of a workload.

use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::pod::measure_pod;
use super::redactor::Redactor;
use super::settings::Run;
use super::{Settings, assemble};
use crate::backend::{Backend, Observer};
use crate::record::Record;
use crate::workload::Workload;

/// A service that fails or is interrupted is recorded as such. Nothing is sized yet.
pub async fn measure(
    backend: &impl Backend,
    workload: &Workload,
    settings: Settings,
    observer: &dyn Observer,
    interrupt: &CancellationToken,
) -> Record {
    let (measured_at, redactor) = (jiff::Timestamp::now(), Redactor::for_workload(workload));
    let (run, slots) =
        (Run { settings, observer, redactor: &redactor }, Semaphore::new(settings.jobs));
    let pods = workload.pods();
    let pods = pods.iter().map(async |pod| {
        let _slot = interrupt.run_until_cancelled(slots.acquire()).await;
        measure_pod(backend, pod, run, interrupt).await
    });
    let pods = join_all(pods).await;
    assemble::record(workload, backend, measured_at, pods)
}
