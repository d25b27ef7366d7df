//! Takes a service through its ordinary steps and then its tails, which are rare work on top of
//! them. It keeps pace with the services that run beside it.

use std::collections::HashMap;

use model::record::{Failure, LogPoint, LogRotation, PerFigure, Sampling, Trend, VolumeRecord};
use tokio::time::Instant;
use workload::{ScheduledTail, Service, Step, Tail};

use super::group::GroupCoordinator;
use super::recorder::{Recorded, StepRecorder};
use super::restarts::restart;
use super::start_up::start_up;
use super::step::StepEnd;
use super::trends::{StepTime, closing_short_steps, trend};
use crate::backend::{OutputEnd, Sandbox};
use crate::sampling::Phase;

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
    /// The disk use that was seen over the service's ordinary steps, before any of its rare extra
    /// work.
    pub ordinary: Option<Phase>,
    /// What each tail, a piece of rare extra work, added when it ran, by its name. The value is
    /// `None` for an optional tail whose command the image lacks.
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

    /// Runs the service's ordinary steps, which come before any rare extra work. All the services
    /// that run at the same time do so at once.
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
        // The rare extra work that comes next may end or replace the main process, so this is the
        // last chance to see whether it has ended by itself.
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

    /// Returns the position of the last tail (a piece of rare extra work) that runs steps and
    /// counts towards the storage request.
    fn last_counted_tail(&self) -> Option<usize> {
        let tails = self.in_group.group.measured_tails();
        tails.iter().rposition(|one| one.tail.counted && !one.tail.steps().is_empty())
    }

    /// Runs the tails, which are rare extra work, of all the services that run at the same time.
    /// One tail runs at a time, and every service is measured under it.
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
            // All services wait until each has taken its last reading, or the writes of the next
            // piece of work would be counted in this one.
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

    /// Measures this service while `owner`, another service, runs the rare extra work of `tail`.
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
    /// storage request.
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

    /// Closes any step that is still open, and stops the sampling. `volumes` are the image's `VOLUME`s.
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
