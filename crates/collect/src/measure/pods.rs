//! Creates, measures and removes the pods that run at the same time, and returns their records.

use futures_util::future::join_all;
use model::record::Failure;
use tokio_util::sync::CancellationToken;
use workload::{Group, Pod};

use super::assemble::{self, Learned, MeasuredPod};
use super::coordinator::PodCoordinator;
use super::group::GroupCoordinator;
use super::service::measure_service;
use super::settings::Run;
use crate::backend::{Backend, PodSandbox};

pub async fn measure_group(
    backend: &impl Backend,
    group: &Group<'_>,
    run: Run<'_>,
    interrupt: &CancellationToken,
) -> Vec<MeasuredPod> {
    let coordinator = GroupCoordinator::new(group, interrupt);
    let opened =
        join_all(group.pods.iter().map(|pod| unless_stopped(pod, &coordinator, backend.open(pod))))
            .await;
    let mut hosts = Vec::new();
    for (pod, sandbox) in group.pods.iter().zip(&opened) {
        if let Some(address) = sandbox.as_ref().ok().and_then(PodSandbox::address) {
            hosts.extend(pod.hostnames().into_iter().map(|name| (name, address)));
        }
    }
    let pods = group.pods.iter().zip(&opened).map(async |(pod, sandbox)| {
        let in_pod = PodCoordinator::new(pod);
        let work = async {
            let sandbox = sandbox.as_ref().map_err(Clone::clone)?;
            if pod.is_together {
                unless_stopped(pod, &coordinator, sandbox.learn_of(&hosts)).await?;
            }
            let services = pod.services.iter().map(|service| {
                measure_service(backend, sandbox, service, &in_pod, &coordinator, run)
            });
            Ok(join_all(services).await)
        };
        let learned = work.await.unwrap_or_else(|failure: Failure| {
            let failed = |_| Learned { failure: Some(failure.clone()), ..Learned::default() };
            pod.services.iter().map(failed).collect()
        });
        let usage = in_pod.usage.borrow();
        let services = pod.services.iter().zip(learned).map(|(service, learned)| {
            assemble::service(service, backend.image_of(service), learned, &usage, run)
        });
        assemble::pod(pod, services.collect(), &usage)
    });
    let measured = join_all(pods).await;
    for sandbox in opened.iter().flatten() {
        sandbox.close().await;
    }
    measured
}

/// Runs `work`, a part of setting up `pod`, unless the run has been stopped. If it fails, the pods
/// that run at the same time are stopped too.
async fn unless_stopped<'a, T>(
    pod: &Pod<'a>,
    coordinator: &GroupCoordinator<'a>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let outcome = coordinator.stop.run_until_cancelled(work).await;
    let outcome = outcome.unwrap_or_else(|| Err(coordinator.why_stopped(pod)));
    outcome.inspect_err(|_| coordinator.fail(pod.services[0]))
}
