//! Runs a helper, and exchanges lines of text with it.
//!
//! A helper is made from the measured image where possible, so its own root shows that image
//! untouched.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;

use agent::{AgentCommand, Question, json_line};
use futures_util::StreamExt;
use model::record::{Failure, FailureKind};
use tokio::io::AsyncWriteExt;
use tokio_util::codec::{AnyDelimiterCodec, Decoder};

use super::api::{
    Attachment, ContainerPurpose, ContainerSpec, ContainerView, DockerContainer, Engine,
    EngineError, Image, Mounted, Network, Pids,
};
use crate::backend::{Bundle, Packed};

/// Everything that a helper is given is mounted below this directory.
pub const MOUNTS: &str = "/.layersize";
/// The agent and its libraries are unpacked in this directory.
pub const BUNDLE: &str = "/.layersize/bin";

#[derive(Debug, thiserror::Error)]
pub enum HelperError {
    #[error("{0}")]
    CannotBundle(String),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error("the helper container ended: {0}")]
    Ended(String),
    #[error("the helper container did not answer in time")]
    Silent,
}

impl From<HelperError> for Failure {
    fn from(error: HelperError) -> Self {
        Self::new(FailureKind::Engine, error.to_string())
    }
}

pub enum Program {
    Agent(AgentCommand),
    /// A script for the image's `sh`, and its arguments.
    Shell(&'static str, Vec<String>),
}

/// What all of a run's helpers share.
pub struct Helpers {
    engine: Engine,
    /// Whether `--probe` lets the agent run in containers at all.
    allows_the_agent: bool,
    /// The executable that `--agent` names.
    given_agent: Option<PathBuf>,
    /// The `--helper-image`, which runs our shell scripts in place of the measured image.
    shell_image: Option<Image>,
    /// The agent is packed when it is first needed.
    packed: OnceCell<Result<Packed, String>>,
}

/// Makes the helpers for one container, from that container's image.
pub struct HelperMaker<'a> {
    pub shared: &'a Helpers,
    /// The name under which the helpers are created and removed, such as a service's.
    pub owner: &'a str,
    pub image: &'a Image,
}

/// A helper or a keeper that is yet to be created.
pub struct Launch<'a> {
    helpers: &'a HelperMaker<'a>,
    program: Program,
    pub mounts: Vec<Mounted>,
    pub network: Network<'a>,
    pub pids: Pids<'a>,
}

pub struct Helper {
    container: DockerContainer,
    attachment: Attachment,
    unread: bytes::BytesMut,
    lines: AnyDelimiterCodec,
    /// The last text that the helper wrote to stderr, which says why it ended.
    complaint: String,
}

impl Helpers {
    pub fn new(
        engine: Engine,
        allows_the_agent: bool,
        given_agent: Option<PathBuf>,
        shell_image: Option<Image>,
    ) -> Self {
        Self { engine, allows_the_agent, given_agent, shell_image, packed: OnceCell::new() }
    }

    pub fn of<'a>(&'a self, owner: &'a str, image: &'a Image) -> HelperMaker<'a> {
        HelperMaker { shared: self, owner, image }
    }

    /// Returns the agent, or the reason that it cannot run on this engine.
    pub fn agent(&self) -> Result<&Packed, String> {
        if !self.allows_the_agent {
            return Err("--probe rules our executable out".to_owned());
        }
        let packed = self.packed.get_or_init(|| {
            let bundle =
                Bundle::of_agent(&self.engine.facts.platform, self.given_agent.as_deref())?;
            bundle.pack(BUNDLE).map_err(|error| format!("cannot pack our executable: {error}"))
        });
        packed.as_ref().map_err(Clone::clone)
    }
}

impl HelperMaker<'_> {
    pub fn launch(&self, program: Program) -> Launch<'_> {
        Launch {
            helpers: self,
            program,
            mounts: Vec::new(),
            network: Network::None,
            pids: Pids::Own,
        }
    }

    /// Creates a container of the measured image that is never started. Through it, the engine can
    /// read the image's files and write to `mounts`.
    pub async fn unstarted(&self, mounts: Vec<Mounted>) -> Result<DockerContainer, EngineError> {
        let spec = ContainerSpec {
            service: self.owner,
            image: self.image,
            entrypoint: Some(vec!["never-started".to_owned()]),
            args: None,
            env: &[],
            mounts,
            network: Network::None,
            purpose: ContainerPurpose::Unstarted,
        };
        self.shared.engine.create(spec).await
    }

    /// Says whether a shell script of ours runs in the measured image, and so can see its files.
    pub fn shell_sees_image(&self) -> bool {
        self.shared.shell_image.is_none()
    }
}

