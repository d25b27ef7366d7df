//! Measures one service, from the creation of its container to its removal.

use std::cell::OnceCell;

use futures_util::FutureExt;
use model::record::FailureKind;
use tokio::time::Instant;
use workload::Service;

use super::assemble::Learned;
use super::container::MeasuredContainer;
use super::coordinator::PodCoordinator;
use super::diagnosis::{root_cause, unless_paused};
use super::execution::Execution;
use super::group::GroupCoordinator;
use super::probes::{ProbeSwitch, with_probes};
use super::readiness::ServerState;
use super::recorder::StepRecorder;
use super::settings::Run;
use super::trees::size_trees;
use crate::backend::{Backend, Inspector, PodSandbox, Sandbox};

pub async fn measure_service<'a>(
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
