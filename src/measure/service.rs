//! Takes one service from a fresh container to its record.

use tokio_util::sync::CancellationToken;

use super::diagnosis::{check_alive, fail, root_cause};
use super::logs::LogMeter;
use super::probe::Target;
use super::sampler::Sampler;
use super::step::{Outcome, StepRun};
use super::{ProbeChoice, Run, staging, survey};
use crate::engine::{Container, ContainerSpec, Image, Role};
use crate::record::{
    Breakdown, Failure, FailureKind, Figure, ServiceRecord, StepRecord, VolumeRecord,
};
use crate::units::Span;
use crate::workload::{MainProcess, Service, Step, Tail, TailSource};

pub async fn measure(
    run: &Run<'_>,
    service: &Service,
    image: &Image,
    interrupt: &CancellationToken,
) -> ServiceRecord {
    let mut this = ServiceRun::new(run, service, image);
    let outcome = interrupt.run_until_cancelled(this.drive_and_diagnose()).await;
    let failure =
        outcome.unwrap_or_else(|| Err(fail(FailureKind::Interrupted, "interrupted"))).err();
    let (record, container) = this.finish(failure);

    let verdict =
        record.failure.as_ref().map_or("done".to_owned(), |failure| format!("FAILED: {failure}"));
    run.observer.event(&service.name, &verdict);
    if let Some(container) = container.filter(|_| run.options.keep) {
        // A step that was cut short would go on filling the disk.
        if record.failure.as_ref().is_some_and(|failure| failure.kind != FailureKind::ExitCode) {
            container.kill().await;
        }
        run.observer.event(&service.name, &format!("kept container {:.12}", container.id));
    }
    // The run's clean-up removes what this leaves, and reports a failure.
    interrupt.run_until_cancelled(run.engine.remove_containers_of(Some(&service.name))).await;
    record
}

/// All that is known so far lives here, so an interrupt at any await loses none of it.
struct ServiceRun<'a> {
    run: &'a Run<'a>,
    service: &'a Service,
    image: &'a Image,
    record: ServiceRecord,
    container: Option<Container>,
    sampler: Option<Sampler<'a>>,
    /// The step under way.
    step: Option<StepRecord>,
    ordinary_steps_done: bool,
}

impl<'a> ServiceRun<'a> {
    fn new(run: &'a Run<'a>, service: &'a Service, image: &'a Image) -> Self {
        let record = ServiceRecord {
            name: service.name.clone(),
            // For `run` this is the command, which may repeat a value of its environment.
            action: run.redactor.redact(&service.action),
            image: service.image.clone(),
            image_id: image.id.clone(),
            image_bytes: image.bytes,
            image_layers: image.layers.clone(),
            platform: image.platform.to_string(),
            runtime: service.runtime.as_ref().unwrap_or(&run.engine.facts.default_runtime).clone(),
            steps_hash: service.steps_hash.clone(),
            policy: service.policy.clone(),
            tails: service.tails.iter().map(Tail::blank_record).collect(),
            ..Default::default()
        };
        Self {
            run,
            service,
            image,
            record,
            container: None,
            sampler: None,
            step: None,
            ordinary_steps_done: false,
        }
    }

    async fn drive_and_diagnose(&mut self) -> Result<(), Failure> {
        let Err(symptom) = self.drive().await else { return Ok(()) };
        let Some(container) = &self.container else { return Err(symptom) };
        let main_output = || {
            let of =
                |sampler: &Sampler| self.run.redactor.last_lines(&sampler.logs.followed().tail);
            self.sampler.as_ref().map(of).unwrap_or_default()
        };
        Err(root_cause(symptom, container, self.service, main_output).await)
    }

    async fn drive(&mut self) -> Result<(), Failure> {
        let (run, service) = (self.run, self.service);
        run.observer.event(&service.name, "starting");
        let container = self.container.insert(run.engine.create(self.spec()).await?).clone();
        survey::size_trees(run, service, self.image, &container, &mut self.record.tails).await?;
        staging::open_to_all(&container, &service.empty_dirs).await?;
        self.start(&container).await?;

        for step in &service.steps {
            self.run_step(&container, step, None).await?;
        }
        self.close_ordinary_steps();
        for (index, tail) in service.tails.iter().enumerate() {
            if let TailSource::Measured(steps) = &tail.source {
                self.run_tail(&container, index, steps).await?;
            }
        }
        check_alive(&container, service).await.map(drop)
    }

