//! Takes a service through its start, its ordinary steps and its tails, in step with its group.

use std::collections::HashMap;
use std::slice;
use std::time::Duration;

use model::record::{
    Failure, FailureKind, LogPoint, LogRotation, PerFigure, Sampling, Trend, VolumeRecord,
};
use tokio::time::{Instant, sleep};
use units::Bytes;
use workload::{Action, LONGEST_WAIT_FOR_QUIET, ScheduledTail, Service, Step, StepOrigin, Tail};

use super::coordinator::{GroupCoordinator, Readiness, ServerState};
use super::recorder::{Recorded, StepRecorder};
use super::step::StepEnd;
use super::trends::{StepTime, closing_short_steps, trend};
use crate::backend::{OutputEnd, Sandbox};
use crate::sampling::Phase;

/// A server is not started again once it has ended this many times without the excuse that another
/// pod was still starting.
const MAX_UNEXCUSED_ENDS: u32 = 5;
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(8);

pub struct Execution<'a, 'pod, 'group, S> {
    recorder: StepRecorder<'a, 'pod, S>,
    service: &'a Service,
    in_group: &'a GroupCoordinator<'group>,
    done: Executed,
}

/// What running one service's steps has learned, however far they got.
#[derive(Default)]
pub struct Executed {
    pub recorded: Recorded,
    pub ordinary: Option<Phase>,
    /// What each tail added, by its name. The value is `None` for an optional tail whose command
    /// the image lacks.
    pub tails: HashMap<String, Option<Phase>>,
    pub trends: Vec<Trend>,
    pub entrypoint_ended: bool,
    pub log_rotation: LogRotation,
    /// How the container's log grew, up to the first restart that we caused.
    pub log_history: Option<Vec<LogPoint>>,
    pub sampling: PerFigure<Sampling>,
    pub volumes: Vec<VolumeRecord>,
}

impl<'a, 'pod, 'group, S: Sandbox> Execution<'a, 'pod, 'group, S> {
    pub fn new(
        recorder: StepRecorder<'a, 'pod, S>,
        in_group: &'a GroupCoordinator<'group>,
    ) -> Self {
        Self { service: recorder.container.service, recorder, in_group, done: Executed::default() }
    }

    pub async fn run(&mut self) -> Result<(), Failure> {
        let container = self.recorder.container;
        container.expect_the_end_in(&self.service.steps);
        start_up(&mut self.recorder, &self.in_group.readiness).await?;
        if self.service.role.is_long_running() {
            self.run_ordinary_steps().await?;
            self.run_tails().await?;
        }
        let has_ended = !container.is_alive().await?;
        self.done.entrypoint_ended |= has_ended && !self.service.may_end();
        let was_killed = container.sandbox().was_oom_killed().await;
        self.recorder.recorded.conditions.oom_unwatched = was_killed.is_none();
        self.recorder.require_no_oom(was_killed == Some(true))
    }

    /// All the services of a group run their ordinary steps at once.
    async fn run_ordinary_steps(&mut self) -> Result<(), Failure> {
        let service = self.service;
        let group = self.in_group.group;
        self.meet().await?;
        self.run_steps(&service.steps, None, self.last_counted_tail().is_none()).await?;
        if group.long_running().count() > 1 {
            // Another service's last step may have made this container write, so it is read once
            // more.
            self.meet().await?;
            self.recorder.sampler.read_afresh().await?;
            self.meet().await?;
        }
        // A tail may end or replace the main process, so this is the last chance to see whether it
        // has ended by itself.
        if !service.runs_to_end() && (service.may_end() || service.has_restarts()) {
            self.done.entrypoint_ended = !self.recorder.container.is_alive().await?;
        }
        let StepRecorder { container, in_pod, sampler, .. } = &self.recorder;
        in_pod.usage.borrow_mut().begin_tails();
        self.done.ordinary = Some(sampler.phase());
        let times = self.in_group.step_times.borrow();
        for time in times.iter().chain(&closing_short_steps(in_pod.pod, &times)) {
            let snapshots = sampler.snapshots_between(time.from, time.to);
            self.done.trends.extend(trend(in_pod.pod, time, snapshots, container.log_rotation));
        }
        Ok(())
    }

