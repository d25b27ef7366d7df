//! Looks into a Docker container from outside it.
//!
//! The agent answers from a helper, where one can see what is asked. What only the sandbox shows
//! comes from the engine, and is judged by the agent's rules. A shell script stands in where the
//! agent cannot run.

use std::cell::RefCell;
use std::path::PathBuf;

use agent::{
    Accounts, AgentCommand, AwaitPort, FindProgram, Process, ProcessTable, RemovedButOpen,
    WereAnyOomKilled, has_step_mark,
};
use model::record::Failure;
use units::Bytes;
use workload::Service;

use super::api::{DockerContainer, EngineError, ListedProcess, Network};
use super::context::DockerContext;
use super::files;
use super::helper::{HelperError, HelperMaker, Program};
use crate::backend::{FileAccess, Inspector, Packed, Tree};
use crate::payload::Payload;

/// A shell cannot connect to a port, so this script waits only until something listens on it. `$1`
/// is the port, in hex.
const AWAIT_LISTENER: &str = r#"while :; do
  for table in /proc/net/tcp /proc/net/tcp6; do
    [ -r $table ] && while read -r _ address _ state _; do
      case $address/$state in *:$1/0A) echo && exit ;; esac
    done <$table
  done
  sleep 0.1 || sleep 1 || exit
done"#;

/// Podman gives this variable to every process that it starts.
const PODMANS_VARIABLE: &str = "container=podman";

pub struct DockerInspector<'a> {
    pub container: DockerContainer,
    pub service: &'a Service,
    pub context: &'a DockerContext<'a>,
    pub helpers: HelperMaker<'a>,
    /// The ids of the Unix sessions that the steps' commands have led, by which the processes that
    /// they left running are found.
    pub step_sessions: RefCell<Vec<i64>>,
    /// Held while a script of ours runs in the container, which must not be taken for a step's
    /// process.
    pub own_script: tokio::sync::Mutex<()>,
}

impl FileAccess for DockerInspector<'_> {
    async fn accounts(&self) -> Result<Accounts, Failure> {
        self.container.accounts().await
    }

    async fn unpack(&self, directory: &str, tar: &Payload) -> Result<(), Failure> {
        self.container.unpack(directory, tar).await
    }
}

impl Inspector for DockerInspector<'_> {
    async fn size_trees(&self, paths: &[PathBuf]) -> Result<Vec<Option<Tree>>, Failure> {
        let declared = self.service.mounts.iter().map(|mount| &mount.path);
        let files = self.service.files.iter().map(|file| &file.path);
        let all_mounts = declared.chain(files).chain(&self.helpers.image.volumes);
        let mounts: Vec<_> = all_mounts.map(PathBuf::from).collect();
        let say = |text: &str| self.context.progress.event(&self.service.name, text);
        Ok(files::size_trees(&self.container, &self.helpers, paths, &mounts, say).await?)
    }

    async fn await_port(&self, question: AwaitPort) -> Result<Result<(), String>, Failure> {
        let launch_beside = |program| {
            let mut launch = self.helpers.launch(program);
            launch.network = Network::Of(&self.container);
            launch
        };
        let outcome = if self.helpers.shared.agent().is_ok() {
            let limit = question.limit + self.container.engine.timeout;
            launch_beside(Program::Agent(AgentCommand::Answer)).ask(question, limit).await
        } else {
            let script = Program::Shell(AWAIT_LISTENER, vec![format!("{:04X}", question.port)]);
            launch_beside(script).read_list(question.limit).await.map(|_| Ok(()))
        };
        match outcome {
            Err(HelperError::Silent) => Ok(Err("nothing listened".to_owned())),
            other => Ok(other?),
        }
    }

    async fn find_program(&self, question: FindProgram) -> Result<bool, Failure> {
        Ok(files::has_program(&self.container, self.helpers.image, &question).await?)
    }

    async fn left_running(&self, is_idle: bool) -> Result<Vec<String>, Failure> {
        let step_sessions = self.step_sessions.borrow().clone();
        if step_sessions.is_empty() {
            return Ok(Vec::new());
        }
        let _none_runs = self.own_script.lock().await;
        let table = process_table(&self.container, step_sessions, is_idle).await?;
        Ok(table.map(|table| table.left_by_steps(is_idle)).unwrap_or_default())
    }

    async fn removed_but_open(&self, question: RemovedButOpen) -> Result<Option<Bytes>, Failure> {
        let _running = self.own_script.lock().await;
        Ok(files::removed_bytes(&self.container, question.user).await?)
    }
}

