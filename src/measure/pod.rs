//! Takes one pod from nothing to its records.

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::assemble::{self, Learned, MeasuredPod};
use super::service::measure_service;
use super::settings::Run;
use super::together::Together;
use crate::backend::{Backend, PodSandbox};
use crate::workload::Pod;

pub async fn measure_pod(
    backend: &impl Backend,
    pod: &Pod<'_>,
    run: Run<'_>,
    interrupt: &CancellationToken,
) -> MeasuredPod {
    let together = Together::new(pod, interrupt);
    let opened = together.stop.run_until_cancelled(backend.open(pod)).await;
    let learned = match opened.unwrap_or_else(|| Err(together.why_stopped())) {
        Ok(sandbox) => {
            let services = pod.services.iter();
            let services =
                services.map(|service| measure_service(backend, &sandbox, service, &together, run));
            let learned = join_all(services).await;
            sandbox.close().await;
            learned
        }
        Err(failure) => {
            let failed = |_| Learned { failure: Some(failure.clone()), ..Learned::default() };
            pod.services.iter().map(failed).collect()
        }
    };
    let ledger = together.ledger.borrow();
    let services = pod.services.iter().zip(learned).map(|(service, learned)| {
        assemble::service(service, backend.image_of(service), learned, &ledger, run.redactor)
    });
    assemble::pod(pod, services.collect(), &ledger)
}
