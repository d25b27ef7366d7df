//! Takes one service from a fresh container to its record.

use tokio_util::sync::CancellationToken;

use super::diagnosis::{fail, root_cause};
use super::execution::Execution;
use super::{Subject, staging, start, survey};
use crate::engine::Container;
use crate::record::{Failure, FailureKind, ServiceRecord};
use crate::workload::Tail;

/// All that is known so far. It lives outside the work, so an interrupt at any await loses none.
struct Progress<'a> {
    record: ServiceRecord,
    container: Option<Container>,
    execution: Option<Execution<'a>>,
}

pub async fn measure(subject: Subject<'_>, interrupt: &CancellationToken) -> ServiceRecord {
    let Subject { run, service, .. } = subject;
    let mut progress = Progress { record: blank_record(subject), container: None, execution: None };
    let outcome = interrupt.run_until_cancelled(progress.advance(subject)).await;
    let failure =
        outcome.unwrap_or_else(|| Err(fail(FailureKind::Interrupted, "interrupted"))).err();

    let Progress { mut record, container, execution } = progress;
    record.failure = failure
        .map(|failure| Failure { message: run.redactor.redact(&failure.message), ..failure });
    if let Some(execution) = execution {
        execution.finish(&mut record);
    }
    run.observer.event(&service.name, if record.failure.is_some() { "FAILED" } else { "done" });
    if let Some(container) = container.filter(|_| run.options.keep) {
        // A step that was cut short would go on filling the disk.
        if record.failure.as_ref().is_some_and(|failure| failure.kind != FailureKind::ExitCode) {
            container.kill().await;
        }
        run.observer.event(&service.name, &format!("kept container {:.12}", container.id));
    }
    // The run's clean-up removes what this leaves, and reports a failure.
    interrupt.run_until_cancelled(run.engine.remove_containers_of(Some(&service.name))).await;
    record
}

impl<'a> Progress<'a> {
    async fn advance(&mut self, subject: Subject<'a>) -> Result<(), Failure> {
        let Subject { run, service, .. } = subject;
        run.observer.event(&service.name, "starting");
        let container = self.container.insert(run.engine.create(start::spec(subject)).await?);
        survey::size_trees(subject, container, &mut self.record.tails).await?;
        staging::open_to_all(container, &service.empty_dirs).await?;
        let execution =
            self.execution.insert(start::start(subject, container, &mut self.record).await?);
        match execution.run(&mut self.record).await {
            Ok(()) => Ok(()),
            Err(symptom) => Err(root_cause(symptom, execution).await),
        }
    }
}

fn blank_record(Subject { run, service, image }: Subject) -> ServiceRecord {
    ServiceRecord {
        name: service.name.clone(),
        // For `run` this is the command, which may repeat a value of its environment.
        action: run.redactor.redact(&service.action),
        image: service.image.clone(),
        image_id: image.id.clone(),
        image_bytes: image.bytes,
        image_layers: image.layers.clone(),
        platform: image.platform.to_string(),
        runtime: service.runtime.as_ref().unwrap_or(&run.engine.facts.default_runtime).clone(),
        steps_hash: service.steps_hash.clone(),
        policy: service.policy.clone(),
        tails: service.tails.iter().map(Tail::blank_record).collect(),
        ..Default::default()
    }
}
