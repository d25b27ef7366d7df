//! Takes one service from a fresh sandbox to its end.

use std::cell::OnceCell;

use tokio_util::sync::CancellationToken;

use super::Settings;
use super::assemble::Learned;
use super::diagnosis::root_cause;
use super::execution::Execution;
use super::redactor::Redactor;
use super::trees::size_trees;
use crate::backend::{Backend, Observer, Sandbox};
use crate::record::{Failure, FailureKind};
use crate::workload::Service;

pub struct ServiceRun<'a> {
    pub service: &'a Service,
    pub settings: Settings,
    pub observer: &'a dyn Observer,
    pub redactor: &'a Redactor,
}

impl ServiceRun<'_> {
    pub async fn measure(&self, backend: &impl Backend, interrupt: &CancellationToken) -> Learned {
        let Self { service, settings, observer, redactor } = *self;
        // These live outside the work, so an interrupt at any await loses none of them.
        let (opened, mut learned, mut execution) = (OnceCell::new(), Learned::default(), None);
        let work = async {
            observer.event(&service.name, "starting");
            let sandbox = backend.open(service).await?;
            let sandbox = opened.get_or_init(|| sandbox);
            learned.trees =
                size_trees(sandbox, service, &backend.image_of(service).workdir).await?;
            let started = sandbox.start(redactor.new_output()).await?;
            learned.probe = Some(started.probe.clone());
            let execution = execution
                .insert(Execution::new(sandbox, service, started, settings, observer, redactor));
            match execution.run().await {
                Ok(()) => Ok(()),
                Err(symptom) => Err(root_cause(symptom, sandbox, service, redactor).await),
            }
        };
        let interrupted = || Err(Failure::new(FailureKind::Interrupted, "interrupted"));
        learned.failure =
            interrupt.run_until_cancelled(work).await.unwrap_or_else(interrupted).err();
        let volumes = backend.image_of(service).volumes;
        learned.executed = execution.map(|execution| execution.finish(&volumes));
        observer.event(&service.name, if learned.failure.is_some() { "FAILED" } else { "done" });
        if let Some(sandbox) = opened.get() {
            learned.caveats = sandbox.caveats();
            let is_mid_step =
                learned.failure.as_ref().is_some_and(|f| f.kind != FailureKind::ExitCode);
            sandbox.close(is_mid_step).await;
        }
        learned
    }
}
