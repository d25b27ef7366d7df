//! One service's container, in its pod.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::exec::{Container, Input, line_of};
use super::host::Host;
use super::layout::{ContainerUser, Layout, mount_point};
use super::logs::{Follower, Log};
use super::state::{ContainerState, PodState};
use super::{meter, node};
use crate::agent::{
    Accounts, AgentCommand, ContainerFacts, FoundTree, Job, Launch, Plan, PodCommand, Reading,
    Root, Stay, View, with_step_mark,
};
use crate::backend::logs::LogCounter;
use crate::backend::{Exit, OutputEnd, Sandbox, Started, Status, Tree, staged};
use crate::record::{Both, Caveats, Failure, FailureKind, KubeletFigure, ProbeKind};
use crate::units::Bytes;
use crate::workload::{Command, Service, Step};

/// More than a runtime's mount points can take.
const LARGEST_UNTOUCHED_LAYER: Bytes = Bytes::mib(1);
/// In engine timeouts. Walking a cold image of a million files is no ordinary call.
const WALK_TIMEOUTS: u32 = 20;
/// The kubelet may tell of a container's end a moment before it tells why.
const TIME_FOR_A_REASON: Duration = Duration::from_secs(3);

pub struct ClusterSandbox<'a> {
    host: &'a Host<'a>,
    layout: &'a Layout<'a>,
    service: &'a Service,
    container: Container,
    facts: ContainerFacts,
    logs: OnceCell<(LogCounter, AbortOnDropHandle<()>)>,
    /// Of a main process that the agent outlives.
    exit_code: watch::Sender<Option<i64>>,
}

impl<'a> ClusterSandbox<'a> {
    pub fn new(
        host: &'a Host<'a>,
        layout: &'a Layout<'a>,
        service: &'a Service,
        container: Container,
        facts: ContainerFacts,
    ) -> Self {
        Self {
            host,
            layout,
            service,
            container,
            facts,
            logs: OnceCell::new(),
            exit_code: watch::Sender::default(),
        }
    }

    fn layer_only(&self) -> Plan {
        Plan { layer: "/".into(), view: self.facts.view.clone(), ..Plan::default() }
    }

    fn plan(&self) -> Plan {
        let empty_dirs = self.service.watched.iter().map(|dir| Root {
            source: mount_point(&self.layout.volume(&dir.volume)).into(),
            path: dir.path.clone(),
            is_charged: dir.is_charged,
        });
        let volumes = self.facts.volumes.iter().map(|path| Root {
            source: path.into(),
            path: path.clone(),
            is_charged: false,
        });
        let eviction_threshold = Some(self.host.eviction_threshold);
        Plan {
            empty_dirs: empty_dirs.collect(),
            volumes: volumes.collect(),
            eviction_threshold,
            ..self.layer_only()
        }
    }

    fn job(&self, step: &Step, argv: Vec<String>) -> String {
        let user = step.user.clone().or(ContainerUser::of(self.service).name());
        line_of(&Job { argv, user, workdir: step.workdir.clone(), env: with_step_mark(&step.env) })
    }

    /// Lets the main process start, once the layer is seen to be empty.
    async fn launch(&self, argv: Vec<String>, mark: String) -> Result<(), Failure> {
        let untouched: Reading =
            self.container.ask("read the layer", PodCommand::Read(self.layer_only())).await?;
        if untouched.bytes > LARGEST_UNTOUCHED_LAYER {
            let message = format!(
                "{} of the image look newer than the container, as when an image is pulled lazily, \
                 so its layer cannot be told from it. Measure on a node that pulls images whole",
                untouched.bytes
            );
            return Err(Failure::new(FailureKind::Setup, message));
        }
        let stay = match self.service {
            service if service.runs_to_end() => Stay::PastItsEnd { mark },
            service if service.is_idle() => Stay::WhileItRuns,
            _ => Stay::NotAtAll,
        };
        let job = Job { argv, user: ContainerUser::of(self.service).name(), ..Job::default() };
        let (line, container) = (line_of(&Launch { job, stay }), self.container.name.clone());
        let command = PodCommand::Launch { container };
        Ok(self
            .container
            .ask_with("start the main process", command, Input::Line(&line), self.timeout())
            .await?)
    }

    fn timeout(&self) -> Duration {
        self.container.cluster.timeout
    }

    fn own_state(&self) -> ContainerState {
        self.container.state.borrow().container(&self.container.name)
    }
}

