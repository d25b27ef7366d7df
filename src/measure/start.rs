//! Starts a service's container with its readers in place, and so chooses the basis.

use super::diagnosis::fail;
use super::execution::Execution;
use super::logs::LogMeter;
use super::probe::Target;
use super::sampler::Sampler;
use super::{ProbeChoice, Subject};
use crate::engine::{Container, ContainerSpec, Role};
use crate::record::{Failure, FailureKind, ServiceRecord};
use crate::workload::MainProcess;

pub fn spec(Subject { run, service, image }: Subject<'_>) -> ContainerSpec<'_> {
    let (entrypoint, args) = match &service.main {
        MainProcess::Idle(argv) => (Some(argv.clone()), None),
        MainProcess::Entrypoint { args } => (None, args.clone()),
    };
    ContainerSpec {
        service: &service.name,
        image,
        entrypoint,
        args,
        env: &service.env,
        scratch: &service.empty_dirs,
        role: Role::Measured {
            user: service.user.clone(),
            workdir: service.workdir.clone(),
            memory: service.policy.memory,
            network: service.network.clone(),
            runtime: service.runtime.clone(),
            keep: run.options.keep,
        },
    }
}

pub async fn start<'a>(
    subject: Subject<'a>,
    container: &Container,
    record: &mut ServiceRecord,
) -> Result<Execution<'a>, Failure> {
    let Subject { run, service, .. } = subject;
    let logs = LogMeter::attach(container, service.is_idle(), run.redactor.new_tail()).await?;
    let open_probe = async || {
        let gone = || fail(FailureKind::ContainerStopped, "the container was removed from outside");
        let state = container.state().await?.ok_or_else(gone)?;
        Ok::<_, Failure>(Target { subject, container, state: &state }.open().await)
    };
    // An entrypoint writes from its first moment. The containerd store shows a layer only while
    // its container runs, so there we hold the entrypoint still until we can watch.
    let probe = if !run.engine.facts.record.containerd_store {
        let probe = open_probe().await?;
        container.start().await?;
        probe
    } else if service.is_idle() {
        container.start().await?;
        open_probe().await?
    } else {
        container.start().await?;
        container.while_paused(open_probe()).await??
    };
    let inbox = match (probe, run.options.probe) {
        (Ok((kind, inbox)), _) => {
            record.probe = Some(kind);
            Some(inbox)
        }
        (Err(reason), ProbeChoice::Only(_)) => {
            return Err(fail(FailureKind::Setup, format!("--probe cannot be used here: {reason}")));
        }
        (Err(reason), _) => {
            run.observer
                .event(&service.name, "only SizeRw can be read, so --min-free is not watched");
            record.basis_reason = Some(run.redactor.redact(&reason));
            None
        }
    };
    let sampler = Sampler::new(subject, container, inbox, logs);
    record.basis = sampler.basis;
    Ok(Execution::new(subject, container.clone(), sampler))
}
