//! Runs one service's steps while its disk use is sampled, and keeps the record of each.

use std::cell::RefCell;
use std::rc::Rc;

use model::record::{Failure, FailureKind, PerFigure, ProbeKind, RunConditions, StepRecord};
use tokio::time::Instant;
use units::{Bytes, Span};
use workload::Step;

use super::container::{KILLED, MeasuredContainer, outliving_work};
use super::coordinator::PodCoordinator;
use super::probes::ProbeSwitch;
use super::settings::Run;
use super::step::{StepEnd, StepRun};
use crate::backend::{OutputEnd, Sandbox};
use crate::sampling::{Sampler, Snapshot};

pub struct StepRecorder<'a, 'pod, S> {
    pub container: &'a MeasuredContainer<'pod, S>,
    pub in_pod: &'a PodCoordinator<'a>,
    pub probe_switch: &'a ProbeSwitch,
    pub run: Run<'a>,
    pub sampler: Sampler<'a>,
    /// The name of the current step, which the progress line shows beside each size.
    activity: Rc<RefCell<String>>,
    open_step: Option<StepRecord>,
    pub recorded: Recorded,
}

#[derive(Default)]
pub struct Recorded {
    /// The probe, or the reason that there was none. It is `None` if the container never started.
    pub probe: Option<Result<ProbeKind, String>>,
    pub conditions: RunConditions,
    pub steps: Vec<StepRecord>,
    /// The title of the step that failed or was interrupted, if there is one.
    pub unfinished_step: Option<String>,
}

impl<'a, 'pod, S: Sandbox> StepRecorder<'a, 'pod, S> {
    pub fn new(
        container: &'a MeasuredContainer<'pod, S>,
        in_pod: &'a PodCoordinator<'a>,
        probe_switch: &'a ProbeSwitch,
        run: Run<'a>,
    ) -> Self {
        let service = container.service;
        let activity = Rc::new(RefCell::new("starting".to_owned()));
        let shown_activity = activity.clone();
        let guard = move |snapshot: &Snapshot, size: Bytes, free: Option<Bytes>| {
            in_pod.note(service, snapshot);
            run.progress.status(&service.name, &format!("{}: {size}", shown_activity.borrow()));
            if let Some(free) = free {
                container.open_files.note_reading(snapshot.stored, free);
                run.settings.check_free_space(free)?;
            }
            run.settings.check_size(size, container.sandbox().storage_limit())
        };
        Self {
            container,
            in_pod,
            probe_switch,
            run,
            sampler: Sampler::new(service.files_charge, Box::new(guard)),
            activity,
            open_step: None,
            recorded: Recorded::default(),
        }
    }

    /// Starts the container, and waits for its first reading.
    pub async fn start(&mut self) -> Result<(), Failure> {
        let started = self.container.start().await?;
        if self.recorded.probe.is_none() {
            self.recorded.probe = Some(started.probe);
            self.recorded.conditions = started.conditions;
        }
        self.sampler.attach(started.meters, started.at);
        self.sampler.read_afresh().await
    }

    /// Ends the container, and makes the next one ready to be started.
    pub async fn replace_container(&mut self) -> Result<(), Failure> {
        self.probe_switch.send_replace(false);
        self.sampler.detach().await;
        self.container.replace().await
    }

    pub fn step_run<'s>(&self, step: &'s Step, may_be_absent: bool) -> StepRun<'s, 'pod, S>
    where
        'a: 's,
    {
        StepRun { container: self.container, coordinator: self.in_pod, step, may_be_absent }
    }

    /// Does the work of the open step, takes its closing reading, and returns how and when it
    /// ended.
    ///
    /// `may_be_last` says that this reading may be the last that counts towards the request. Any
    /// process that the steps have left running is then noted, since it could write more.
    pub async fn finish_step(
        &mut self,
        work: impl AsyncFnOnce(&mut OutputEnd) -> Result<StepEnd, Failure>,
        may_be_last: bool,
    ) -> Result<(StepEnd, Instant), Failure> {
        let mut output = self.run.redactor.new_output();
        let end = self.sampler.during(Box::pin(work(&mut output))).await.flatten();
        let ended_after = self.sampler.now();
        let ended_at = Instant::now();
        if may_be_last && end.is_ok() {
            let outlived = self.sampler.during(Box::pin(outliving_work(self.container))).await?;
            self.recorded.conditions.outlived_step = outlived;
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
        self.require_no_oom(self.container.sandbox().has_heard_of_oom())
    }

    /// Fails after any out-of-memory kill, since a pipeline or a forgiving tool can exit 0 with its
    /// work undone. Only a workload that expects its main process to be killed may have one.
    pub fn require_no_oom(&self, is_killed: bool) -> Result<(), Failure> {
        if is_killed && self.container.expected_exit_code.get() != KILLED {
            return Err(Failure::new(FailureKind::OutOfMemory, "the work may be unfinished"));
        }
        Ok(())
    }

    pub fn open_step(&mut self, name: &str, tail: Option<&String>, waited: bool) {
        let record = self.open_step.insert(StepRecord {
            name: name.to_owned(),
            tail: tail.cloned(),
            waited,
            started_at_ms: self.sampler.now(),
            duration_ms: Span(0),
            usage: PerFigure::default(),
        });
        self.run.progress.event(&self.container.service.name, &record.title());
        self.activity.replace(record.title());
        self.sampler.begin_step();
    }

    fn close_step(&mut self, ended_after: Span) {
        if let Some(step) = self.open_step.take() {
            let duration_ms = ended_after.since(step.started_at_ms);
            self.recorded.steps.push(StepRecord {
                duration_ms,
                usage: self.sampler.step(),
                ..step
            });
        }
    }

    /// Drops the records of all steps so far, since they are about to be run again.
    pub fn forget_steps(&mut self) {
        self.open_step = None;
        self.recorded.steps.clear();
    }

    /// Closes any step that is still open, and returns all that was recorded.
    pub fn take_recorded(&mut self) -> Recorded {
        self.recorded.unfinished_step = self.open_step.as_ref().map(StepRecord::title);
        self.close_step(self.sampler.now());
        std::mem::take(&mut self.recorded)
    }
}
