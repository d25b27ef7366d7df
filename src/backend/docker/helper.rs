//! A helper container, and the lines that we exchange with it.
//!
//! It is made from the measured image where it can be, so its own root shows that image untouched.

use std::cell::OnceCell;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio_util::codec::{AnyDelimiterCodec, Decoder};

use super::api::{
    Attachment, Container, ContainerSpec, Engine, EngineError, Image, Mounted, Network, Role,
};
use crate::agent::AgentCommand;
use crate::backend::{Bundle, Packed};
use crate::record::{Failure, FailureKind};

/// Holds all that we mount in a helper.
pub const MOUNTS: &str = "/.layersize";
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

/// What all the helpers of a run share.
pub struct Helpers {
    engine: Engine,
    /// Whether our own executable may be used at all.
    allows_the_agent: bool,
    /// Runs shell scripts in place of the measured image.
    shell_image: Option<Image>,
    /// Our executable, packed when it is first needed.
    packed: OnceCell<Result<Packed, String>>,
}

pub struct ServiceHelpers<'a> {
    pub shared: &'a Helpers,
    service: &'a str,
    /// The measured one.
    pub image: &'a Image,
}

pub struct Launch<'a> {
    helpers: &'a ServiceHelpers<'a>,
    program: Program,
    pub mounts: Vec<Mounted>,
    pub network: Network<'a>,
    pub pids_of: Option<&'a Container>,
}

pub struct Helper {
    container: Container,
    attachment: Attachment,
    unread: bytes::BytesMut,
    lines: AnyDelimiterCodec,
    /// The last that it wrote to stderr.
    complaint: String,
}

impl Helpers {
    pub fn new(engine: Engine, allows_the_agent: bool, shell_image: Option<Image>) -> Self {
        Self { engine, allows_the_agent, shell_image, packed: OnceCell::new() }
    }

    pub fn of<'a>(&'a self, service: &'a str, image: &'a Image) -> ServiceHelpers<'a> {
        ServiceHelpers { shared: self, service, image }
    }

    /// Or why it cannot run on this engine.
    pub fn agent(&self) -> Result<&Packed, String> {
        if !self.allows_the_agent {
            return Err("--probe rules our executable out".to_owned());
        }
        let packed = self.packed.get_or_init(|| {
            let bundle = Bundle::for_engine(&self.engine.facts.platform)?;
            bundle.pack(BUNDLE).map_err(|error| format!("cannot pack our executable: {error}"))
        });
        packed.as_ref().map_err(Clone::clone)
    }
}

impl ServiceHelpers<'_> {
    pub fn launch(&self, program: Program) -> Launch<'_> {
        Launch { helpers: self, program, mounts: Vec::new(), network: Network::None, pids_of: None }
    }

    /// A container of the measured image that is never started, for its files and its mounts.
    pub async fn filler(&self, mounts: Vec<Mounted>) -> Result<Container, EngineError> {
        let spec = ContainerSpec {
            service: self.service,
            image: self.image,
            entrypoint: Some(vec!["never-started".to_owned()]),
            args: None,
            env: &[],
            mounts,
            network: Network::None,
            role: Role::Filler,
        };
        self.shared.engine.create(spec).await
    }

    /// Whether a shell script's own root is the measured image.
    pub fn shell_sees_image(&self) -> bool {
        self.shared.shell_image.is_none()
    }
}

impl Launch<'_> {
    pub async fn start(self) -> Result<Helper, HelperError> {
        let role = Role::Helper { pids_of: self.pids_of };
        Helper::start_in(self.create(role).await?).await
    }

    pub async fn create(mut self, role: Role<'_>) -> Result<Container, HelperError> {
        let ServiceHelpers { shared, service, image } = *self.helpers;
        let is_shell = matches!(self.program, Program::Shell(..));
        let image = shared.shell_image.as_ref().filter(|_| is_shell).unwrap_or(image);
        let (argv, bundle) = match self.program {
            Program::Agent(command) => {
                let packed = shared.agent().map_err(HelperError::CannotBundle)?;
                ([packed.argv.as_slice(), &command.arguments()].concat(), Some(packed.tar.path()))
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
            service,
            image,
            entrypoint: Some(argv),
            args: None,
            env: &env,
            mounts: self.mounts,
            network: self.network,
            role,
        };
        let container = shared.engine.create(spec).await?;
        if let Some(tar) = bundle {
            container.upload(BUNDLE, tar).await?;
        }
        Ok(container)
    }

    /// Runs a helper that prints lines and then an empty one, so that a cut stream shows.
    pub async fn lines(self, limit: Duration) -> Result<Vec<String>, HelperError> {
        let mut helper = self.start().await?;
        let mut lines = Vec::new();
        let read = async {
            loop {
                match helper.next_line().await? {
                    line if line.is_empty() => return Ok(()),
                    line => lines.push(line),
                }
            }
        };
        let outcome = tokio::time::timeout(limit, read).await.unwrap_or(Err(HelperError::Silent));
        // The service's clean-up tries again if this fails.
        tokio::spawn(helper.container.remove());
        outcome.map(|()| lines)
    }
}

impl Helper {
    async fn start_in(container: Container) -> Result<Self, HelperError> {
        let attachment = container.attach(true).await?;
        container.start().await?;
        Ok(Self {
            container,
            attachment,
            unread: Default::default(),
            lines: AnyDelimiterCodec::new(b"\n".into(), Vec::new()),
            complaint: "it gave no reason".to_owned(),
        })
    }

    /// Safe to cancel: no output is lost.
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

    /// Starts it again if only our connection was lost. One that crashed or was killed stays dead.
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
