//! Starts one service's Docker container, runs commands in it, and tells its status.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;

use agent::{AgentCommand, Filesystem, Job};
use futures_util::FutureExt;
use model::record::{Failure, FailureKind, RunConditions};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use workload::Service;

use super::api::{DockerContainer, EngineError, OomNews, OomWatch};
use super::context::DockerContext;
use super::helper::{BUNDLE, HelperMaker};
use super::inspector;
use super::inspector::DockerInspector;
use super::layer::{
    EmptyDir, HoldStill, Probe, ProbeChoice, ProbeOpener, PutMarker, count_logs, on_disk_meter,
    size_rw_meter,
};
use super::toolkit::{Toolkit, agent_for, image_has};
use super::volumes::Volumes;
use crate::backend::logs::LogCounter;
use crate::backend::seam::HARMLESS_UNWATCHED_START;
use crate::backend::staging::touch;
use crate::backend::{Exit, Inspector, JobOutput, Packed, Sandbox, Started, Status};

/// The engine's event about an out-of-memory kill may come this long after the exit that it caused.
const EVENT_LAG: Duration = Duration::from_millis(200);

/// A main process that is held back starts once a file of this name exists.
const RELEASE: &str = "go";
/// This script waits for the file `$0`, and then becomes the command in its other arguments.
const HOLD: &str = r#"until [ -e "$0" ]; do sleep 0.05 || sleep 1; done; exec "$@""#;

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

    fn probe_opener(&self) -> ProbeOpener<'_> {
        let DockerInspector { container, service, context, helpers, .. } = &self.inspector;
        let empty_dirs = service.watched.iter().map(|dir| EmptyDir {
            volume: self.volumes.get(&dir.volume),
            path: &dir.path,
            is_charged: dir.is_charged,
        });
        let mounts = service.mounts.iter().map(|mount| mount.path.as_str());
        let put_marker: PutMarker =
            Box::new(move |name| async move { touch(container, "/", &name).await }.boxed_local());
        ProbeOpener {
            choice: context.options.probe,
            container: container.view(),
            helpers,
            empty_dirs: empty_dirs.collect(),
            declared_mounts: mounts.chain([BUNDLE]).map(PathBuf::from).collect(),
            // A read-only root takes no marker, but nothing can be written to it either.
            put_marker: (!service.is_read_only).then_some(put_marker),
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
        let DockerInspector { container, service, context, .. } = &self.inspector;
        let follower = count_logs(container.view(), service.is_idle(), log.clone()).await?;
        self.log.get_or_init(|| (log.clone(), follower));
        // Podman sends no event for an out-of-memory kill, so its silence would prove nothing.
        if !container.engine.facts.is_podman {
            self.oom_watch.get_or_init(|| container.watch_for_oom());
        }
        let (probe, at) = self.order.start(container, self.probe_opener()).await?;
        if let Err(reason) = &probe {
            if let ProbeChoice::Only(_) = context.options.probe {
                let message = format!("--probe cannot be used here: {reason}");
                return Err(Failure::new(FailureKind::Setup, message));
            }
            let text = "only SizeRw can be read, so --min-free is not watched";
            context.progress.event(&service.name, text);
        }
        let conditions = self.conditions(probe.as_ref().ok(), at);
        let probe_kind = probe.as_ref().map(|probe| probe.kind).map_err(Clone::clone);
        let hold_still = Some(by_pausing(container.clone()));
        let mut meters = vec![size_rw_meter(container.view(), probe.is_err(), hold_still)];
        if let Ok(probe) = probe {
            meters.push(on_disk_meter(probe, log.clone(), container.engine.timeout));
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
                inspector::were_any_oom_killed(&self.inspector.container, self.toolkit.agent).await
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

fn by_pausing(container: DockerContainer) -> HoldStill {
    Box::new(move |read| {
        let container = container.clone();
        async move { container.paused_if_possible(read).await.flatten() }.boxed()
    })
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

/// How a sandbox is started so that its layer is watched from its first write.
///
/// overlay2 tells where a layer is before the start. The containerd store shows it only while the
/// container runs, so there the agent goes first, and becomes the entrypoint once we can watch.
#[derive(Clone, Copy)]
pub enum StartOrder<'a> {
    ProbeFirst,
    /// The container and its probe start at once. That is safe for an idle command, which writes
    /// nothing.
    AtOnce,
    /// This is for an engine that shows the layer only once the container runs. Its command is
    /// idle, so no write is missed.
    ContainerFirst,
    /// The agent holds the main process back until the layer is being read.
    HeldByAgent(&'a Packed),
    /// The image's shell holds it back, where the agent cannot run.
    HeldByShell,
    /// The container is paused while its probe starts, where neither the agent nor a shell can hold
    /// the main process back. That process runs unwatched until the pause takes hold.
    Paused,
}

impl<'a> StartOrder<'a> {
    pub async fn choose(
        context: &'a DockerContext<'_>,
        service: &Service,
        helpers: &HelperMaker<'_>,
    ) -> Result<Self, EngineError> {
        if !context.engine.facts.record.containerd_store
            || context.options.probe == ProbeChoice::SizeRwOnly
        {
            return Ok(if service.is_idle() { Self::AtOnce } else { Self::ProbeFirst });
        }
        if service.is_idle() {
            return Ok(Self::ContainerFirst);
        }
        if let Some(agent) = agent_for(context, service, helpers) {
            return Ok(Self::HeldByAgent(agent));
        }
        let can_hold = image_has(&["sh", "sleep"], service, helpers).await?;
        Ok(if can_hold { Self::HeldByShell } else { Self::Paused })
    }

    /// Returns the agent, if this order needs it in the container.
    pub fn agent(self) -> Option<&'a Packed> {
        if let Self::HeldByAgent(agent) = self { Some(agent) } else { None }
    }

    /// Returns the command line that holds `argv` back, if this order uses one.
    pub fn holding_command(self, argv: Vec<String>) -> Option<Vec<String>> {
        let until = format!("{BUNDLE}/{RELEASE}");
        match self {
            Self::HeldByAgent(agent) => {
                let command = AgentCommand::Hold { until: until.into(), argv };
                Some([agent.argv.as_slice(), &command.arguments()].concat())
            }
            Self::HeldByShell => {
                Some(["sh", "-c", HOLD, &until].map(String::from).into_iter().chain(argv).collect())
            }
            _ => None,
        }
    }

    /// Starts the container and its probe. Returns the probe or the reason that there is none, and
    /// the time at which the container's work began.
    pub async fn start(
        self,
        container: &DockerContainer,
        opener: ProbeOpener<'_>,
    ) -> Result<(Result<Probe, String>, Instant), Failure> {
        match self {
            Self::ProbeFirst => {
                let probe = opener.open().await?;
                let at = Instant::now();
                container.start().await?;
                Ok((probe, at))
            }
            Self::AtOnce => {
                let (started, probe) = tokio::join!(container.start(), opener.open());
                Ok((started.map_err(Failure::from).and(probe)?, Instant::now()))
            }
            Self::ContainerFirst => {
                container.start().await?;
                Ok((opener.open().await?, Instant::now()))
            }
            Self::HeldByAgent(_) | Self::HeldByShell => {
                container.start().await?;
                let probe = opener.open().await?;
                let at = Instant::now();
                touch(container, BUNDLE, RELEASE).await?;
                Ok((probe, at))
            }
            Self::Paused => {
                let at = Instant::now();
                container.start().await?;
                Ok((container.paused_if_possible(opener.open()).await??, at))
            }
        }
    }
}
