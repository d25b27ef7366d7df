//! Runs a started service's steps and measured tails, under its sampler.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::Settings;
use super::diagnosis::{is_alive, outliving_work};
use super::redactor::Redactor;
use super::step::{StepEnd, StepRun};
use crate::backend::{Observer, Sandbox, Started};
use crate::record::{Both, Failure, FailureKind, Sampling, StepRecord, VolumeRecord};
use crate::sampling::{Phase, Sampler};
use crate::units::{Bytes, Span};
use crate::workload::{Action, Service, Step, Tail};

pub struct Execution<'a, S> {
    sandbox: &'a S,
    service: &'a Service,
    observer: &'a dyn Observer,
    redactor: &'a Redactor,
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
    pub entrypoint_ended: bool,
    pub outlived_step: Option<String>,
    pub oom_unwatched: bool,
    pub sampling: Both<Sampling>,
    pub volumes: Vec<VolumeRecord>,
}

impl<'a, S: Sandbox> Execution<'a, S> {
    pub fn new(
        sandbox: &'a S,
        service: &'a Service,
        started: Started,
        settings: Settings,
        observer: &'a dyn Observer,
        redactor: &'a Redactor,
    ) -> Self {
        let activity = Rc::new(RefCell::new("starting".to_owned()));
        let shown = activity.clone();
        let guard = move |size: Bytes, free: Option<Bytes>| {
            observer.status(&service.name, &format!("{}: {size}", shown.borrow()));
            free.map_or(Ok(()), |free| settings.check_free_space(free))?;
            settings.check_size(size)
        };
        let sampler = Sampler::new(started.meters, started.at, Box::new(guard));
        Self {
            sandbox,
            service,
            observer,
            redactor,
            sampler,
            activity,
            open_step: None,
            done: Executed::default(),
        }
    }

    pub async fn run(&mut self) -> Result<(), Failure> {
        let service = self.service;
        self.sampler.read_afresh().await?;
        self.run_steps(&service.steps, None).await?;
        self.done.ordinary = Some(self.sampler.phase());
        for (tail, steps) in service.measured_tails() {
            self.sampler.begin_phase().await?;
            let is_present = self.run_steps(steps, Some(tail)).await? == StepEnd::Done;
            self.done.tails.insert(tail.name.clone(), is_present.then(|| self.sampler.phase()));
        }
        self.done.entrypoint_ended = !is_alive(self.sandbox, service).await?;
        let was_killed = self.sandbox.was_oom_killed().await;
        self.done.oom_unwatched = was_killed.is_none();
        require_no_oom(was_killed == Some(true))
    }

    async fn run_steps(&mut self, steps: &[Step], tail: Option<&Tail>) -> Result<StepEnd, Failure> {
        let counted = self.service.measured_tails().filter(|(tail, _)| tail.counted);
        let last_counted = counted.last().map(|(tail, _)| &tail.name);
        let is_last_counted_phase = last_counted == tail.map(|tail| &tail.name);
        for (index, step) in steps.iter().enumerate() {
            self.open(step, tail);
            let may_be_absent = index == 0 && tail.is_some_and(|tail| tail.optional);
            let work =
                StepRun { sandbox: self.sandbox, service: self.service, step, may_be_absent };
            let may_be_last = is_last_counted_phase && (may_be_absent || index + 1 == steps.len());
            if self.run_step(work, may_be_last).await? == StepEnd::Absent {
                self.done.steps.pop();
                return Ok(StepEnd::Absent);
            }
        }
        Ok(StepEnd::Done)
    }

    /// `may_be_last`: its closing reading may be the last that the request rests on.
    async fn run_step(
        &mut self,
        work: StepRun<'_, S>,
        may_be_last: bool,
    ) -> Result<StepEnd, Failure> {
        let mut output = self.redactor.new_output();
        let end = self.sampler.during(work.perform(&mut output)).await.flatten();
        let ended_at = self.sampler.now();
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
        let end = end
            .map_err(|failure| Failure { output: self.redactor.last_lines(&output), ..failure })?;
        self.close_step(ended_at);
        Ok(end)
    }

    fn open(&mut self, step: &Step, tail: Option<&Tail>) {
        let record = self.open_step.insert(StepRecord {
            name: step.name.clone(),
            tail: tail.map(|tail| tail.name.clone()),
            waited: matches!(step.action, Action::Wait(_)),
            started_at_ms: self.sampler.now(),
            duration_ms: Span(0),
            usage: Both::default(),
        });
        self.observer.event(&self.service.name, &record.title());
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
