//! One service's container.

use std::cell::OnceCell;
use std::path::PathBuf;

use tokio::time::Instant;

use super::api::{Container, ExecSpec, OomWatch};
use super::helper::ServiceHelpers;
use super::logs::LogFollower;
use super::probe::{Probe, ProbeChoice, ProbeOpener};
use super::{on_disk, size_rw, staging, trees};
use crate::backend::{Exit, Observer, OutputEnd, Sandbox, StartFacts, Started, Status, Tree};
use crate::record::{Failure, FailureKind};
use crate::workload::{Command, Service, Step};

pub struct DockerSandbox<'a> {
    pub container: Container,
    pub service: &'a Service,
    pub helpers: ServiceHelpers<'a>,
    pub observer: &'a dyn Observer,
    pub probe: ProbeChoice,
    pub is_kept: bool,
    /// These two are there from the start on.
    pub logs: OnceCell<LogFollower>,
    pub oom: OnceCell<OomWatch>,
}

impl DockerSandbox<'_> {
    /// Starts the container with a probe on its layer, or with the reason that there is none.
    async fn start_watched(&self) -> Result<Result<Probe, String>, Failure> {
        let Self { container, service, helpers, .. } = self;
        let open_probe = async || {
            let removed = "the container was removed from outside";
            let state = container.state().await?;
            let state = &state.ok_or(Failure::new(FailureKind::ContainerStopped, removed))?;
            Ok::<_, Failure>(
                ProbeOpener { service, container, state, helpers }.open(self.probe).await,
            )
        };
        // An entrypoint writes from its first moment. The containerd store shows a layer only while
        // its container runs, so there we hold the entrypoint still until we can watch.
        if !container.engine.facts.record.containerd_store {
            let probe = open_probe().await?;
            container.start().await?;
            return Ok(probe);
        }
        container.start().await?;
        if service.is_idle() {
            open_probe().await
        } else {
            container.while_paused(open_probe()).await?
        }
    }
}

impl Sandbox for DockerSandbox<'_> {
    async fn size_trees(&self, paths: &[PathBuf]) -> Result<Vec<Option<Tree>>, Failure> {
        let helpers = Some(&self.helpers).filter(|_| self.probe.allows_the_agent());
        let progress = |text: &str| self.observer.event(&self.service.name, text);
        Ok(trees::size_all(&self.container, paths, helpers, progress).await?)
    }

    async fn start(&self, output: OutputEnd) -> Result<Started, Failure> {
        let Self { container, service, .. } = self;
        staging::open_to_all(container, &service.empty_dirs).await?;
        let logs = LogFollower::attach(container, service.is_idle(), output).await?;
        let logs = self.logs.get_or_init(|| logs);
        let probe = self.start_watched().await?;
        if let Err(reason) = &probe {
            if let ProbeChoice::Only(_) = self.probe {
                let message = format!("--probe cannot be used here: {reason}");
                return Err(Failure::new(FailureKind::Setup, message));
            }
            self.observer
                .event(&service.name, "only SizeRw can be read, so --min-free is not watched");
        }
        self.oom.get_or_init(|| container.watch_for_oom());
        let facts =
            StartFacts { probe: probe.as_ref().map(|probe| probe.kind).map_err(Clone::clone) };
        let mut meters = vec![size_rw::meter(container.clone(), probe.is_err())];
        meters
            .extend(probe.map(|probe| on_disk::meter(probe, logs.log(), container.engine.timeout)));
        Ok(Started { meters, at: Instant::now(), facts })
    }

    async fn stage(&self, step: &Step) -> Result<(), Failure> {
        let workdir = step.workdir.as_ref().or(self.service.workdir.as_ref());
        staging::stage(&self.container, &step.files, workdir.unwrap_or(&self.helpers.image.workdir))
            .await
    }

    async fn exec(
        &self,
        step: &Step,
        command: &Command,
        output: &mut OutputEnd,
    ) -> Result<Exit, Failure> {
        let spec = ExecSpec {
            argv: command.argv(),
            user: step.user.clone(),
            workdir: step.workdir.clone(),
            env: &step.env,
        };
        let code = self.container.exec(spec, |chunk| output.push(chunk)).await?;
        Ok(Exit {
            code,
            never_started: matches!(code, 126 | 127) && says_not_found(&output.text()),
        })
    }

    async fn status(&self) -> Result<Status, Failure> {
        Ok(match self.container.state().await? {
            Some(state) if state.running => Status::Running,
            Some(state) => Status::Ended(state.exit_code),
            None => Status::Removed,
        })
    }

    fn main_output(&self) -> Option<OutputEnd> {
        self.logs.get().map(LogFollower::output)
    }

    fn has_heard_of_oom(&self) -> bool {
        self.oom.get().is_some_and(OomWatch::has_seen)
    }

    async fn was_oom_killed(&self) -> bool {
        if let Some(watch) = self.oom.get() {
            watch.catch_up().await;
        }
        self.has_heard_of_oom()
    }

    async fn close(&self, is_mid_step: bool) {
        if self.is_kept {
            // A step that was cut short would go on filling the disk.
            if is_mid_step {
                self.container.kill().await;
            }
            self.observer
                .event(&self.service.name, &format!("kept container {:.12}", self.container.id));
        }
        // The run's clean-up removes what this leaves, and reports a failure.
        let _ = self.container.engine.remove_containers_of(Some(&self.service.name)).await;
    }
}

/// The runtime reports a command that it cannot find as that command's output.
fn says_not_found(output: &str) -> bool {
    let is_missing = ["executable file not found", "no such file or directory"];
    output.starts_with("OCI runtime exec failed")
        && !output.contains("chdir")
        && is_missing.iter().any(|words| output.contains(words))
}
