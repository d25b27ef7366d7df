//! One service's container.

use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::api::{Container, ExecSpec, OomNews, OomWatch};
use super::helper::ServiceHelpers;
use super::host::Host;
use super::open_files::OpenFiles;
use super::probe::{Probe, ProbeChoice, ProbeOpener};
use super::start::StartOrder;
use super::volumes::Volumes;
use super::{logs, on_disk, paths, ports, processes, size_rw, staging, trees};
use crate::agent::{Filesystem, with_step_mark};
use crate::backend::logs::LogCounter;
use crate::backend::{Exit, OutputEnd, Sandbox, Started, Status, Tree};
use crate::record::{Caveats, Failure, FailureKind};
use crate::workload::{Command, Service, Step, VolumeKind};

/// How long the event of a kill may trail the exit that it caused.
const EVENT_LAG: Duration = Duration::from_millis(200);

pub struct DockerSandbox<'a> {
    pub container: Container,
    pub service: &'a Service,
    pub host: &'a Host<'a>,
    pub volumes: &'a Volumes,
    pub helpers: ServiceHelpers<'a>,
    pub order: StartOrder<'a>,
    pub seen: Seen,
}

/// What is followed from the start on.
#[derive(Default)]
pub struct Seen {
    logs: OnceCell<LogCounter>,
    log_follower: OnceCell<AbortOnDropHandle<()>>,
    oom: OnceCell<OomWatch>,
    open_files: OpenFiles,
    at_start: OnceCell<Caveats>,
    step_sessions: RefCell<Vec<i64>>,
}

impl DockerSandbox<'_> {
    fn workdir<'s>(&'s self, step: &'s Step) -> &'s str {
        step.workdir
            .as_ref()
            .or(self.service.workdir.as_ref())
            .unwrap_or(&self.helpers.image.workdir)
    }

    fn caveats_of_start(&self, probe: Option<&Probe>) -> Caveats {
        let facts = &self.container.engine.facts;
        let as_reported =
            facts.backing_filesystem.clone().filter(|name| Filesystem::type_may_compress(name));
        Caveats {
            unwatched_start: matches!(self.order, StartOrder::Paused),
            metacopy: !facts.tells_of_metacopy && probe.is_some_and(Probe::has_metacopy),
            compressed_filesystem: probe
                .and_then(|probe| probe.filesystem.compressing.clone())
                .or(as_reported),
            ..Caveats::default()
        }
    }

    fn oom_news(&self) -> OomNews {
        self.seen.oom.get().map_or(OomNews::Unknown, OomWatch::news)
    }
}

