//! Takes one pod from nothing to its records.

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::assemble::{self, Learned, MeasuredPod};
use super::coordinator::PodCoordinator;
use super::service::measure_service;
use super::settings::Run;
use crate::backend::{Backend, PodSandbox};
use crate::workload::Pod;

pub async fn measure_pod(
    backend: &impl Backend,
    pod: &Pod<'_>,
    run: Run<'_>,
    interrupt: &CancellationToken,
) -> MeasuredPod {
    let coordinator = PodCoordinator::new(pod, interrupt);
    let opened = coordinator.stop.run_until_cancelled(backend.open(pod)).await;
    let learned = match opened.unwrap_or_else(|| Err(coordinator.why_stopped())) {
        Ok(sandbox) => {
            let services = pod.services.iter();
            let services = services
                .map(|service| measure_service(backend, &sandbox, service, &coordinator, run));
            let learned = join_all(services).await;
            sandbox.close().await;
            learned
        }
        Err(failure) => {
            let failed = |_| Learned { failure: Some(failure.clone()), ..Learned::default() };
            pod.services.iter().map(failed).collect()
        }
    };
    let usage = coordinator.usage.borrow();
    let services = pod.services.iter().zip(learned).map(|(service, learned)| {
        assemble::service(service, backend.image_of(service), learned, &usage, run.redactor)
    });
    assemble::pod(pod, services.collect(), &usage)
}
