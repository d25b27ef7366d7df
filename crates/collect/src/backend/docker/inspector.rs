//! Looks into a Docker container from outside it.
//!
//! Our agent program answers from an extra container, where one can see what is asked. What only
//! the measured container shows comes from the engine, and is judged by the agent's rules. A shell
//! script stands in where the agent cannot run.

use std::cell::RefCell;
use std::path::PathBuf;

use agent::{Accounts, AgentCommand, AwaitPort, FindProgram, RemovedButOpen};
use model::record::Failure;
use units::Bytes;
use workload::Service;

use super::api::{DockerContainer, Network};
use super::context::DockerContext;
use super::helper::{HelperError, Program, ServiceHelpers};
use super::{open_files, paths, processes, trees};
use crate::backend::Payload;
use crate::backend::{FileAccess, Inspector, Tree};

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

pub struct DockerInspector<'a> {
    pub container: DockerContainer,
    pub service: &'a Service,
    pub context: &'a DockerContext<'a>,
    pub helpers: ServiceHelpers<'a>,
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
        Ok(trees::size_all(&self.container, &self.helpers, paths, &mounts, say).await?)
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
        Ok(paths::has_program(&self.container, self.helpers.image, &question).await?)
    }

    async fn left_running(&self, is_idle: bool) -> Result<Vec<String>, Failure> {
        let step_sessions = self.step_sessions.borrow().clone();
        if step_sessions.is_empty() {
            return Ok(Vec::new());
        }
        let _none_runs = self.own_script.lock().await;
        let table = processes::table(&self.container, step_sessions, is_idle).await?;
        Ok(table.map(|table| table.left_by_steps(is_idle)).unwrap_or_default())
    }

    async fn removed_but_open(&self, question: RemovedButOpen) -> Result<Option<Bytes>, Failure> {
        let _running = self.own_script.lock().await;
        Ok(open_files::removed_bytes(&self.container, question.user).await?)
    }
}
