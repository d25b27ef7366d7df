//! One container of our pod, and the commands that we run in it.

use std::sync::Arc;
use std::time::Duration;

use agent::{AgentCommand, Question, View, json_line};
use model::record::Failure;
use tokio::sync::watch;

use super::state::{ContainerState, PodState};
use crate::backend::AgentLink;
use crate::backend::Payload;
use crate::cluster::{Cluster, ClusterError, ClusterFault, ExecInput, ExecSession, OutputPiece};

/// An upload's time limit grows by a second for each this many bytes.
const SLOWEST_BYTES_PER_SECOND: u64 = 256 << 10;

#[derive(Clone)]
pub struct PodContainer {
    pub cluster: Cluster,
    pub pod: String,
    pub name: String,
    /// The container's restart count, which tells it from earlier and later containers of the same
    /// name.
    pub restarts: i32,
    /// The start of the command line that runs our agent program in this container.
    pub agent: Arc<[String]>,
    pub view: View,
    pub state: watch::Receiver<PodState>,
}

impl PodContainer {
    pub fn agent_argv(&self, command: &AgentCommand) -> Vec<String> {
        [&self.agent[..], &command.arguments()].concat()
    }

    /// Starts our agent program in the container, to perform `command`. A failure is not retried.
    pub async fn start_agent(&self, command: &AgentCommand) -> Result<ExecSession, ClusterFault> {
        self.cluster.exec(&self.pod, &self.name, &self.agent_argv(command)).await
    }

    /// Runs a command that is safe to repeat and ends within `limit`, and returns its stdout.
    pub async fn output_of(
        &self,
        purpose: &'static str,
        argv: &[String],
        input: ExecInput<'_>,
        limit: Duration,
    ) -> Result<Vec<u8>, ClusterError> {
        let file_length = input.file.map_or(0, |file| file.length);
        let limit = limit + Duration::from_secs(file_length / SLOWEST_BYTES_PER_SECOND);
        tokio::select! {
            biased;
            outcome = self.cluster.call_within(limit, purpose, || self.run_once(argv, input)) => outcome,
            cause = self.end() => {
                Err(ClusterError::Call { purpose, fault: ClusterFault::InContainer(cause) })
            }
        }
    }

    async fn run_once(
        &self,
        argv: &[String],
        input: ExecInput<'_>,
    ) -> Result<Vec<u8>, ClusterFault> {
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let keep = |OutputPiece { is_stderr, bytes }| {
            if is_stderr { stderr.extend(bytes) } else { stdout.extend(bytes) }
        };
        let code =
            self.cluster.exec(&self.pod, &self.name, argv).await?.finish(input, keep).await?;
        if code == 0 {
            return Ok(stdout);
        }
        let complaint = String::from_utf8_lossy(&stderr);
        let complaint = complaint.trim().trim_start_matches("error: ").to_owned();
        Err(ClusterFault::Exit { code, complaint })
    }

    /// Waits until the container or its pod has ended, and returns the cause.
    pub async fn end(&self) -> String {
        let mut state = self.state.clone();
        loop {
            let pod = state.borrow_and_update().clone();
            if let Some(cause) = pod.ending() {
                return cause;
            }
            if matches!(pod.container(&self.name, self.restarts), ContainerState::Ended { .. }) {
                return "the container has ended".to_owned();
            }
            if state.changed().await.is_err() {
                return "the pod was closed".to_owned();
            }
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.own_state(), ContainerState::Ended { .. })
    }

    pub fn own_state(&self) -> ContainerState {
        self.state.borrow().container(&self.name, self.restarts)
    }
}

impl AgentLink for PodContainer {
    fn container_name(&self) -> &str {
        &self.name
    }

    fn view(&self) -> &View {
        &self.view
    }

    fn timeout(&self) -> Duration {
        self.cluster.timeout
    }

    async fn ask_with<Q: Question>(
        &self,
        question: Q,
        file: Option<&Payload>,
        limit: Duration,
    ) -> Result<Q::Answer, Failure> {
        let argv = self.agent_argv(&AgentCommand::Answer);
        let input = ExecInput { text: &json_line(&question.into()), file };
        let answer = self.output_of(Q::PURPOSE, &argv, input, limit).await?;
        serde_json::from_slice(&answer).map_err(|error| {
            let cause = format!("the agent's answer cannot be read: {error}");
            ClusterError::Call { purpose: Q::PURPOSE, fault: ClusterFault::InContainer(cause) }
                .into()
        })
    }
}
