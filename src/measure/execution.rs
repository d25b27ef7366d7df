//! Runs a started service's steps and tails under its sampler, and books the figures.

use super::Subject;
use super::diagnosis::{check_alive, fail};
use super::sampler::Sampler;
use super::step::{Outcome, StepRun};
use crate::engine::{Container, OomWatch};
use crate::record::{
    Breakdown, Failure, FailureKind, Figure, ServiceRecord, StepRecord, VolumeRecord,
};
use crate::units::Span;
use crate::workload::{Action, Step, Tail, TailSource};

pub struct Execution<'a> {
    pub subject: Subject<'a>,
    pub container: Container,
    pub sampler: Sampler<'a>,
    pub oom: OomWatch,
    /// The step under way.
    step: Option<StepRecord>,
    is_in_tails: bool,
}

impl<'a> Execution<'a> {
    pub fn new(subject: Subject<'a>, container: Container, sampler: Sampler<'a>) -> Self {
        let oom = container.watch_for_oom();
        Self { subject, container, sampler, oom, step: None, is_in_tails: false }
    }

    pub async fn run(&mut self, record: &mut ServiceRecord) -> Result<(), Failure> {
        let service = self.subject.service;
        self.sampler.settle().await?;
        for step in &service.steps {
            self.run_step(step, None, record).await?;
        }
        self.book_ordinary_steps(record);
        self.is_in_tails = true;
        for (index, tail) in service.tails.iter().enumerate() {
            if let TailSource::Measured(steps) = &tail.source {
                self.run_tail(index, steps, record).await?;
            }
        }
        record.entrypoint_ended = !check_alive(&self.container, service).await?;
        if service.policy.memory.is_some() {
            // Word of a kill in the last step may still be on its way.
            self.oom.catch_up().await;
        }
        self.require_no_oom()
    }

    /// A pipeline or a forgiving build tool can exit 0 with its work undone.
    fn require_no_oom(&self) -> Result<(), Failure> {
        if self.oom.has_seen() {
            Err(fail(FailureKind::OutOfMemory, "the work may be unfinished"))
        } else {
            Ok(())
        }
    }

    async fn run_tail(
        &mut self,
        index: usize,
        steps: &[Step],
        record: &mut ServiceRecord,
    ) -> Result<(), Failure> {
        let tail = &self.subject.service.tails[index];
        self.sampler.begin_tail().await?;
        for step in steps {
            if self.run_step(step, Some(tail), record).await? == Outcome::Absent {
                record.steps.pop();
                record.tails[index].absent = true;
                return Ok(());
            }
        }
        record.tails[index].bytes = self.sampler.rise();
        record.tails[index].empty_dirs = self.sampler.contents.empty_dirs();
        record.tails[index].breakdown = self.breakdown();
        Ok(())
    }

    async fn run_step(
        &mut self,
        step: &Step,
        tail: Option<&Tail>,
        record: &mut ServiceRecord,
    ) -> Result<Outcome, Failure> {
        let entry = StepRecord {
            name: step.name.clone(),
            tail: tail.map(|tail| tail.name.clone()),
            waited: matches!(step.action, Action::Wait(_)),
            started_at_ms: self.sampler.now(),
            duration_ms: Span(0),
            usage: Default::default(),
        };
        let is_first_of_its_tail = record.steps.last().is_none_or(|last| last.tail != entry.tail);
        self.sampler.begin_step(entry.title());
        self.step = Some(entry);

        let (subject, container) = (self.subject, &self.container);
        let may_be_absent = is_first_of_its_tail && tail.is_some_and(|tail| tail.optional);
        let work = StepRun { subject, container, step, may_be_absent };
        let mut output = subject.run.redactor.new_tail();
        let outcome = self.sampler.during(work.perform(&mut output)).await.flatten();
        let ended_at = self.sampler.now();
        let closed = match &outcome {
            Err(failure) if failure.kind != FailureKind::ExitCode => Ok(()),
            _ => self.sampler.settle().await.and(self.require_no_oom()),
        };
        // The step's own failure is the one to report.
        let outcome = outcome.and_then(|outcome| closed.map(|()| outcome));
        let outcome = outcome.map_err(|failure| Failure {
            output: subject.run.redactor.last_lines(&output),
            ..failure
        })?;
        self.book_step(ended_at, record);
        Ok(outcome)
    }

    fn book_step(&mut self, ended_at: Span, record: &mut ServiceRecord) {
        if let Some(step) = self.step.take() {
            let usage = self.sampler.both(|track| Some(track.step?.usage()));
            record.steps.push(StepRecord {
                duration_ms: ended_at.since(step.started_at_ms),
                usage,
                ..step
            });
        }
    }

    fn book_ordinary_steps(&self, record: &mut ServiceRecord) {
        let usage = self.sampler.both(|track| Some(track.phase?.usage()));
        (record.size_rw, record.on_disk) = (usage.size_rw, usage.on_disk);
        record.empty_dirs = record.on_disk.map(|_| self.sampler.contents.empty_dirs());
        record.peak_inodes = self.sampler.contents.peak_inodes();
        record.breakdown = self.breakdown();
    }

    fn breakdown(&self) -> Option<Breakdown> {
        let mut breakdown = self.sampler.contents.breakdown()?.clone();
        for directory in &mut breakdown.directories {
            directory.path = self.subject.run.redactor.redact(&directory.path);
        }
        Some(breakdown)
    }

    /// Books what is still open, however the run ended, and stops the sampling.
    pub fn finish(mut self, record: &mut ServiceRecord) {
        let Subject { run, service, image } = self.subject;
        if let Some(failure) = &mut record.failure {
            failure.step = self.step.as_ref().map(StepRecord::title);
        }
        self.book_step(self.sampler.now(), record);
        if !self.is_in_tails {
            self.book_ordinary_steps(record);
        }
        record.sampling = self.sampler.both(|track| track.sampling(&run.redactor));
        let is_counted =
            |path: &str| self.sampler.basis == Figure::OnDisk && service.has_empty_dir(path);
        let watched = |path: &String| VolumeRecord {
            path: path.clone(),
            written: self.sampler.contents.written_to(path),
        };
        record.volumes =
            image.volumes.iter().filter(|path| !is_counted(path)).map(watched).collect();
    }
}