    /// Returns the position of the last counted tail that runs steps.
    fn last_counted_tail(&self) -> Option<usize> {
        let tails = self.in_group.group.measured_tails();
        tails.iter().rposition(|one| one.tail.counted && !one.tail.steps().is_empty())
    }

    /// Runs the tails of the whole group, one at a time. Every service is measured under each.
    async fn run_tails(&mut self) -> Result<(), Failure> {
        let last_counted = self.last_counted_tail();
        for (index, tail) in self.in_group.group.measured_tails().into_iter().enumerate() {
            self.recorder.sampler.begin_phase().await?;
            self.meet().await?;
            let is_last_counted = last_counted == Some(index);
            if tail.owner.name == self.service.name {
                self.run_own_tail(tail.tail, is_last_counted).await?;
            } else {
                self.watch_tail(tail, is_last_counted).await?;
            }
            // All services wait until each has taken its last reading, or the next tail's writes
            // would be counted in this one.
            self.meet().await?;
        }
        Ok(())
    }

    async fn run_own_tail(&mut self, tail: &Tail, is_last_counted: bool) -> Result<(), Failure> {
        let mut restarted = None;
        let mut is_absent = false;
        if let Some((count, ordinary)) = tail.restarts().zip(self.done.ordinary.as_ref()) {
            self.done.log_history = Some(self.recorder.sampler.log_history());
            restarted = Some(restart(&mut self.recorder, tail, count, ordinary).await?);
        } else {
            self.recorder.container.expect_the_end_in(tail.steps());
            let end = self.run_steps(tail.steps(), Some(tail), is_last_counted).await?;
            is_absent = end == StepEnd::Absent;
        }
        self.in_group.is_tail_absent.set(is_absent);
        self.meet().await?;
        let phase = restarted.unwrap_or_else(|| self.recorder.sampler.phase());
        self.done.tails.insert(tail.name.clone(), (!is_absent).then_some(phase));
        Ok(())
    }

    /// Measures this service while another runs its tail.
    async fn watch_tail(
        &mut self,
        ScheduledTail { owner, tail }: ScheduledTail<'_>,
        is_last_counted: bool,
    ) -> Result<(), Failure> {
        let in_group = self.in_group;
        let name = tail.name_beside(&owner.name);
        self.recorder.open_step("watch", Some(&name), false);
        let watch = async |_: &mut OutputEnd| {
            in_group.meet().await;
            Ok(if in_group.is_tail_absent.get() { StepEnd::Absent } else { StepEnd::Done })
        };
        let (end, _) = self.recorder.finish_step(watch, is_last_counted).await?;
        self.done.tails.insert(name, (end == StepEnd::Done).then(|| self.recorder.sampler.phase()));
        Ok(())
    }

    async fn meet(&mut self) -> Result<(), Failure> {
        self.recorder.sampler.during(self.in_group.meet()).await
    }

    /// Runs `steps` in order. `is_last_counted` says that no step after these counts towards the
    /// request.
    async fn run_steps(
        &mut self,
        steps: &[Step],
        tail: Option<&Tail>,
        is_last_counted: bool,
    ) -> Result<StepEnd, Failure> {
        for (index, step) in steps.iter().enumerate() {
            let from = Instant::now();
            let waited = step.only_watches();
            self.recorder.open_step(&step.name, tail.map(|tail| &tail.name), waited);
            let may_be_absent = index == 0 && tail.is_some_and(|tail| tail.optional);
            let run = self.recorder.step_run(step, may_be_absent);
            let may_be_last = is_last_counted && (may_be_absent || index + 1 == steps.len());
            let work = async |output: &mut OutputEnd| run.perform(output).await;
            let (end, to) = self.recorder.finish_step(work, may_be_last).await?;
            if end == StepEnd::Absent {
                return Ok(end);
            }
            if tail.is_none() {
                let service = self.service.name.clone();
                let time = StepTime { service, step: step.name.clone(), waited, from, to };
                self.in_group.step_times.borrow_mut().push(time);
            }
        }
        Ok(StepEnd::Done)
    }

