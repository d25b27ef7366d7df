//! Measures all the services of a workload.

use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::redactor::Redactor;
use super::service::ServiceRun;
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
    let slots = Semaphore::new(settings.jobs);
    let services = workload.services.iter().map(async |service| {
        let _slot = interrupt.run_until_cancelled(slots.acquire()).await;
        let run = ServiceRun { service, settings, observer, redactor: &redactor };
        let learned = run.measure(backend, interrupt).await;
        assemble::service(service, backend.image_of(service), learned, &redactor)
    });
    assemble::record(workload, backend.engine(), measured_at, join_all(services).await)
}