impl Sandbox for ClusterSandbox<'_> {
    async fn size_trees(&self, paths: &[PathBuf]) -> Result<Vec<Option<Tree>>, Failure> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let command = PodCommand::Trees { paths: paths.into(), view: self.facts.view.clone() };
        let found: Vec<Option<FoundTree>> = self
            .container
            .ask_with("size the trees", command, Input::Nothing, self.timeout() * WALK_TIMEOUTS)
            .await?;
        let tree = |FoundTree { path, size }| Tree {
            path,
            cost: Both { size_rw: None, on_disk: Some(Bytes(size.allocated)) },
            has_files: size.files > 0,
        };
        Ok(found.into_iter().map(|found| found.map(tree)).collect())
    }

    async fn start(&self, output: OutputEnd) -> Result<Started, Failure> {
        let (container, counter) = (self.container.clone(), LogCounter::new(output));
        let mark = format!("{}: exit code ", container.pod);
        let counted_up_to = watch::Sender::default();
        let log = Log {
            container: container.clone(),
            counter: counter.clone(),
            counted_up_to: counted_up_to.subscribe(),
        };
        let follower = Follower {
            counted_up_to,
            container: container.clone(),
            counter: counter.clone(),
            mark: mark.clone(),
            exit_code: self.exit_code.clone(),
        };
        self.logs.get_or_init(|| (counter, AbortOnDropHandle::new(tokio::spawn(follower.run()))));
        let reader = meter::Reader::connect(container, self.plan()).await?;
        let at = Instant::now();
        if let Some(argv) = self.service.main.argv() {
            self.launch(argv, mark).await?;
        }
        Ok(Started { meters: vec![reader.into_meter(log)], at, probe: Ok(ProbeKind::Inside) })
    }

    async fn stage(&self, step: &Step) -> Result<(), Failure> {
        if step.files.is_empty() {
            return Ok(());
        }
        let accounts = match staged::need_accounts(&step.files) {
            true => self.container.ask("read the image's users", PodCommand::Accounts).await?,
            false => Accounts::default(),
        };
        let workdir = Path::new(step.workdir.as_ref().unwrap_or(&self.facts.workdir));
        let archive = staged::archive(&step.files, &accounts, |path| workdir.join(path))?;
        Ok(self.container.unpack(staged::pack(archive).await?.path()).await?)
    }

    async fn exec(
        &self,
        step: &Step,
        command: &Command,
        output: &mut OutputEnd,
    ) -> Result<Exit, Failure> {
        let Container { cluster, name, .. } = &self.container;
        let argv =
            self.container.argv(AgentCommand::InPod(PodCommand::Run { container: name.clone() }));
        // Connecting is safe to repeat, since the agent runs nothing until it is sent the job.
        let session = cluster.call("run the command", || self.container.open(&argv)).await?;
        let (job, log) =
            (self.job(step, command.argv()), self.logs.get().filter(|_| step.is_logged));
        let code = session.finish(Input::Line(&job), |chunk| {
            output.push(chunk);
            log.inspect(|(counter, _)| counter.add(chunk));
        });
        let code = code.await.map_err(|fault| {
            Failure::new(
                FailureKind::Engine,
                format!("{fault}, so the command's end is not known; it was not run again"),
            )
        })?;
        Ok(Exit { code, never_started: code == 127 && output.text().starts_with(Job::NOT_FOUND) })
    }

    async fn wait_for_port(
        &self,
        port: u16,
        http_path: Option<&str>,
        limit: Duration,
    ) -> Result<Result<(), String>, Failure> {
        let command = PodCommand::AwaitPort { port, http_path: http_path.map(String::from), limit };
        let cause: Option<String> = self
            .container
            .ask_with("wait for the port", command, Input::Nothing, limit + self.timeout())
            .await?;
        Ok(cause.map_or(Ok(()), Err))
    }

    async fn catch_up(&self) {
        let answer = self.container.ask::<String>("reach the container", PodCommand::Version);
        let has_answered = matches!(timeout(self.timeout() / 3, answer).await, Ok(Ok(_)));
        // A container that answers may still be in its last second, and a lost node is noticed
        // only after about a minute.
        let patience = if has_answered { Duration::from_millis(300) } else { self.timeout() * 3 };
        if timeout(patience, self.container.end()).await.is_ok() {
            let mut state = self.container.state.clone();
            let _ =
                timeout(TIME_FOR_A_REASON, state.wait_for(|pod: &PodState| pod.ending().is_some()))
                    .await;
        }
    }

    async fn status(&self) -> Result<Status, Failure> {
        if let Some(cause) = self.container.state.borrow().ending() {
            return Err(Failure::new(FailureKind::ContainerStopped, cause));
        }
        Ok(match (*self.exit_code.borrow(), self.own_state()) {
            (Some(code), _) | (None, ContainerState::Ended { code, .. }) => {
                Status::Ended(Some(code))
            }
            _ => Status::Running,
        })
    }

    fn main_output(&self) -> Option<OutputEnd> {
        self.logs.get().map(|(counter, _)| counter.main_output())
    }

    fn has_heard_of_oom(&self) -> bool {
        matches!(self.own_state(), ContainerState::Ended { is_oom_killed: true, .. })
    }

    async fn was_oom_killed(&self) -> Option<bool> {
        // gVisor's processes are one to the node's kernel, which can kill only all of them.
        if self.own_state() != ContainerState::Running || self.facts.view == View::Gvisor {
            return Some(self.has_heard_of_oom());
        }
        self.container
            .ask("look for out-of-memory kills", PodCommand::WereAnyOomKilled)
            .await
            .ok()?
    }

    async fn has_command(&self, step: &Step, name: &str) -> Result<bool, Failure> {
        let job = self.job(step, vec![name.to_owned()]);
        Ok(self
            .container
            .ask_with(
                "look for a command",
                PodCommand::HasProgram,
                Input::Line(&job),
                self.timeout(),
            )
            .await?)
    }

    async fn left_running(&self) -> Result<Vec<String>, Failure> {
        let command = PodCommand::LeftRunning {
            container: self.container.name.clone(),
            is_idle: self.service.is_idle(),
        };
        Ok(self.container.ask("list the container's processes", command).await?)
    }

    async fn ask_the_kubelet(&self) -> Option<KubeletFigure> {
        let say = |text: &str| self.host.observer.event(&self.service.name, text);
        node::kubelet_figure(&self.container, self.layer_only(), say).await
    }

    fn caveats(&self) -> Caveats {
        let is_gvisors_tmp =
            self.facts.view == View::Gvisor && self.service.mount_at("/tmp").is_none();
        Caveats {
            unwatched_start: self.service.main.is_images_entrypoint(),
            tmp_in_memory: self.facts.is_tmp_in_memory && is_gvisors_tmp,
            ..Caveats::default()
        }
    }

    async fn close(&self, is_mid_step: bool) {
        if self.host.options.keep && is_mid_step {
            // A step that was cut short would go on filling the node's disk.
            let _ = self.container.ask::<()>("stop the step", PodCommand::StopAll).await;
        }
    }
}
