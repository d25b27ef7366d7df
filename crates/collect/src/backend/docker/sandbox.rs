//! Starts one service's Docker container, runs commands in it, and tells its status.

use std::cell::OnceCell;
use std::time::Duration;

use agent::{Filesystem, Job};
use model::record::{Failure, FailureKind, RunConditions};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::api::{OomNews, OomWatch};
use super::inspector::DockerInspector;
use super::probe::{Probe, ProbeChoice, ProbeOpener};
use super::start::StartOrder;
use super::toolkit::Toolkit;
use super::volumes::Volumes;
use super::{logs, on_disk, processes, size_rw};
use crate::backend::logs::LogCounter;
use crate::backend::seam::HARMLESS_UNWATCHED_START;
use crate::backend::{Exit, Inspector, JobOutput, Sandbox, Started, Status};

/// The engine's event about an out-of-memory kill may come this long after the exit that it caused.
const EVENT_LAG: Duration = Duration::from_millis(200);

pub struct DockerSandbox<'a> {
    inspector: DockerInspector<'a>,
    volumes: &'a Volumes,
    order: StartOrder<'a>,
    toolkit: Toolkit<'a>,
    /// The container's log, and the task that follows it from the start on.
    log: OnceCell<(LogCounter, AbortOnDropHandle<()>)>,
    oom_watch: OnceCell<OomWatch>,
}

impl<'a> DockerSandbox<'a> {
    pub fn new(
        inspector: DockerInspector<'a>,
        volumes: &'a Volumes,
        order: StartOrder<'a>,
        toolkit: Toolkit<'a>,
    ) -> Self {
        Self {
            inspector,
            volumes,
            order,
            toolkit,
            log: OnceCell::new(),
            oom_watch: OnceCell::new(),
        }
    }

    fn conditions(&self, probe: Option<&Probe>, started_at: Instant) -> RunConditions {
        let facts = &self.inspector.container.engine.facts;
        let as_seen = probe.and_then(|probe| probe.filesystem.compressing.clone());
        let as_reported =
            facts.backing_filesystem.clone().filter(|name| Filesystem::type_may_compress(name));
        RunConditions {
            unwatched_start: matches!(self.order, StartOrder::Paused)
                && started_at.elapsed() > HARMLESS_UNWATCHED_START,
            metacopy: !facts.tells_of_metacopy && probe.is_some_and(Probe::has_metacopy),
            compressed_filesystem: as_seen.or(as_reported),
            ..RunConditions::default()
        }
    }

    fn oom_news(&self) -> OomNews {
        self.oom_watch.get().map_or(OomNews::Unknown, OomWatch::news)
    }

    /// Says whether Podman's init has printed that it cannot find the main command. It then exits
    /// with 1, where Docker's gives 127.
    fn has_podmans_init_found_no_command(&self) -> bool {
        let words = "failed to exec pid1: No such file";
        self.log.get().is_some_and(|(log, _)| log.main_output().text().contains(words))
    }
}

impl Sandbox for DockerSandbox<'_> {
    fn inspector(&self) -> &impl Inspector {
        &self.inspector
    }

    async fn start(&self, log: &LogCounter) -> Result<Started, Failure> {
        let DockerInspector { container, service, context, helpers, .. } = &self.inspector;
        let follower = logs::follow(container.clone(), service.is_idle(), log.clone()).await?;
        self.log.get_or_init(|| (log.clone(), follower));
        // Podman sends no event for an out-of-memory kill, so its silence would prove nothing.
        if !container.engine.facts.is_podman {
            self.oom_watch.get_or_init(|| container.watch_for_oom());
        }
        let choice = context.options.probe;
        let opener = ProbeOpener { choice, service, container, helpers, volumes: self.volumes };
        let (probe, at) = self.order.start(container, opener).await?;
        if let Err(reason) = &probe {
            if let ProbeChoice::Only(_) = choice {
                let message = format!("--probe cannot be used here: {reason}");
                return Err(Failure::new(FailureKind::Setup, message));
            }
            let text = "only SizeRw can be read, so --min-free is not watched";
            context.progress.event(&service.name, text);
        }
        let conditions = self.conditions(probe.as_ref().ok(), at);
        let probe_kind = probe.as_ref().map(|probe| probe.kind).map_err(Clone::clone);
        let mut meters = vec![size_rw::meter(container.clone(), probe.is_err())];
        if let Ok(probe) = probe {
            meters.push(on_disk::meter(probe, log.clone(), container.engine.timeout));
        }
        Ok(Started { meters, at, probe: probe_kind, conditions })
    }

    async fn exec(&self, job: Job, output: &mut JobOutput<'_>) -> Result<Exit, Failure> {
        if let Some(limit) = job.limit {
            let container = &self.inspector.container;
            return self.toolkit.timekeeper.run(container, job, limit, output).await;
        }
        let is_a_step = job.is_a_step();
        let end = self.inspector.container.exec(job, |chunk| output.push(chunk)).await?;
        if let Some(log) = output.log
            && end.is_output_cut
        {
            log.mark_as_broken();
        }
        if is_a_step {
            self.inspector.step_sessions.borrow_mut().push(end.pid.unwrap_or_default());
        }
        let never_started = matches!(end.code, 126 | 127) && says_not_found(&output.end.text());
        Ok(Exit { code: end.code, never_started })
    }

    async fn status(&self) -> Result<Status, Failure> {
        Ok(match self.inspector.container.state().await? {
            Some(state) if state.running => Status::Running,
            Some(_) if self.has_podmans_init_found_no_command() => Status::Ended(Some(127)),
            Some(state) => Status::Ended(state.exit_code),
            None => Status::Removed,
        })
    }

    fn has_heard_of_oom(&self) -> bool {
        self.oom_news() == OomNews::Kill
    }

    async fn was_oom_killed(&self) -> Option<bool> {
        if self.inspector.service.policy.memory.is_some() {
            tokio::time::sleep(EVENT_LAG).await;
        }
        match self.oom_news() {
            OomNews::Unknown => {
                processes::were_any_oom_killed(&self.inspector.container, self.toolkit.agent).await
            }
            news => Some(news == OomNews::Kill),
        }
    }

    async fn crash(&self) -> Result<(), Failure> {
        let DockerInspector { container, service, context, .. } = &self.inspector;
        context.engine.remove_containers_of(Some(&service.name)).await?;
        // Even with `--keep`, only the service's last container stays.
        Ok(container.clone().remove().await?)
    }

    async fn close(&self, is_mid_step: bool) {
        let DockerInspector { container, service, context, .. } = &self.inspector;
        if context.options.keep {
            // A step that was cut short would go on filling the disk.
            if is_mid_step {
                container.kill().await;
            }
            context.progress.event(&service.name, &format!("kept container {:.12}", container.id));
        }
        context.remove_in_background(vec![service.name.clone()], Vec::new());
    }

    async fn is_paused(&self) -> bool {
        // An error can be ignored here, since a broken engine also fails the work's own calls.
        self.inspector.container.is_left_paused().await.unwrap_or(false)
    }
}

/// Says whether `output` is the runtime's error about a command that it cannot find. The runtime
/// reports that as if the command had printed it.
fn says_not_found(output: &str) -> bool {
    let is_from_the_runtime =
        ["OCI runtime exec failed", "Error: "].iter().any(|start| output.starts_with(start));
    let is_about_a_missing_file = ["executable file not found", "no such file or directory"]
        .iter()
        .any(|words| output.contains(words));
    is_from_the_runtime && is_about_a_missing_file && !output.contains("chdir")
}