    /// Closes any step that is still open, and stops the sampling. `volumes` are the image's
    /// `VOLUME`s.
    pub fn finish(self, volumes: &[String]) -> Executed {
        let Self { mut recorder, done, .. } = self;
        let recorded = recorder.take_recorded();
        if recorded.probe.is_none() {
            return Executed::default();
        }
        let sampler = &recorder.sampler;
        let watched = |path: &String| VolumeRecord {
            path: path.clone(),
            written: sampler.written_to_volume(path),
        };
        Executed {
            recorded,
            ordinary: done.ordinary.or_else(|| Some(sampler.phase())),
            log_rotation: recorder.container.log_rotation,
            log_history: done.log_history.or_else(|| Some(sampler.log_history())),
            sampling: sampler.sampling(),
            volumes: volumes.iter().map(watched).collect(),
            ..done
        }
    }
}

/// Starts the container, and runs its postStart hook and its startup and readiness checks. Where
/// all pods run at once, a server that ends before all are ready is started again.
pub async fn start_up(
    recorder: &mut StepRecorder<'_, '_, impl Sandbox>,
    readiness: &Readiness<'_>,
) -> Result<(), Failure> {
    let container = recorder.container;
    let service = container.service;
    let may_start_again = recorder.in_pod.pod.serves_others() && !service.is_idle();
    let mut unexcused_ends = 0;
    let mut back_off = FIRST_BACK_OFF;
    loop {
        let start = Instant::now();
        let Err(failure) = try_to_start(recorder, readiness).await else { return Ok(()) };
        if !may_start_again || readiness.has_settled() || !is_from_an_end(&failure, recorder).await
        {
            return Err(failure);
        }
        readiness.set(service, ServerState::Down);
        unexcused_ends += u32::from(!readiness.excuses_the_end_of(service, start));
        if unexcused_ends == MAX_UNEXCUSED_ENDS {
            return Err(failure);
        }
        let news = "ended before all pods were ready, so it is started again";
        recorder.run.progress.event(&service.name, news);
        recorder.forget_steps();
        recorder.replace_container().await?;
        sleep(back_off).await;
        back_off = (back_off * 2).min(LONGEST_BACK_OFF);
        readiness.set(service, ServerState::StartingSince(Instant::now()));
    }
}

async fn try_to_start(
    recorder: &mut StepRecorder<'_, '_, impl Sandbox>,
    readiness: &Readiness<'_>,
) -> Result<(), Failure> {
    let container = recorder.container;
    let service = container.service;
    recorder.start().await?;
    for step in &service.start_up {
        // The kubelet begins its other probes once the startup probe has passed.
        recorder.probe_switch.send_replace(step.origin == StepOrigin::Ready);
        recorder.open_step(&step.name, None, false);
        let work = recorder.step_run(step, false);
        recorder.finish_step(async |output| work.perform(output).await, false).await?;
        if step.origin == StepOrigin::PostStart && service.role.is_main() {
            recorder.in_pod.let_later_containers_start(service);
        }
    }
    readiness.set(service, ServerState::ReadySince(Instant::now()));
    if !service.role.is_long_running() {
        return Ok(());
    }
    recorder.probe_switch.send_replace(true);
    recorder.in_pod.let_later_containers_start(service);
    if readiness.has_settled() {
        return Ok(());
    }
    let until_all_are_ready = async {
        tokio::select! {
            () = readiness.wait_until_settled() => Ok(()),
            ended = container.end() => {
                let message = "the container ended before the other pods were ready. If it is a \
                               Job, give it a step of wait = \"end\"";
                ended.and(Err(Failure::new(FailureKind::ContainerStopped, message)))
            }
        }
    };
    recorder.sampler.during(until_all_are_ready).await?
}