/// Looks for out-of-memory kills without the engine's events. Returns `None` if nothing tells.
pub async fn were_any_oom_killed(
    container: &DockerContainer,
    agent_inside: Option<&Packed>,
) -> Option<bool> {
    let state = container.state().await.ok()??;
    if state.oom_killed || !state.running {
        return Some(state.oom_killed);
    }
    if let Some(agent) = agent_inside {
        let argv = [agent.argv.as_slice(), &AgentCommand::PrintOomCounters.arguments()].concat();
        return WereAnyOomKilled::according_to(&container.output_of(argv, None).await.ok()??);
    }
    // The script uses only a shell's built-in commands, since the image may have no others.
    let files = WereAnyOomKilled::COUNTER_FILES.join(" ");
    let script = format!(
        r#"for file in {files}; do [ -r $file ] && while read -r line; do echo "$line"; done <$file; done"#
    );
    WereAnyOomKilled::according_to(&container.run_script(&script, None).await.ok()??)
}

/// Lists the container's processes. Returns `None` if the container is no longer running.
async fn process_table(
    container: &DockerContainer,
    mut step_sessions: Vec<i64>,
    is_idle: bool,
) -> Result<Option<ProcessTable>, EngineError> {
    let (state, listed) = tokio::join!(container.state(), container.processes());
    let Some(state) = state?.filter(|state| state.running) else { return Ok(None) };
    let mut listed = listed?;
    let is_podman = container.engine.facts.is_podman;
    let main_pid = if is_podman { 1 } else { state.pid };
    let main = listed.iter().find(|process| process.pid == main_pid);
    let main_session = main.ok_or_else(EngineError::no_main_process)?.session;
    if is_podman {
        step_sessions = sessions_of_steps_on_podman(container, &listed, is_idle).await?;
    }
    // This drops the `ps` that Podman itself runs for the listing, which is in session 0.
    listed.retain(|process| process.session != 0);

    // Reading the processes' environments takes a second call. It is needed only to tell a server's
    // own daemons from those that steps started.
    let is_explained = |session| session == main_session || step_sessions.contains(&session);
    let mut marked_pids = Vec::new();
    if !is_idle && !listed.iter().all(|process| is_explained(process.session)) {
        marked_pids = container.pids_where(has_step_mark).await?;
    }
    let processes = listed.into_iter().map(|process| Process {
        has_step_mark: marked_pids.contains(&process.pid),
        name: process.name,
        session: process.session,
    });
    Ok(Some(ProcessTable { processes: processes.collect(), main_session, step_sessions }))
}

/// Podman lists pids as they are inside the container, but gave the steps' pids as they are on the
/// host. So a step's session is known only by its leader having gone. A daemon, a hook or a probe
/// leaves such a session too, and is told by an environment that is whole, yet has no step's mark.
async fn sessions_of_steps_on_podman(
    container: &DockerContainer,
    listed: &[ListedProcess],
    is_idle: bool,
) -> Result<Vec<i64>, EngineError> {
    let has_leader = |session: i64| listed.iter().any(|process| process.pid == session);
    let mut leaderless: Vec<_> = listed
        .iter()
        .filter(|process| process.session != 0 && !has_leader(process.session))
        .collect();
    if !is_idle && !leaderless.is_empty() {
        let is_no_steps = |text: &str| text.contains(PODMANS_VARIABLE) && !has_step_mark(text);
        let of_no_step = container.pids_where(is_no_steps).await?;
        leaderless.retain(|process| !of_no_step.contains(&process.pid));
    }
    Ok(leaderless.iter().map(|process| process.session).collect())
}