impl Launch<'_> {
    pub async fn start(self) -> Result<Helper, HelperError> {
        let purpose = ContainerPurpose::Helper { pids: self.pids };
        Helper::start_in(self.create(purpose).await?).await
    }

    pub async fn create(
        mut self,
        purpose: ContainerPurpose<'_>,
    ) -> Result<DockerContainer, HelperError> {
        let HelperMaker { shared, owner, image } = *self.helpers;
        let image = match (&self.program, &shared.shell_image) {
            (Program::Shell(..), Some(shell_image)) => shell_image,
            _ => image,
        };
        let (argv, bundle) = match self.program {
            Program::Agent(command) => {
                let packed = shared.agent().map_err(HelperError::CannotBundle)?;
                ([packed.argv.as_slice(), &command.arguments()].concat(), Some(&packed.tar))
            }
            Program::Shell(script, arguments) => (
                ["sh", "-c", script, "sh"].map(String::from).into_iter().chain(arguments).collect(),
                None,
            ),
        };
        self.mounts.extend(bundle.map(|_| Mounted::scratch(BUNDLE)));
        // The image's own settings must not load its code into ours, or translate du's errors.
        let env =
            [("LD_PRELOAD", ""), ("LC_ALL", "C")].map(|(name, value)| (name.into(), value.into()));
        let spec = ContainerSpec {
            service: owner,
            image,
            entrypoint: Some(argv),
            args: None,
            env: &env,
            mounts: self.mounts,
            network: self.network,
            purpose,
        };
        let container = shared.engine.create(spec).await?;
        if let Some(tar) = bundle {
            container.upload(BUNDLE, tar).await?;
        }
        Ok(container)
    }

    /// Starts the container, puts one question to the agent in it, and returns the answer. The
    /// program to launch must be [`AgentCommand::Answer`].
    pub async fn ask<Q: Question>(
        self,
        question: Q,
        limit: Duration,
    ) -> Result<Q::Answer, HelperError> {
        self.run_once(limit, async |helper| helper.ask(question).await).await
    }

    /// Runs a script that prints a list. An empty line ends the list, so that a cut stream shows.
    pub async fn read_list(self, limit: Duration) -> Result<Vec<String>, HelperError> {
        let read = async |helper: &mut Helper| {
            let mut lines = Vec::new();
            loop {
                let line = helper.next_line().await?;
                if line.is_empty() {
                    return Ok(lines);
                }
                lines.push(line);
            }
        };
        self.run_once(limit, read).await
    }

    /// Starts the container, lets `exchange` talk to it for up to `limit`, and removes it.
    async fn run_once<T>(
        self,
        limit: Duration,
        exchange: impl AsyncFnOnce(&mut Helper) -> Result<T, HelperError>,
    ) -> Result<T, HelperError> {
        let mut helper = self.start().await?;
        let outcome = tokio::time::timeout(limit, exchange(&mut helper)).await;
        // If this removal fails, the service's clean-up tries again.
        tokio::spawn(helper.container.remove());
        outcome.unwrap_or(Err(HelperError::Silent))
    }
}

impl Helper {
    async fn start_in(container: DockerContainer) -> Result<Self, HelperError> {
        let attachment = container.attach().await?;
        container.start().await?;
        Ok(Self {
            container,
            attachment,
            unread: Default::default(),
            lines: AnyDelimiterCodec::new(b"\n".into(), Vec::new()),
            complaint: "it gave no reason".to_owned(),
        })
    }

    pub fn view(&self) -> ContainerView {
        self.container.view()
    }

    /// Puts one question to an agent that was started as [`AgentCommand::Answer`].
    pub async fn ask<Q: Question>(&mut self, question: Q) -> Result<Q::Answer, HelperError> {
        self.send_line(json_line(&question.into()).trim_end()).await?;
        let answer = serde_json::from_str(&self.next_line().await?);
        answer.map_err(|error| HelperError::Ended(error.to_string()))
    }

    /// Waits for the next line on stdout. No output is lost if this future is dropped.
    pub async fn next_line(&mut self) -> Result<String, HelperError> {
        loop {
            if let Ok(Some(line)) = self.lines.decode(&mut self.unread) {
                return Ok(String::from_utf8_lossy(&line).into_owned());
            }
            match self.attachment.output.next().await {
                Some(chunk) if chunk.is_stderr => {
                    self.complaint = String::from_utf8_lossy(&chunk.bytes).trim().into()
                }
                Some(chunk) => self.unread.extend_from_slice(&chunk.bytes),
                None => return Err(HelperError::Ended(self.complaint.clone())),
            }
        }
    }

    pub async fn send_line(&mut self, line: &str) -> Result<(), HelperError> {
        let input = &mut self.attachment.input;
        let sent = async {
            input.write_all(format!("{line}\n").as_bytes()).await.and(input.flush().await)
        };
        sent.await.map_err(|_| HelperError::Ended(self.complaint.clone()))
    }

    /// Starts the helper again if it ended only because our connection to it was lost. One that
    /// crashed or was killed is an error.
    pub async fn revive(self) -> Result<Self, HelperError> {
        let Self { container, attachment, complaint, .. } = self;
        drop(attachment);
        for _ in 0..20 {
            match container.state().await? {
                Some(state) if state.running => tokio::time::sleep(Duration::from_millis(50)).await,
                Some(state) if state.exit_code == Some(0) => {
                    return Self::start_in(container).await;
                }
                _ => return Err(HelperError::Ended(complaint)),
            }
        }
        container.kill().await;
        Self::start_in(container).await
    }
}
