//! Runs a started service's steps and measured tails, under its sampler.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use tokio::time::Instant;

use super::diagnosis::{is_alive, outliving_work};
use super::settings::Run;
use super::step::{StepEnd, StepRun};
use super::together::Together;
use super::trends::{StepTime, trend};
use crate::backend::{OutputEnd, Sandbox, Started};
use crate::record::{Both, Failure, FailureKind, Sampling, StepRecord, Trend, VolumeRecord};
use crate::sampling::{Phase, Sampler, Snapshot};
use crate::units::{Bytes, Span};
use crate::workload::{Action, ScheduledTail, Service, Step, Tail};

pub struct Execution<'a, 'pod, S> {
    sandbox: &'a S,
    service: &'a Service,
    together: &'a Together<'pod>,
    run: Run<'a>,
    sampler: Sampler<'a>,
    /// What the progress line shows beside each size.
    activity: Rc<RefCell<String>>,
    open_step: Option<StepRecord>,
    done: Executed,
}

/// What an execution learned, however far it got.
#[derive(Default)]
pub struct Executed {
    pub steps: Vec<StepRecord>,
    /// The title of a step that did not end well.
    pub unfinished_step: Option<String>,
    pub ordinary: Option<Phase>,
    /// By name. `None` where the image lacks an optional tail's command.
    pub tails: HashMap<String, Option<Phase>>,
    pub trends: Vec<Trend>,
    pub entrypoint_ended: bool,
    pub outlived_step: Option<String>,
    pub oom_unwatched: bool,
    pub sampling: Both<Sampling>,
    pub volumes: Vec<VolumeRecord>,
}

