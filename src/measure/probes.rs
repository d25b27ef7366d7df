//! Repeats a container's exec probes (liveness and readiness), as the kubelet does for as long as
//! the container runs.

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use super::container::MeasuredContainer;
use crate::agent::Job;
use crate::backend::{JobOutput, OutputEnd, Sandbox};
use crate::workload::RepeatedProbe;

/// Says whether the container's liveness and readiness probes should be running. They should not
/// until its startup probe has passed.
pub type ProbeSwitch = watch::Sender<bool>;

/// Runs `work`, and meanwhile repeats the container's liveness and readiness probes whenever
/// `switch` is on.
pub async fn with_probes<T>(
    container: &MeasuredContainer<'_, impl Sandbox>,
    switch: &ProbeSwitch,
    work: impl Future<Output = T>,
) -> T {
    let repeat_all = async {
        join_all(container.service.probes.iter().map(|probe| repeat(container, probe, switch)))
            .await;
        std::future::pending().await
    };
    tokio::select! {
        output = work => output,
        never = repeat_all => never,
    }
}

async fn repeat(
    container: &MeasuredContainer<'_, impl Sandbox>,
    probe: &RepeatedProbe,
    switch: &ProbeSwitch,
) {
    let mut is_on = switch.subscribe();
    let mut ticks = interval(probe.period.duration());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while is_on.wait_for(|is_on| *is_on).await.is_ok() {
        ticks.tick().await;
        if *is_on.borrow() {
            let job = Job { argv: probe.command.argv(), ..Job::default() };
            let mut output = JobOutput { end: &mut OutputEnd::new(0), log: None };
            // The outcome is ignored, since only what a kubelet's probe writes to disk matters
            // here. A broken container fails the steps too.
            let _ = container.sandbox().exec(job, &mut output).await;
        }
    }
}