/// Says whether `failure` came of the container's end. A failed postStart hook counts, since the
/// kubelet ends the container for that.
async fn is_from_an_end(failure: &Failure, recorder: &StepRecorder<'_, '_, impl Sandbox>) -> bool {
    use FailureKind::*;
    match failure.kind {
        ExitCode => true,
        ContainerStopped | Engine | ReadingsLost => {
            if failure.kind != ContainerStopped {
                recorder.container.sandbox().wait_for_late_status().await;
            }
            // An engine that could not start the container at all also says that it is not running.
            let may_have_run = recorder.container.has_started()
                || recorder.container.service.main.uses_image_entrypoint();
            may_have_run && recorder.container.has_ended().await
        }
        _ => false,
    }
}

/// Starts the container `count` more times, and returns the disk use that was seen meanwhile. Its
/// `rise` is what restarts add to the peak of `ordinary`.
///
/// The kubelet charges a restarted container for its fresh layer, for its emptyDirs, which keep
/// their files, and for the log of the one container before it.
pub async fn restart(
    recorder: &mut StepRecorder<'_, '_, impl Sandbox>,
    tail: &Tail,
    count: u32,
    ordinary: &Phase,
) -> Result<Phase, Failure> {
    let service = recorder.container.service;
    let until_quiet =
        Step::implied(StepOrigin::Steps, Action::WaitForQuiet, LONGEST_WAIT_FOR_QUIET);
    let watch = first_wait(service).unwrap_or(&until_quiet);
    let mut largest_layer = Bytes::ZERO;
    let mut largest_size_rw = Bytes::ZERO;
    let mut largest_log = ordinary.peak_of_logs;
    for number in 1..=count {
        recorder.open_step(&format!("restart {number}"), Some(&tail.name), watch.only_watches());
        recorder.replace_container().await?;
        recorder.container.expected_exit_code.set(0);
        recorder.container.expect_the_end_in(slice::from_ref(watch));
        recorder.start().await?;
        let steps = service.start_up.iter().chain([watch]);
        let steps: Vec<_> = steps.map(|step| recorder.step_run(step, false)).collect();
        let probe_switch = recorder.probe_switch;
        let work = async |output: &mut OutputEnd| {
            for run in steps {
                let is_past_startup =
                    matches!(run.step.origin, StepOrigin::Ready | StepOrigin::Steps);
                probe_switch.send_replace(is_past_startup);
                run.perform(output).await?;
            }
            Ok(StepEnd::Done)
        };
        recorder.finish_step(work, false).await?;
        let seen = recorder.sampler.phase();
        largest_layer = largest_layer.max(seen.peak_of_layer);
        largest_log = largest_log.max(seen.peak_of_logs);
        let size_rw = recorder.sampler.step().size_rw.map(|usage| usage.peak);
        largest_size_rw = largest_size_rw.max(size_rw.unwrap_or_default());
    }

    let phase = recorder.sampler.phase();
    let is_charged =
        |path: &str| service.watched.iter().any(|dir| dir.path == path && dir.is_charged);
    let charged_dirs = phase.empty_dirs.iter().filter(|dir| is_charged(&dir.path));
    let on_disk = Bytes::saturating_total(charged_dirs.map(|dir| dir.peak).chain([
        largest_layer.above(ordinary.peak_of_layer),
        // Both the earlier log and the current one may be as large as any that was seen.
        largest_log,
        largest_log.above(ordinary.peak_of_logs),
    ]));
    let rise = PerFigure {
        on_disk: phase.rise.on_disk.and(Some(on_disk)),
        size_rw: phase
            .rise
            .size_rw
            .and(ordinary.usage.size_rw)
            .map(|usage| largest_size_rw.above(usage.peak)),
    };
    Ok(Phase { rise, ..phase })
}

/// Returns the first of the service's ordinary steps if that only waits, since it then says how
/// long a start of the main process takes.
fn first_wait(service: &Service) -> Option<&Step> {
    service.steps.first().filter(|step| step.only_watches() || step.waits_for_the_end())
}
