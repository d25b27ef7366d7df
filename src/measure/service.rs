//! Takes one service from a fresh sandbox to its end.

use std::cell::OnceCell;

use super::assemble::Learned;
use super::diagnosis::{is_alive, root_cause, unless_paused};
use super::execution::Execution;
use super::settings::Run;
use super::together::Together;
use super::trees::size_trees;
use crate::backend::{Backend, PodSandbox, Sandbox};
use crate::record::FailureKind;
use crate::workload::Service;

pub async fn measure_service<'a>(
    backend: &impl Backend,
    pod: &impl PodSandbox,
    service: &'a Service,
    together: &Together<'a>,
    run: Run<'_>,
) -> Learned {
    // These live outside the work, so an interrupt at any await loses none of them.
    let (opened, mut learned, mut execution) = (OnceCell::new(), Learned::default(), None);
    let work = async {
        together.wait_for_turn(service).await;
        run.observer.event(&service.name, "starting");
        let sandbox = pod.open(service).await?;
        let sandbox = opened.get_or_init(|| sandbox);
        learned.trees = size_trees(sandbox, service, &backend.image_of(service).workdir).await?;
        let started = sandbox.start(run.redactor.new_output()).await?;
        learned.probe = Some(started.probe.clone());
        let execution = execution.insert(Execution::new(sandbox, service, together, started, run));
        match unless_paused(sandbox, execution.run()).await {
            Ok(()) => Ok(()),
            Err(symptom) => Err(root_cause(symptom, sandbox, service, run.redactor).await),
        }
    };
    let outcome = together.stop.run_until_cancelled(work).await;
    learned.failure = outcome.unwrap_or_else(|| Err(together.why_stopped())).err();
    if let Some(failure) = &mut learned.failure {
        together.fail(service);
        // Its neighbour's step may have failed only because this container had.
        if let Some(sandbox) =
            opened.get().filter(|_| failure.kind == FailureKind::Pod && execution.is_some())
            && let Err(stopped) = is_alive(sandbox, service).await
        {
            *failure = root_cause(stopped, sandbox, service, run.redactor).await;
        }
    }
    let volumes = backend.image_of(service).volumes;
    learned.executed = execution.map(|execution| execution.finish(&volumes));
    if let Some(sandbox) = opened.get().filter(|_| learned.failure.is_none()) {
        learned.kubelet =
            together.stop.run_until_cancelled(sandbox.ask_the_kubelet()).await.flatten();
    }
    run.observer.event(&service.name, if learned.failure.is_some() { "FAILED" } else { "done" });
    if let Some(sandbox) = opened.get() {
        learned.caveats = sandbox.caveats();
        let is_mid_step = learned.failure.as_ref().is_some_and(|f| f.kind != FailureKind::ExitCode);
        sandbox.close(is_mid_step).await;
    }
    if !service.role.lasts() && learned.failure.is_none() {
        together.end_turn(service);
    }
    learned
}
