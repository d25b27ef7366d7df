//! Measures a workload: each group, each pod and each service, from its creation to its removal.

use std::cell::OnceCell;

use futures_util::FutureExt;
use futures_util::future::join_all;
use model::record::{Failure, FailureKind, Record};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use workload::{Group, Pod, Service, Workload};

use super::assemble::{Learned, MeasuredPod};
use super::container::{MeasuredContainer, root_cause, unless_paused};
use super::coordinator::{GroupCoordinator, PodCoordinator, ServerState};
use super::execution::Execution;
use super::probes::{ProbeSwitch, with_probes};
use super::recorder::StepRecorder;
use super::redactor::Redactor;
use super::settings::Run;
use super::trees::size_trees;
use super::{Settings, assemble};
use crate::backend::{Backend, Inspector, PodSandbox, ProgressListener, Sandbox};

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

async fn measure_group(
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

/// Runs `work`, a part of setting up `pod`, unless the run has been stopped. If it fails, the whole
/// group is stopped.
async fn unless_stopped<'a, T>(
    pod: &Pod<'a>,
    coordinator: &GroupCoordinator<'a>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let outcome = coordinator.stop.run_until_cancelled(work).await;
    let outcome = outcome.unwrap_or_else(|| Err(coordinator.why_stopped(pod)));
    outcome.inspect_err(|_| coordinator.fail(pod.services[0]))
}

async fn measure_service<'a>(
    backend: &impl Backend,
    pod: &impl PodSandbox,
    service: &'a Service,
    in_pod: &PodCoordinator<'_>,
    in_group: &GroupCoordinator<'a>,
    run: Run<'_>,
) -> Learned {
    // These variables live outside `work`, so that an interrupt, which drops that future at any
    // await, loses none of them.
    let opened = OnceCell::new();
    let probe_switch = ProbeSwitch::default();
    let mut learned = Learned::default();
    let mut execution = None;
    let work = async {
        if !in_pod.pod.serves_others() {
            in_group.readiness.wait_until_settled().await;
        }
        in_pod.wait_for_earlier_containers(service).await;
        run.progress.event(&service.name, "starting");
        in_group.readiness.set(service, ServerState::StartingSince(Instant::now()));
        let sandbox = pod.open(service).await?;
        let image = backend.image_of(service);
        let container = opened.get_or_init(|| {
            MeasuredContainer::new(
                service,
                sandbox,
                Box::new(|| pod.open(service).boxed_local()),
                service.workdir.clone().unwrap_or(image.workdir),
                run.workload.log_rotation.or(image.log_rotation).unwrap_or_default(),
                run.redactor.new_output(),
            )
        });
        learned.trees = size_trees(container).await?;
        let recorder = StepRecorder::new(container, in_pod, &probe_switch, run);
        let execution = execution.insert(Execution::new(recorder, in_group));
        let look =
            async |question| container.sandbox().inspector().removed_but_open(question).await;
        let steps = with_probes(container, &probe_switch, execution.run());
        match unless_paused(container, container.open_files.during(look, steps)).await {
            Ok(()) => Ok(()),
            Err(symptom) => Err(root_cause(symptom, container, run.redactor).await),
        }
    };
    // The future is boxed because it is large, and there is one for each service.
    let outcome = in_group.stop.run_until_cancelled(Box::pin(work)).await;
    learned.failure = outcome.unwrap_or_else(|| Err(in_group.why_stopped(in_pod.pod))).err();
    if let Some(failure) = &mut learned.failure {
        in_group.fail(service);
        // If another container of the pod failed, the real cause may be that this container had
        // stopped.
        if failure.kind == FailureKind::Pod
            && let Some(container) = opened.get()
            && container.has_started()
            && let Err(stopped) = container.is_alive().await
        {
            *failure = root_cause(stopped, container, run.redactor).await;
        }
    }
    let volumes = backend.image_of(service).volumes;
    if let Some(execution) = execution {
        learned.executed = execution.finish(&volumes);
    }
    if learned.failure.is_none()
        && let Some(container) = opened.get()
    {
        let sandbox = container.sandbox();
        learned.kubelet =
            in_group.stop.run_until_cancelled(sandbox.ask_the_kubelet()).await.flatten();
    }
    run.progress.event(&service.name, if learned.failure.is_some() { "FAILED" } else { "done" });
    if let Some(container) = opened.get() {
        learned.executed.recorded.conditions.removed_but_open = container.open_files.largest();
        let is_mid_step =
            learned.failure.as_ref().is_some_and(|failure| failure.kind != FailureKind::ExitCode);
        container.sandbox().close(is_mid_step).await;
    }
    if !service.role.is_long_running() && learned.failure.is_none() {
        in_pod.let_later_containers_start(service);
    }
    learned
}
