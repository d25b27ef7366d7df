//! Starts the work of one service's container in a pod, runs commands in it, and tells its status.

use std::cell::OnceCell;
use std::time::Duration;

use agent::{
    AgentCommand, ContainerAge, ContainerFacts, Crash, Job, LaunchMainProcess, ReadLayer,
    ReadingPlan, Root, Stay, StopAll, Version, View, WereAnyOomKilled, json_line,
};
use model::record::{Failure, FailureKind, KubeletFigure, ProbeKind, RunConditions};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;
use units::Bytes;
use workload::Service;

use super::admission::Admitted;
use super::container::{ContainerState, PodContainer};
use super::context::ClusterContext;
use super::layout::{ContainerUser, Layout, mount_point};
use super::meter::WatchingAgent;
use super::{logs, node};
use crate::backend::logs::LogCounter;
use crate::backend::seam::HARMLESS_UNWATCHED_START;
use crate::backend::{AgentLink, Chunk, Exit, Inspector, JobOutput, Sandbox, Started, Status};
use crate::cluster::{ExecInput, OutputPiece};

/// The most that a writable layer may hold before the main process starts. An untouched layer has
/// only the runtime's mount points, which take less.
const LARGEST_UNTOUCHED_LAYER: Bytes = Bytes::mib(1);
/// The kubelet may tell of a container's end this long before it tells why.
const TIME_FOR_A_REASON: Duration = Duration::from_secs(3);

pub struct ClusterSandbox<'a> {
    context: &'a ClusterContext<'a>,
    layout: &'a Layout<'a>,
    service: &'a Service,
    container: PodContainer,
    facts: ContainerFacts,
    log_follower: OnceCell<AbortOnDropHandle<()>>,
    /// The main process's exit code, once our process 1 has announced it in the log. The container
    /// outlives that process, so its own status does not tell.
    exit_code: watch::Sender<Option<i64>>,
}

impl<'a> ClusterSandbox<'a> {
    pub fn new(
        context: &'a ClusterContext<'a>,
        layout: &'a Layout<'a>,
        service: &'a Service,
        container: PodContainer,
        facts: ContainerFacts,
    ) -> Self {
        let log_follower = OnceCell::new();
        let exit_code = watch::Sender::default();
        Self { context, layout, service, container, facts, log_follower, exit_code }
    }

    fn plan_for_the_layer(&self) -> ReadingPlan {
        ReadingPlan { layer: "/".into(), view: self.facts.view.clone(), ..ReadingPlan::default() }
    }

    fn plan_for_everything(&self) -> ReadingPlan {
        let empty_dirs = self.service.watched.iter().map(|directory| Root {
            source: mount_point(&self.layout.volume(&directory.volume)).into(),
            path: directory.path.clone(),
            is_charged: directory.is_charged,
        });
        let volumes = self.facts.volumes.iter().map(|path| Root {
            source: path.into(),
            path: path.clone(),
            is_charged: false,
        });
        ReadingPlan {
            empty_dirs: empty_dirs.collect(),
            volumes: volumes.collect(),
            eviction_threshold: Some(self.context.eviction_threshold),
            ..self.plan_for_the_layer()
        }
    }

    /// Lets the main process start, once the layer is seen to be empty.
    async fn launch(&self, argv: Vec<String>, end_mark: String) -> Result<(), Failure> {
        let untouched = self.container.ask(ReadLayer(self.plan_for_the_layer())).await?;
        if untouched.bytes > LARGEST_UNTOUCHED_LAYER {
            let message = format!(
                "{} of the image look newer than the container, as when an image is pulled lazily, \
                 so its layer cannot be told from it. Measure on a node that pulls images whole",
                untouched.bytes
            );
            return Err(Failure::new(FailureKind::Setup, message));
        }
        let stay = if self.service.may_end() || self.layout.pod.may_restart(self.service) {
            Stay::PastItsEnd { mark: end_mark }
        } else if self.service.is_idle() {
            Stay::WhileItRuns
        } else {
            Stay::NotAtAll
        };
        let user = ContainerUser::of(self.service).name();
        let job = Job { argv, user, groups: self.layout.pod.groups(), ..Job::default() };
        let container = self.container.name.clone();
        self.container.ask(LaunchMainProcess { container, job, stay }).await
    }

    /// Says whether the image's own entrypoint, which nothing holds back, has run for long already.
    async fn has_run_unwatched(&self) -> bool {
        if !self.service.main.uses_image_entrypoint() {
            return false;
        }
        let age = self.container.ask(ContainerAge).await.ok().flatten();
        age.is_none_or(|age| age > HARMLESS_UNWATCHED_START)
    }

    async fn conditions(&self) -> RunConditions {
        let is_gvisors_own_tmp =
            self.facts.view == View::Gvisor && self.service.mount_at("/tmp").is_none();
        RunConditions {
            unwatched_start: self.has_run_unwatched().await,
            tmp_in_memory: self.facts.is_tmp_in_memory && is_gvisors_own_tmp,
            ..RunConditions::default()
        }
    }
}

