//! Starts a container so that its layer is watched from its first write.
//!
//! overlay2 tells where a layer is before the start. The containerd store shows it only while the
//! container runs, so there our agent goes first, and becomes the entrypoint once we can watch.

use agent::AgentCommand;
use model::record::Failure;
use tokio::time::Instant;
use workload::Service;

use super::api::{DockerContainer, EngineError};
use super::context::DockerContext;
use super::helper::{BUNDLE, ServiceHelpers};
use super::probe::{Probe, ProbeChoice, ProbeOpener};
use super::toolkit::{agent_for, image_has};
use crate::backend::Packed;
use crate::backend::staging::touch;

/// A main process that is held back starts once a file of this name exists.
const RELEASE: &str = "go";
/// This script waits for the file `$0`, and then becomes the command in its other arguments.
const HOLD: &str = r#"until [ -e "$0" ]; do sleep 0.05 || sleep 1; done; exec "$@""#;

#[derive(Clone, Copy)]
pub enum StartOrder<'a> {
    /// The reader of the layer is started before the container.
    ProbeFirst,
    /// The container and the reader of its layer start at once. That is safe for a command that
    /// only keeps the container alive, and so writes nothing.
    AtOnce,
    /// The container starts before the reader of its layer, on an engine that shows the layer only
    /// then. Its command only keeps it alive, so no write is missed.
    ContainerFirst,
    /// The container starts with our agent program, which holds the main process back until the
    /// layer is being read.
    HeldByAgent(&'a Packed),
    /// The image's shell holds the main process back until the layer is being read. This is for
    /// engines where our own program cannot run.
    HeldByShell,
    /// The container is paused while the reader of its layer starts, where neither our own program
    /// nor a shell can hold the main process back. That process runs unwatched until the pause
    /// takes hold.
    Paused,
}

impl<'a> StartOrder<'a> {
    pub async fn choose(
        context: &'a DockerContext<'_>,
        service: &Service,
        helpers: &ServiceHelpers<'_>,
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

    /// Starts the container and its probe, which reads its layer. Returns the probe or the reason
    /// that there is none, and the time at which the container's work began.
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
