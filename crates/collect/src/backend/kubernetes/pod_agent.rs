//! Sends the agent into any running container of a pod, starts it there, and asks it questions.
//!
//! The container needs a directory at [`HOME`] that its user can write to.

use std::future::pending;
use std::path::Path;
use std::time::Duration;

use agent::{AgentCommand, HOME, Question, Version, json_line};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, try_join_all};
use model::record::{Failure, FailureKind};
use units::Platform;

use crate::backend::Bundle;
use crate::backend::bundle::{ELF_HEADER_LENGTH, platform_of_executable};
use crate::cluster::{Cluster, ClusterError, ClusterFault, ExecInput, ExecSession, OutputPiece};
use crate::payload::Payload;

pub const TOOLS_NEEDED: &str = "the pod's first image must have sh, sleep, head and chmod, or else --helper-image must. If it \
     is built for other nodes, pass --platform";
/// This script writes `$0` bytes of standard input to the program `$1`. It takes a length, since
/// older clusters cannot signal the end of a stream.
const RECEIVE: &str = r#"head -c "$0" >"$1" && chmod 755 "$1""#;
/// This script prints the first `$0` bytes of `head` itself, which tell the node's architecture.
const PRINT_OWN_HEADER: &str = r#"head -c "$0" /proc/self/exe"#;
const PRINT_PRELOAD: &str = r#"printf %s "$LD_PRELOAD"; head /etc/ld.so.preload 2>/dev/null; :"#;

/// An upload's time limit grows by a second for each this many bytes.
const SLOWEST_BYTES_PER_SECOND: u64 = 256 << 10;

/// The agent in one container of a pod.
pub struct PodAgent<'a> {
    cluster: &'a Cluster,
    pod: &'a str,
    container: &'a str,
    argv: &'a [String],
    end: Shared<BoxFuture<'a, String>>,
}

/// Returns an agent for each architecture of node that a pod may be scheduled on. `given` is
/// the file that `--agent` names.
pub fn choose_agents(
    platform: Option<&Platform>,
    given: Option<&Path>,
) -> Result<Vec<Bundle>, String> {
    if let Some(platform) = platform {
        return Ok(vec![Bundle::of_agent(platform, given)?]);
    }
    if let Some(path) = given {
        return Ok(vec![Bundle::of_file(path)?]);
    }
    let embedded = Bundle::embedded()?;
    if !embedded.is_empty() {
        return Ok(embedded);
    }
    Ok(vec![Bundle::of_agent(&Platform::new("linux", std::env::consts::ARCH), None)?])
}

impl<'a> PodAgent<'a> {
    /// `argv` is the [`Bundle::argv`] at [`HOME`], which is alike for all of [`choose_agents`].
    pub fn new(cluster: &'a Cluster, pod: &'a str, container: &'a str, argv: &'a [String]) -> Self {
        Self { cluster, pod, container, argv, end: pending().boxed().shared() }
    }

    /// Makes an upload or a question fail as soon as `end` gives the cause of the container's end.
    /// It would otherwise be tried until its time limit.
    pub fn until(self, end: impl Future<Output = String> + Send + 'a) -> Self {
        Self { end: end.boxed().shared(), ..self }
    }