impl Sandbox for ClusterSandbox<'_> {
    fn inspector(&self) -> &impl Inspector {
        &self.container
    }

    fn storage_limit(&self) -> Option<Bytes> {
        let pod = self.container.state.borrow().pod();
        Admitted { pod: &pod, layout: self.layout }
            .limit_of(&self.container.name, "ephemeral-storage")
    }

    async fn start(&self, counter: &LogCounter) -> Result<Started, Failure> {
        let end_mark = format!("{}: exit code ", self.container.pod);
        let (log, follower) =
            logs::follow(&self.container, counter, end_mark.clone(), self.exit_code.clone());
        self.log_follower.get_or_init(|| follower);
        let agent =
            WatchingAgent::start(self.container.clone(), self.plan_for_everything()).await?;
        let at = Instant::now();
        if let Some(argv) = self.service.main.argv() {
            self.launch(argv, end_mark).await?;
        }
        let meters = vec![agent.into_meter(log)];
        let conditions = self.conditions().await;
        Ok(Started { meters, at, probe: Ok(ProbeKind::Inside), conditions })
    }

    async fn exec(&self, mut job: Job, output: &mut JobOutput<'_>) -> Result<Exit, Failure> {
        job.user = job.user.or(ContainerUser::of(self.service).name());
        job.groups = self.layout.pod.groups();
        let command = AgentCommand::Run { container: self.container.name.clone() };
        // Connecting is safe to repeat, since the agent in the container runs nothing until it is
        // sent the job.
        let agent = self.container.agent();
        let connect = || agent.start(&command);
        let session = self.container.cluster.call("run the command", connect).await?;
        let input = ExecInput { text: &json_line(&job), file: None };
        let keep = |OutputPiece { is_stderr, bytes }| output.push(&Chunk { is_stderr, bytes });
        let code = session.finish(input, keep).await.map_err(|fault| {
            let message =
                format!("{fault}, so the command's end is not known; it was not run again");
            Failure::new(FailureKind::Engine, message)
        })?;
        let is_counted = code == 127 || (code == 126 && job.limit.is_some());
        let never_started = is_counted && Job::says_it_cannot_start(&output.end.text());
        Ok(Exit { code, never_started })
    }

    async fn status(&self) -> Result<Status, Failure> {
        if let Some(cause) = self.container.state.borrow().ending() {
            return Err(Failure::new(FailureKind::ContainerStopped, cause));
        }
        if let Some(code) = *self.exit_code.borrow() {
            return Ok(Status::Ended(Some(code)));
        }
        Ok(match self.container.own_state() {
            ContainerState::Ended { code, .. } => Status::Ended(Some(code)),
            _ => Status::Running,
        })
    }

    fn has_heard_of_oom(&self) -> bool {
        matches!(self.container.own_state(), ContainerState::Ended { is_oom_killed: true, .. })
    }

    async fn was_oom_killed(&self) -> Option<bool> {
        // The node's kernel sees gVisor as one process, so a kill there ends the whole container.
        if self.container.own_state() != ContainerState::Running || self.facts.view == View::Gvisor
        {
            return Some(self.has_heard_of_oom());
        }
        self.container.ask(WereAnyOomKilled).await.ok()?
    }

    async fn crash(&self) -> Result<(), Failure> {
        let container = &self.container;
        let told = container.ask(Crash { container: container.name.clone() }).await;
        // Being told to crash may end the container before it can answer, and that counts as
        // success.
        let has_ended = timeout(container.timeout(), container.end()).await.is_ok();
        if has_ended { Ok(()) } else { told }
    }

    async fn close(&self, is_mid_step: bool) {
        if self.context.options.keep && is_mid_step {
            // A step that was cut short would go on filling the node's disk.
            let _ = self.container.ask(StopAll).await;
        }
    }

    async fn wait_for_late_status(&self) {
        let call_limit = self.container.timeout();
        let answer = timeout(call_limit / 3, self.container.ask(Version)).await;
        // A container that answers may still be in its last second, and a lost node is noticed
        // only after about a minute.
        let has_answered = matches!(answer, Ok(Ok(_)));
        let patience = if has_answered { Duration::from_millis(300) } else { call_limit * 3 };
        if timeout(patience, self.container.end()).await.is_ok() {
            let mut state = self.container.state.clone();
            let _ = timeout(TIME_FOR_A_REASON, state.wait_for(|pod| pod.ending().is_some())).await;
        }
    }

    async fn ask_the_kubelet(&self) -> Option<KubeletFigure> {
        let say = |text: &str| self.context.progress.event(&self.service.name, text);
        node::kubelet_figure(&self.container, self.plan_for_the_layer(), say).await
    }
}
