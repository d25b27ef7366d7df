//! Runs a started service's steps and measured tails, under its sampler.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use tokio::time::Instant;

use super::container::MeasuredContainer;
use super::coordinator::PodCoordinator;
use super::diagnosis::outliving_work;
use super::settings::Run;
use super::step::{StepEnd, StepRun};
use super::trends::{StepTime, trend};
use crate::backend::{OutputEnd, Sandbox, Started};
use crate::record::{Failure, FailureKind, PerFigure, Sampling, StepRecord, Trend, VolumeRecord};
use crate::sampling::{Phase, Sampler, Snapshot};
use crate::units::{Bytes, Span};
use crate::workload::{Action, ScheduledTail, Service, Step, Tail};

pub struct Execution<'a, 'pod, S> {
    container: &'a MeasuredContainer<'a, S>,
    service: &'a Service,
    coordinator: &'a PodCoordinator<'pod>,
    run: Run<'a>,
    sampler: Sampler<'a>,
    /// The name of the current step, which the progress line shows beside each size.
    activity: Rc<RefCell<String>>,
    open_step: Option<StepRecord>,
    done: Executed,
}

/// What an execution learned, however far it got.
#[derive(Default)]
pub struct Executed {
    pub steps: Vec<StepRecord>,
    /// The title of the step that failed or was interrupted, if there is one.
    pub unfinished_step: Option<String>,
    /// What was seen over the ordinary steps, which are all that come before the tails.
    pub ordinary: Option<Phase>,
    /// What each measured tail added, by its name. It is `None` for an optional tail whose command
    /// the image lacks.
    pub tails: HashMap<String, Option<Phase>>,
    pub trends: Vec<Trend>,
    pub entrypoint_ended: bool,
    pub outlived_step: Option<String>,
    pub oom_unwatched: bool,
    pub sampling: PerFigure<Sampling>,
    pub volumes: Vec<VolumeRecord>,
}

impl<'a, 'pod, S: Sandbox> Execution<'a, 'pod, S> {
    pub fn new(
        container: &'a MeasuredContainer<'a, S>,
        coordinator: &'a PodCoordinator<'pod>,
        started: Started,
        run: Run<'a>,
    ) -> Self {
        let service = container.service;
        let activity = Rc::new(RefCell::new("starting".to_owned()));
        let shown_activity = activity.clone();
        let guard = move |snapshot: &Snapshot, size: Bytes, free: Option<Bytes>| {
            coordinator.note(service, snapshot);
            run.progress.status(&service.name, &format!("{}: {size}", shown_activity.borrow()));
            if let Some(free) = free {
                container.open_files.note_reading(snapshot.stored, free);
                run.settings.check_free_space(free)?;
            }
            run.settings.check_size(size)
        };
        let sampler =
            Sampler::new(started.meters, started.at, service.files_charge, Box::new(guard));
        Self {
            container,
            service,
            coordinator,
            run,
            sampler,
            activity,
            open_step: None,
            done: Executed::default(),
        }
    }

    pub async fn run(&mut self) -> Result<(), Failure> {
        let service = self.service;
        self.sampler.read_afresh().await?;
        self.run_steps(service.start_up.as_slice(), None, false).await?;
        if service.role.is_long_running() {
            self.coordinator.let_later_containers_start(service);
            self.run_with_the_pod().await?;
        }
        let has_ended = !self.container.is_alive().await?;
        self.done.entrypoint_ended = has_ended && !service.runs_to_end();
        let was_killed = self.container.sandbox.was_oom_killed().await;
        self.done.oom_unwatched = was_killed.is_none();
        require_no_oom(was_killed == Some(true))
    }

    /// The services of a pod run their ordinary steps at once, and then one tail at a time.
    async fn run_with_the_pod(&mut self) -> Result<(), Failure> {
        let pod = self.coordinator.pod;
        let tails = pod.measured_tails();
        let counted_tails = tails.iter().filter(|scheduled| scheduled.tail.counted).count();
        self.meet().await?;
        self.run_steps(&self.service.steps, None, counted_tails == 0).await?;
        if pod.long_running().count() > 1 {
            // A neighbour's last step may have made this container write, so it is read once more.
            self.meet().await?;
            self.sampler.read_afresh().await?;
            self.meet().await?;
        }
        self.coordinator.usage.borrow_mut().begin_tails();
        self.done.ordinary = Some(self.sampler.phase());
        for time in self.coordinator.step_times.borrow().iter() {
            let snapshots = self.sampler.snapshots_between(time.from, time.to);
            self.done.trends.extend(trend(pod, time, snapshots));
        }
        for (index, tail) in tails.into_iter().enumerate() {
            self.run_tail(tail, index + 1 == counted_tails).await?;
        }
        Ok(())
    }