impl Sandbox for DockerSandbox<'_> {
    async fn size_trees(&self, paths: &[PathBuf]) -> Result<Vec<Option<Tree>>, Failure> {
        let helpers = Some(&self.helpers).filter(|_| self.host.options.probe.allows_the_agent());
        let progress = |text: &str| self.host.observer.event(&self.service.name, text);
        let declared = self.service.mounts.iter().map(|mount| &mount.path);
        let files = self.service.files.iter().map(|file| &file.path);
        let mounts: Vec<_> = declared.chain(files).chain(&self.helpers.image.volumes).collect();
        Ok(trees::size_all(&self.container, paths, &mounts, helpers, progress).await?)
    }

    async fn start(&self, output: OutputEnd) -> Result<Started, Failure> {
        let Self { container, service, helpers, volumes, seen, .. } = self;
        let logs = seen.logs.get_or_init(|| LogCounter::new(output));
        let follower = logs::follow(container.clone(), service.is_idle(), logs.clone()).await?;
        seen.log_follower.get_or_init(|| follower);
        // Podman sends no event for such a kill, so its silence would prove nothing.
        if !container.engine.facts.is_podman {
            seen.oom.get_or_init(|| container.watch_for_oom());
        }
        let choice = self.host.options.probe;
        let opener = ProbeOpener { choice, service, container, helpers, volumes };
        let (probe, at) = self.order.start(container, opener).await?;
        if let Err(reason) = &probe {
            if let ProbeChoice::Only(_) = choice {
                let message = format!("--probe cannot be used here: {reason}");
                return Err(Failure::new(FailureKind::Setup, message));
            }
            self.host
                .observer
                .event(&service.name, "only SizeRw can be read, so --min-free is not watched");
        }
        seen.at_start.get_or_init(|| self.caveats_of_start(probe.as_ref().ok()));
        let kind = probe.as_ref().map(|probe| probe.kind).map_err(Clone::clone);
        let on_disk =
            |probe| on_disk::meter(container.clone(), probe, logs.clone(), seen.open_files.clone());
        let mut meters = vec![size_rw::meter(container.clone(), probe.is_err())];
        meters.extend(probe.map(on_disk));
        Ok(Started { meters, at, probe: kind })
    }

    async fn stage(&self, step: &Step) -> Result<(), Failure> {
        let mounts =
            self.service.mounts.iter().filter(|m| !matches!(m.volume.kind, VolumeKind::Tree(_)));
        let writable = if self.service.is_read_only {
            mounts.map(|mount| mount.path.as_str()).collect()
        } else {
            vec!["/"]
        };
        staging::stage(&self.container, &step.files, self.workdir(step), &writable).await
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
            env: &with_step_mark(&step.env),
        };
        self.seen.open_files.user.send_replace(step.user.clone());
        let log = self.seen.logs.get().filter(|_| step.is_logged);
        let end = self.container.exec(spec, |chunk| {
            output.push(chunk);
            log.inspect(|log| log.add(chunk));
        });
        let end = end.await?;
        log.filter(|_| end.is_output_cut).inspect(|log| log.mark_as_broken());
        self.seen.open_files.user.send_replace(None);
        self.seen.step_sessions.borrow_mut().push(end.pid.unwrap_or_default());
        let code = end.code;
        Ok(Exit {
            code,
            never_started: matches!(code, 126 | 127) && says_not_found(&output.text()),
        })
    }

    async fn wait_for_port(
        &self,
        port: u16,
        http_path: Option<&str>,
        limit: Duration,
    ) -> Result<Result<(), String>, Failure> {
        Ok(ports::wait_for(&self.container, &self.helpers, port, http_path, limit).await?)
    }

    async fn status(&self) -> Result<Status, Failure> {
        Ok(match self.container.state().await? {
            Some(state) if state.running => Status::Running,
            // Podman's init exits with 1 where Docker's, like a shell, gives 127.
            Some(_)
                if self.main_output().is_some_and(|end| {
                    end.text().contains("failed to exec pid1: No such file")
                }) =>
            {
                Status::Ended(Some(127))
            }
            Some(state) => Status::Ended(state.exit_code),
            None => Status::Removed,
        })
    }

    async fn is_paused(&self) -> bool {
        // An engine that does not answer fails the calls that the work itself makes.
        self.container.is_left_paused().await.unwrap_or(false)
    }

    fn main_output(&self) -> Option<OutputEnd> {
        self.seen.logs.get().map(LogCounter::main_output)
    }

    fn has_heard_of_oom(&self) -> bool {
        self.oom_news() == OomNews::Kill
    }

    async fn was_oom_killed(&self) -> Option<bool> {
        if self.service.policy.memory.is_some() {
            tokio::time::sleep(EVENT_LAG).await;
        }
        match self.oom_news() {
            OomNews::Unknown => processes::were_any_oom_killed(&self.container).await,
            news => Some(news == OomNews::Kill),
        }
    }

    async fn has_command(&self, step: &Step, name: &str) -> Result<bool, Failure> {
        let search_path =
            paths::search_path(step.env.iter().chain(&self.service.env), self.helpers.image);
        Ok(paths::has_command(&self.container, name, search_path, self.workdir(step)).await?)
    }

    async fn left_running(&self) -> Result<Vec<String>, Failure> {
        let sessions = self.seen.step_sessions.borrow().clone();
        if sessions.is_empty() {
            return Ok(Vec::new());
        }
        Ok(processes::left_by_steps(&self.container, &sessions, self.service.is_idle()).await?)
    }

    fn caveats(&self) -> Caveats {
        let at_start = self.seen.at_start.get().cloned().unwrap_or_default();
        Caveats { removed_but_open: self.seen.open_files.largest(), ..at_start }
    }

    async fn close(&self, is_mid_step: bool) {
        if self.host.options.keep {
            // A step that was cut short would go on filling the disk.
            if is_mid_step {
                self.container.kill().await;
            }
            self.host
                .observer
                .event(&self.service.name, &format!("kept container {:.12}", self.container.id));
        }
        self.host.remove_in_background(vec![self.service.name.clone()], Vec::new());
    }
}

/// The runtime reports a command that it cannot find as that command's output.
fn says_not_found(output: &str) -> bool {
    let is_missing = ["executable file not found", "no such file or directory"];
    ["OCI runtime exec failed", "Error: "].iter().any(|start| output.starts_with(start))
        && !output.contains("chdir")
        && is_missing.iter().any(|words| output.contains(words))
}