    fn spec(&self) -> ContainerSpec<'a> {
        let service = self.service;
        let (entrypoint, args) = match &service.main {
            MainProcess::Idle(argv) => (Some(argv.clone()), None),
            MainProcess::Entrypoint { args } => (None, args.clone()),
        };
        ContainerSpec {
            service: &service.name,
            image: self.image,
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
                keep: self.run.options.keep,
            },
        }
    }

    /// Starts the container, chooses the basis, and takes the first reading of each figure.
    async fn start(&mut self, container: &Container) -> Result<(), Failure> {
        let (run, service, image) = (self.run, self.service, self.image);
        let logs = LogMeter::attach(container, service.is_idle(), run.redactor.new_tail()).await?;
        let open_probe = async || {
            let gone = || fail(FailureKind::ContainerStopped, "the container is gone");
            let state = container.state().await?.ok_or_else(gone)?;
            Ok::<_, Failure>(Target { run, service, image, container, state: &state }.open().await)
        };
        // An entrypoint writes from its first moment. The containerd store shows a layer only
        // while its container runs, so there we hold the entrypoint still until we can watch.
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
                self.record.probe = Some(kind);
                Some(inbox)
            }
            (Err(reason), ProbeChoice::Only(_)) => {
                return Err(fail(
                    FailureKind::Setup,
                    format!("--probe cannot be used here: {reason}"),
                ));
            }
            (Err(reason), _) => {
                self.record.basis_reason = Some(run.redactor.redact(&reason));
                None
            }
        };
        let sampler = self.sampler.insert(Sampler::new(run, &service.name, inbox, logs));
        self.record.basis = sampler.basis;
        sampler.poll_size_rw(container);
        sampler.settle().await
    }

    fn sampler(&mut self) -> &mut Sampler<'a> {
        self.sampler.as_mut().expect("steps run only after the start")
    }

    async fn run_tail(
        &mut self,
        container: &Container,
        index: usize,
        steps: &[Step],
    ) -> Result<(), Failure> {
        let tail = &self.service.tails[index];
        self.sampler().begin_phase();
        for (position, step) in steps.iter().enumerate() {
            let may_be_absent = tail.optional && position == 0;
            if self.run_step(container, step, Some((tail, may_be_absent))).await? == Outcome::Absent
            {
                self.record.steps.pop();
                self.record.tails[index].absent = true;
                return Ok(());
            }
        }
        self.record.tails[index].bytes = self.sampler().both(|track| Some(track.phase?.rise));
        self.record.tails[index].breakdown = self.breakdown();
        Ok(())
    }

    /// `in_tail` is the step's tail, and whether a missing command means that the tail is absent.
    async fn run_step(
        &mut self,
        container: &Container,
        step: &Step,
        in_tail: Option<(&Tail, bool)>,
    ) -> Result<Outcome, Failure> {
        let (run, service, image) = (self.run, self.service, self.image);
        let record = StepRecord {
            name: step.name.clone(),
            tail: in_tail.map(|(tail, _)| tail.name.clone()),
            started_at_ms: self.sampler().now(),
            duration_ms: Span(0),
            usage: Default::default(),
        };
        run.observer.event(&service.name, &record.title());
        self.sampler().activity = record.title();
        self.sampler().begin_step();
        self.step = Some(record);

        let may_be_absent = in_tail.is_some_and(|(_, may_be_absent)| may_be_absent);
        let work =
            StepRun { container, service, image, step, may_be_absent, redactor: &run.redactor };
        let mut output = run.redactor.new_tail();
        let outcome = self.sampler().during(work.perform(&mut output)).await.flatten();
        let ended_at = self.sampler().now();
        match outcome {
            Ok(outcome) => {
                self.sampler().settle().await?;
                self.close_step(ended_at);
                Ok(outcome)
            }
            Err(failure) => {
                if failure.kind == FailureKind::ExitCode {
                    // Only for the record: the step's own failure is the one to report.
                    let _ = self.sampler().settle().await;
                }
                Err(Failure { output: run.redactor.last_lines(&output), ..failure })
            }
        }
    }

    fn close_step(&mut self, ended_at: Span) {
        if let (Some(step), Some(sampler)) = (self.step.take(), &self.sampler) {
            let usage = sampler.both(|track| Some(track.step?.usage()));
            self.record.steps.push(StepRecord {
                duration_ms: ended_at.since(step.started_at_ms),
                usage,
                ..step
            });
        }
    }

    fn close_ordinary_steps(&mut self) {
        if let Some(sampler) = self.sampler.as_ref().filter(|_| !self.ordinary_steps_done) {
            let usage = sampler.both(|track| Some(track.phase?.usage()));
            (self.record.size_rw, self.record.on_disk) = (usage.size_rw, usage.on_disk);
            self.record.peak_inodes = sampler.peak_inodes;
            self.record.breakdown = self.breakdown();
            self.ordinary_steps_done = true;
        }
    }

    fn breakdown(&self) -> Option<Breakdown> {
        let (_, mut breakdown) = self.sampler.as_ref()?.breakdown.clone()?;
        for directory in &mut breakdown.directories {
            directory.path = self.run.redactor.redact(&directory.path);
        }
        Some(breakdown)
    }

    /// Also stops the sampling.
    fn finish(mut self, failure: Option<Failure>) -> (ServiceRecord, Option<Container>) {
        self.record.failure = failure.map(|failure| Failure {
            step: self.step.as_ref().map(StepRecord::title),
            message: self.run.redactor.redact(&failure.message),
            ..failure
        });
        self.close_step(self.sampler.as_ref().map(Sampler::now).unwrap_or_default());
        self.close_ordinary_steps();
        if let Some(sampler) = &self.sampler {
            self.record.sampling = sampler.both(|track| track.sampling(&self.run.redactor));
            let written = |path: &str| {
                sampler.volumes.get(path.trim_end_matches('/')).map(|(_, written)| *written)
            };
            let is_counted =
                |path: &str| sampler.basis == Figure::OnDisk && self.service.has_empty_dir(path);
            let volumes = self.image.volumes.iter().filter(|path| !is_counted(path));
            self.record.volumes = volumes
                .map(|path| VolumeRecord { path: path.clone(), written: written(path) })
                .collect();
        }
        (self.record, self.container)
    }
}
