//! Runs a service's repeated probes, as the kubelet does for as long as the container runs.

use std::cell::Cell;
use std::time::Duration;

use agent::Job;
use futures_util::future::try_join_all;
use model::record::{Failure, FailureKind};
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval};
use workload::{DEFAULT_TIME_TO_GET_READY, RepeatedProbe};

use super::container::MeasuredContainer;
use super::step::program_not_found;
use crate::backend::{JobOutput, OutputEnd, Sandbox};

/// This much of a probe's output holds the error of a program that could not be started.
const KEPT_OUTPUT: usize = 4096;
/// The time limit of a run that only has to show whether the probe starts.
const LAST_TRY: Duration = Duration::from_secs(1);

/// Says whether the container's liveness and readiness probes should be running. They should not
/// until its startup probe has passed.
pub type ProbeSwitch = watch::Sender<bool>;

/// Whether a probe's program has ever run. One miss proves nothing, since the container may still
/// be installing it.
#[derive(Clone, Copy, Default)]
enum Outcome {
    #[default]
    Unknown,
    MissingSince(Instant),
    HasRun,
}

struct Prober<'a, 'pod, S> {
    container: &'a MeasuredContainer<'pod, S>,
    probe: &'a RepeatedProbe,
    outcome: Cell<Outcome>,
}

/// Runs `work`, and meanwhile repeats the container's probes whenever `switch` is on. Fails if a
/// probe never starts, since what it would write is then missing.
pub async fn with_probes(
    container: &MeasuredContainer<'_, impl Sandbox>,
    switch: &ProbeSwitch,
    work: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let prober = |probe| Prober { container, probe, outcome: Cell::default() };
    let probers: Vec<_> = container.service.probes.iter().map(prober).collect();
    let repeat_all = async {
        try_join_all(probers.iter().map(|prober| prober.repeat(switch))).await?;
        std::future::pending().await
    };
    tokio::select! {
        outcome = work => outcome?,
        failure = repeat_all => return failure,
    }
    for prober in &probers {
        prober.require_a_start().await?;
    }
    Ok(())
}

impl<S: Sandbox> Prober<'_, '_, S> {
    async fn repeat(&self, switch: &ProbeSwitch) -> Result<(), Failure> {
        let mut is_on = switch.subscribe();
        let mut ticks = interval(self.probe.period.duration());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while is_on.wait_for(|is_on| *is_on).await.is_ok() {
            ticks.tick().await;
            if *is_on.borrow() {
                self.run_once(self.probe.timeout.duration()).await?;
            }
        }
        Ok(())
    }

    async fn run_once(&self, limit: Duration) -> Result<(), Failure> {
        let command = &self.probe.command;
        let job = Job { argv: command.argv(), limit: Some(limit), ..Job::default() };
        let mut output = JobOutput { end: &mut OutputEnd::new(KEPT_OUTPUT), log: None };
        let sandbox = self.container.sandbox();
        let exit = match Box::pin(sandbox.exec(job, &mut output)).await {
            Ok(exit) => exit,
            Err(failure) if failure.kind == FailureKind::Setup => return Err(failure),
            // A broken container or engine fails the steps too, and with a better message.
            Err(_) => return Ok(()),
        };
        // The exit code is ignored, since only what a probe writes matters here.
        let is_missing =
            exit.never_started || program_not_found(command, exit, &output.end.text()).is_some();
        match self.outcome.get() {
            _ if !is_missing => self.outcome.set(Outcome::HasRun),
            // No command starts in a container that is ending.
            Outcome::Unknown if !self.container.has_ended().await => {
                self.outcome.set(Outcome::MissingSince(Instant::now()))
            }
            Outcome::MissingSince(since)
                if since.elapsed() > DEFAULT_TIME_TO_GET_READY.duration() =>
            {
                return Err(self.failure());
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives a probe that has not run yet one last try, since the work may have ended before its
    /// first run did.
    async fn require_a_start(&self) -> Result<(), Failure> {
        if !matches!(self.outcome.get(), Outcome::HasRun) {
            self.run_once(LAST_TRY.min(self.probe.timeout.duration())).await?;
        }
        match self.outcome.get() {
            Outcome::MissingSince(_) => Err(self.failure()),
            Outcome::Unknown | Outcome::HasRun => Ok(()),
        }
    }

    fn failure(&self) -> Failure {
        let message = format!(
            "the probe `{}` cannot start: the container has no such program, or cannot run it. Mend \
             its `run`, or remove it from `probes`",
            self.probe.command.program()
        );
        Failure::new(FailureKind::Setup, message)
    }
}