    /// Copies the one of `agents` that suits the node to [`HOME`], and checks that it runs and is
    /// of our version.
    pub async fn deliver<'b>(&self, agents: &'b [Bundle]) -> Result<&'b Bundle, Failure> {
        let failure = |message| Failure::new(FailureKind::Setup, message);
        let agent = self.agent_for_the_node(agents).await?;
        let deliveries = agent.files.iter().map(async |(name, file)| {
            let arguments = [file.length.to_string(), format!("{HOME}/{name}")];
            self.run_script(RECEIVE, &arguments, Some(file)).await
        });
        try_join_all(deliveries).await?;
        let ours = env!("CARGO_PKG_VERSION");
        let message = match self.ask(Version, None, self.cluster.timeout).await {
            Ok(version) if version == ours => return Ok(agent),
            Ok(version) => {
                return Err(failure(format!("--agent is layersize {version}, and must be {ours}")));
            }
            Err(Failure { message, .. }) => message,
        };
        let preload = self.run_script(PRINT_PRELOAD, &[], None).await.unwrap_or_default();
        let preload = String::from_utf8_lossy(&preload);
        Err(failure(match preload.trim() {
            "" => format!("{message}: --agent must be a static Linux build of layersize {ours}"),
            libraries => format!("{message}. {}", blame_preload(Some(libraries))),
        }))
    }

    async fn agent_for_the_node<'b>(&self, agents: &'b [Bundle]) -> Result<&'b Bundle, Failure> {
        if let [only] = agents {
            return Ok(only);
        }
        let header =
            self.run_script(PRINT_OWN_HEADER, &[ELF_HEADER_LENGTH.to_string()], None).await?;
        let platform = platform_of_executable(&header);
        agents.iter().find(|agent| Some(&agent.platform) == platform.as_ref()).ok_or_else(|| {
            let message = "the pod's first image is for neither amd64 nor arm64: pass --platform";
            Failure::new(FailureKind::Setup, message)
        })
    }

    /// Runs a script in the image's own shell, and returns what it prints.
    async fn run_script(
        &self,
        script: &str,
        arguments: &[String],
        file: Option<&Payload>,
    ) -> Result<Vec<u8>, Failure> {
        let argv = [&["sh", "-c", script].map(String::from), arguments].concat();
        let input = ExecInput { file, ..ExecInput::default() };
        let printed =
            self.output_of("copy layersize into the pod", &argv, input, self.cluster.timeout).await;
        printed.map_err(|error| match error {
            ClusterError::Call { fault: ClusterFault::Exit { .. }, .. } => {
                Failure::new(FailureKind::Setup, format!("{error}: {TOOLS_NEEDED}"))
            }
            _ => error.into(),
        })
    }

    /// Starts the agent, with one try.
    pub async fn start(&self, command: &AgentCommand) -> Result<ExecSession, ClusterFault> {
        self.cluster.exec(self.pod, self.container, &self.argv_for(command)).await
    }

    /// Sends `question`, followed by the contents of `file`, and waits up to `limit` for the
    /// answer.
    pub async fn ask<Q: Question>(
        &self,
        question: Q,
        file: Option<&Payload>,
        limit: Duration,
    ) -> Result<Q::Answer, Failure> {
        let argv = self.argv_for(&AgentCommand::Answer);
        let input = ExecInput { text: &json_line(&question.into()), file };
        let answer = self.output_of(Q::PURPOSE, &argv, input, limit).await?;
        serde_json::from_slice(&answer).map_err(|error| {
            let cause = format!("the agent's answer cannot be read: {error}");
            ClusterError::Call { purpose: Q::PURPOSE, fault: ClusterFault::InContainer(cause) }
                .into()
        })
    }

    fn argv_for(&self, command: &AgentCommand) -> Vec<String> {
        [self.argv, &command.arguments()].concat()
    }

    /// Runs a command that is safe to repeat and ends within `limit`, and returns its stdout.
    async fn output_of(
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
            cause = self.end.clone() => {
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
            self.cluster.exec(self.pod, self.container, argv).await?.finish(input, keep).await?;
        if code == 0 {
            return Ok(stdout);
        }
        let complaint = String::from_utf8_lossy(&stderr);
        let complaint = complaint.trim().trim_start_matches("error: ").to_owned();
        Err(ClusterFault::Exit { code, complaint })
    }
}

/// Says that `LD_PRELOAD` broke an agent that is not static, or that it may have, and what helps.
pub fn blame_preload(libraries: Option<&str>) -> String {
    let cause = match libraries {
        Some(libraries) => {
            format!("the container's LD_PRELOAD ({libraries:.200}) is loaded into it")
        }
        None => "an LD_PRELOAD of the image would be loaded into it".to_owned(),
    };
    format!(
        "This build of layersize sends an agent that is not static, so {cause}: use a build from \
         packaging/build, or name a static agent with --agent"
    )
}