    /// Runs the tail's steps if it is this service's own, and otherwise watches while its owner does.
    async fn run_tail(
        &mut self,
        ScheduledTail { owner, tail }: ScheduledTail<'_>,
        is_last_counted: bool,
    ) -> Result<(), Failure> {
        let coordinator = self.coordinator;
        self.sampler.begin_phase().await?;
        self.meet().await?;
        let name = if owner.name == self.service.name {
            let end = self.run_steps(tail.steps(), Some(tail), is_last_counted).await?;
            coordinator.is_tail_absent.set(end == StepEnd::Absent);
            self.meet().await?;
            tail.name.clone()
        } else {
            let name = tail.name_beside(&owner.name);
            self.open("watch", Some(&name), false);
            let watch = async |_: &mut OutputEnd| {
                coordinator.meet().await;
                Ok(if coordinator.is_tail_absent.get() { StepEnd::Absent } else { StepEnd::Done })
            };
            self.run_step(watch, is_last_counted).await?;
            name
        };
        let phase =
            if coordinator.is_tail_absent.get() { None } else { Some(self.sampler.phase()) };
        self.done.tails.insert(name, phase);
        // No service may begin the next tail's work before all have closed this one.
        self.meet().await
    }

    async fn meet(&mut self) -> Result<(), Failure> {
        self.sampler.during(self.coordinator.meet()).await
    }

    /// Runs `steps` in order. If `is_last_counted`, no later step counts towards the request.
    async fn run_steps(
        &mut self,
        steps: &[Step],
        tail: Option<&Tail>,
        is_last_counted: bool,
    ) -> Result<StepEnd, Failure> {
        for (index, step) in steps.iter().enumerate() {
            let from = Instant::now();
            let waited = matches!(step.action, Action::Wait(_));
            self.open(&step.name, tail.map(|tail| &tail.name), waited);
            let may_be_absent = index == 0 && tail.is_some_and(|tail| tail.optional);
            let work = StepRun { container: self.container, step, may_be_absent };
            let may_be_last = is_last_counted && (may_be_absent || index + 1 == steps.len());
            let (end, to) =
                self.run_step(async |output| work.perform(output).await, may_be_last).await?;
            if end == StepEnd::Absent {
                return Ok(end);
            }
            if self.service.steps.iter().any(|ordinary| std::ptr::eq(ordinary, step)) {
                let service = self.service.name.clone();
                let time = StepTime { service, step: step.name.clone(), waited, from, to };
                self.coordinator.step_times.borrow_mut().push(time);
            }
        }
        Ok(StepEnd::Done)
    }

    /// Does the work of the open step, takes its closing reading, and returns how and when it ended.
    ///
    /// If that reading `may_be_last` of those that the request rests on, work that outlives it is noted.
    async fn run_step(
        &mut self,
        work: impl AsyncFnOnce(&mut OutputEnd) -> Result<StepEnd, Failure>,
        may_be_last: bool,
    ) -> Result<(StepEnd, Instant), Failure> {
        let mut output = self.run.redactor.new_output();
        let end = self.sampler.during(work(&mut output)).await.flatten();
        let ended_after = self.sampler.now();
        let ended_at = Instant::now();
        if may_be_last && end.is_ok() {
            self.done.outlived_step = self.sampler.during(outliving_work(self.container)).await?;
        }
        let closed = match &end {
            Err(failure) if failure.kind != FailureKind::ExitCode => Ok(()),
            _ => self.take_closing_reading().await,
        };
        // If both failed, the step's own failure is the one to report.
        let end = end.and_then(|end| closed.map(|()| end));
        let last_lines = || self.run.redactor.last_lines(&output);
        let end = end.map_err(|failure| Failure { output: last_lines(), ..failure })?;
        match end {
            StepEnd::Done => self.close_step(ended_after),
            StepEnd::Absent => self.open_step = None,
        }
        Ok((end, ended_at))
    }

    async fn take_closing_reading(&mut self) -> Result<(), Failure> {
        self.sampler.read_afresh().await?;
        require_no_oom(self.container.sandbox.has_heard_of_oom())
    }

    fn open(&mut self, name: &str, tail: Option<&String>, waited: bool) {
        let record = self.open_step.insert(StepRecord {
            name: name.to_owned(),
            tail: tail.cloned(),
            waited,
            started_at_ms: self.sampler.now(),
            duration_ms: Span(0),
            usage: PerFigure::default(),
        });
        self.run.progress.event(&self.service.name, &record.title());
        self.activity.replace(record.title());
        self.sampler.begin_step();
    }

    fn close_step(&mut self, ended_after: Span) {
        if let Some(step) = self.open_step.take() {
            let duration_ms = ended_after.since(step.started_at_ms);
            self.done.steps.push(StepRecord { duration_ms, usage: self.sampler.step(), ..step });
        }
    }

    /// Closes any step that is still open, and stops the sampling. `volumes` are the image's `VOLUME`s.
    pub fn finish(mut self, volumes: &[String]) -> Executed {
        let unfinished_step = self.open_step.as_ref().map(StepRecord::title);
        self.close_step(self.sampler.now());
        let Self { sampler, done, .. } = self;
        let watched = |path: &String| VolumeRecord {
            path: path.clone(),
            written: sampler.written_to_volume(path),
        };
        Executed {
            unfinished_step,
            ordinary: done.ordinary.or_else(|| Some(sampler.phase())),
            sampling: sampler.sampling(),
            volumes: volumes.iter().map(watched).collect(),
            ..done
        }
    }
}

/// Fails after any out-of-memory kill, since a pipeline or a forgiving tool can exit 0 with its work undone.
fn require_no_oom(is_killed: bool) -> Result<(), Failure> {
    let failure = Failure::new(FailureKind::OutOfMemory, "the work may be unfinished");
    if is_killed { Err(failure) } else { Ok(()) }
}
