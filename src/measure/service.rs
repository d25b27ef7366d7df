//! Takes one service from a fresh sandbox to its end.

use std::cell::OnceCell;

use super::assemble::Learned;
use super::container::MeasuredContainer;
use super::coordinator::PodCoordinator;
use super::diagnosis::{root_cause, unless_paused};
use super::execution::Execution;
use super::settings::Run;
use super::trees::size_trees;
use crate::backend::logs::LogCounter;
use crate::backend::{Backend, PodSandbox, Sandbox};
use crate::record::FailureKind;
use crate::workload::Service;

pub async fn measure_service<'a>(
    backend: &impl Backend,
    pod: &impl PodSandbox,
    service: &'a Service,
    coordinator: &PodCoordinator<'a>,
    run: Run<'_>,
) -> Learned {
    // These three live outside `work`, so that an interrupt at any await loses none of them.
    let opened = OnceCell::new();
    let mut learned = Learned::default();
    let mut execution = None;
    let work = async {
        coordinator.wait_for_earlier_containers(service).await;
        run.progress.event(&service.name, "starting");
        let sandbox = pod.open(service).await?;
        let container = opened.get_or_init(|| MeasuredContainer {
            sandbox,
            service,
            log: LogCounter::new(run.redactor.new_output()),
            open_files: Default::default(),
            workdir: service.workdir.clone().unwrap_or(backend.image_of(service).workdir),
        });
        learned.trees = size_trees(container).await?;
        let started = container.sandbox.start(&container.log).await?;
        learned.probe = Some(started.probe.clone());
        learned.conditions = started.conditions.clone();
        let execution = execution.insert(Execution::new(container, coordinator, started, run));
        let steps = container.open_files.during(container.sandbox.inspector(), execution.run());
        match unless_paused(&container.sandbox, steps).await {
            Ok(()) => Ok(()),
            Err(symptom) => Err(root_cause(symptom, container, run.redactor).await),
        }
    };
    let outcome = coordinator.stop.run_until_cancelled(work).await;
    learned.failure = outcome.unwrap_or_else(|| Err(coordinator.why_stopped())).err();
    if let Some(failure) = &mut learned.failure {
        coordinator.fail(service);
        // A neighbour's step may have failed only because this container had stopped.
        if failure.kind == FailureKind::Pod
            && execution.is_some()
            && let Some(container) = opened.get()
            && let Err(stopped) = container.is_alive().await
        {
            *failure = root_cause(stopped, container, run.redactor).await;
        }
    }
    let volumes = backend.image_of(service).volumes;
    learned.executed = execution.map(|execution| execution.finish(&volumes));
    if learned.failure.is_none()
        && let Some(container) = opened.get()
    {
        let figure = coordinator.stop.run_until_cancelled(container.sandbox.ask_the_kubelet());
        learned.kubelet = figure.await.flatten();
    }
    run.progress.event(&service.name, if learned.failure.is_some() { "FAILED" } else { "done" });
    if let Some(container) = opened.get() {
        learned.conditions.removed_but_open = container.open_files.largest();
        let is_mid_step =
            learned.failure.as_ref().is_some_and(|failure| failure.kind != FailureKind::ExitCode);
        container.sandbox.close(is_mid_step).await;
    }
    if !service.role.is_long_running() && learned.failure.is_none() {
        coordinator.let_later_containers_start(service);
    }
    learned
}