impl<'a, 'pod, S: Sandbox> Execution<'a, 'pod, S> {
    pub fn new(
        sandbox: &'a S,
        service: &'a Service,
        together: &'a Together<'pod>,
        started: Started,
        run: Run<'a>,
    ) -> Self {
        let activity = Rc::new(RefCell::new("starting".to_owned()));
        let shown = activity.clone();
        let guard = move |snapshot: &Snapshot, size: Bytes, free: Option<Bytes>| {
            together.note(service, snapshot);
            run.observer.status(&service.name, &format!("{}: {size}", shown.borrow()));
            free.map_or(Ok(()), |free| run.settings.check_free_space(free))?;
            run.settings.check_size(size)
        };
        let sampler =
            Sampler::new(started.meters, started.at, service.files_charge, Box::new(guard));
        Self {
            sandbox,
            service,
            together,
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
        if service.role.lasts() {
            self.together.end_turn(service);
            self.run_with_the_pod().await?;
        }
        let has_ended = !is_alive(self.sandbox, service).await?;
        self.done.entrypoint_ended = has_ended && !service.runs_to_end();
        let was_killed = self.sandbox.was_oom_killed().await;
        self.done.oom_unwatched = was_killed.is_none();
        require_no_oom(was_killed == Some(true))
    }

    /// The services of a pod run their ordinary steps at once, and then one tail at a time.
    async fn run_with_the_pod(&mut self) -> Result<(), Failure> {
        let (pod, tails) = (self.together.pod, self.together.pod.measured_tails());
        let counted = tails.iter().filter(|scheduled| scheduled.tail.counted).count();
        self.meet().await?;
        self.run_steps(&self.service.steps, None, counted == 0).await?;
        if pod.lasting().count() > 1 {
            self.meet().await?;
            self.sampler.read_afresh().await?;
            self.meet().await?;
        }
        self.together.ledger.borrow_mut().begin_tails();
        self.done.ordinary = Some(self.sampler.phase());
        for time in self.together.step_times.borrow().iter() {
            let snapshots = self.sampler.snapshots_between(time.from, time.to);
            self.done.trends.extend(trend(pod, time, snapshots));
        }
        for (index, tail) in tails.into_iter().enumerate() {
            self.run_tail(tail, index + 1 == counted).await?;
        }
        Ok(())
    }

    async fn run_tail(
        &mut self,
        scheduled: ScheduledTail<'_>,
        is_last_counted: bool,
    ) -> Result<(), Failure> {
        let (ScheduledTail { owner, tail }, together) = (scheduled, self.together);
        self.sampler.begin_phase().await?;
        self.meet().await?;
        let name = if owner.name == self.service.name {
            let end = self.run_steps(tail.steps(), Some(tail), is_last_counted).await?;
            together.is_tail_absent.set(end == StepEnd::Absent);
            self.meet().await?;
            tail.name.clone()
        } else {
            let name = tail.name_beside(&owner.name);
            self.open("watch", Some(&name), false);
            let watch = async |_: &mut OutputEnd| {
                together.meet().await;
                Ok(if together.is_tail_absent.get() { StepEnd::Absent } else { StepEnd::Done })
            };
            self.run_step(watch, is_last_counted).await?;
            name
        };
        self.done
            .tails
            .insert(name, (!together.is_tail_absent.get()).then(|| self.sampler.phase()));
        // No one begins the next tail's work before all have closed this one.
        self.meet().await
    }

    async fn meet(&mut self) -> Result<(), Failure> {
        self.sampler.during(self.together.meet()).await
    }

    /// `is_last_counted`: no later steps count towards the request.
    async fn run_steps(
        &mut self,
        steps: &[Step],
        tail: Option<&Tail>,
        is_last_counted: bool,
    ) -> Result<StepEnd, Failure> {
        for (index, step) in steps.iter().enumerate() {
            let (from, waited) = (Instant::now(), matches!(step.action, Action::Wait(_)));
            self.open(&step.name, tail.map(|tail| &tail.name), waited);
            let may_be_absent = index == 0 && tail.is_some_and(|tail| tail.optional);
            let work =
                StepRun { sandbox: self.sandbox, service: self.service, step, may_be_absent };
            let may_be_last = is_last_counted && (may_be_absent || index + 1 == steps.len());
            let (end, to) =
                self.run_step(async |output| work.perform(output).await, may_be_last).await?;
            if end == StepEnd::Absent {
                return Ok(end);
            }
            if self.service.steps.iter().any(|ordinary| std::ptr::eq(ordinary, step)) {
                let (service, step) = (self.service.name.clone(), step.name.clone());
                self.together.step_times.borrow_mut().push(StepTime {
                    service,
                    step,
                    waited,
                    from,
                    to,
                });
            }
        }
        Ok(StepEnd::Done)
    }

    /// Does the work of the open step, and tells when it ended. `may_be_last`: its closing reading
    /// may be the last that the request rests on.
    async fn run_step(
        &mut self,
        work: impl AsyncFnOnce(&mut OutputEnd) -> Result<StepEnd, Failure>,
        may_be_last: bool,
    ) -> Result<(StepEnd, Instant), Failure> {
        let mut output = self.run.redactor.new_output();
        let end = self.sampler.during(work(&mut output)).await.flatten();
        let (ended_at, instant) = (self.sampler.now(), Instant::now());
        if may_be_last && end.is_ok() {
            self.done.outlived_step = self.sampler.during(outliving_work(self.sandbox)).await?;
        }
        let closed = match &end {
            Err(failure) if failure.kind != FailureKind::ExitCode => Ok(()),
            _ => self
                .sampler
                .read_afresh()
                .await
                .and(require_no_oom(self.sandbox.has_heard_of_oom())),
        };
        // The step's own failure is the one to report.
        let end = end.and_then(|end| closed.map(|()| end));
        let last_lines = || self.run.redactor.last_lines(&output);
        let end = end.map_err(|failure| Failure { output: last_lines(), ..failure })?;
        match end {
            StepEnd::Done => self.close_step(ended_at),
            StepEnd::Absent => self.open_step = None,
        }
        Ok((end, instant))
    }

    fn open(&mut self, name: &str, tail: Option<&String>, waited: bool) {
        let record = self.open_step.insert(StepRecord {
            name: name.to_owned(),
            tail: tail.cloned(),
            waited,
            started_at_ms: self.sampler.now(),
            duration_ms: Span(0),
            usage: Both::default(),
        });
        self.run.observer.event(&self.service.name, &record.title());
        self.activity.replace(record.title());
        self.sampler.begin_step();
    }

    fn close_step(&mut self, ended_at: Span) {
        if let Some(step) = self.open_step.take() {
            let (duration_ms, usage) = (ended_at.since(step.started_at_ms), self.sampler.step());
            self.done.steps.push(StepRecord { duration_ms, usage, ..step });
        }
    }

    /// Closes what is still open, and stops the sampling. `volumes` are the image's.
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

/// A pipeline or a forgiving build tool can exit 0 with its work undone.
fn require_no_oom(is_killed: bool) -> Result<(), Failure> {
    let failure = Failure::new(FailureKind::OutOfMemory, "the work may be unfinished");
    if is_killed { Err(failure) } else { Ok(()) }
}
