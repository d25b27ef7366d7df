//! Starts a container so that its layer is watched from its first write.
//!
//! overlay2 tells where a layer is before the start. The containerd store shows it only while the
//! container runs, so there our agent goes first, and becomes the entrypoint once we can watch.

use tokio::time::Instant;

use super::api::{Container, Image};
use super::helper::BUNDLE;
use super::probe::{Probe, ProbeOpener};
use super::staging::touch;
use crate::agent::{AgentCommand, Packed};
use crate::record::Failure;

const RELEASE: &str = "go";

#[derive(Clone, Copy)]
pub enum StartOrder<'a> {
    ProbeFirst,
    /// For one that writes nothing by itself.
    ContainerFirst,
    HeldByAgent(&'a Packed),
    /// Where the agent cannot run. The entrypoint runs unwatched until the pause takes hold.
    Paused,
}

/// The command line that holds back what `image` would run, given `args`.
pub fn held(agent: &Packed, image: &Image, args: Option<&Vec<String>>) -> Vec<String> {
    let argv = [image.entrypoint.as_slice(), args.unwrap_or(&image.cmd)].concat();
    let command = AgentCommand::Hold { until: format!("{BUNDLE}/{RELEASE}").into(), argv };
    [agent.argv.as_slice(), &command.arguments()].concat()
}

impl StartOrder<'_> {
    /// Gives the probe or the reason that there is none, and when the container's work began.
    pub async fn start(
        self,
        container: &Container,
        opener: ProbeOpener<'_>,
    ) -> Result<(Result<Probe, String>, Instant), Failure> {
        match self {
            Self::ProbeFirst => {
                let started = (opener.open().await?, Instant::now());
                Ok(container.start().await.map(|()| started)?)
            }
            Self::ContainerFirst => {
                container.start().await?;
                Ok((opener.open().await?, Instant::now()))
            }
            Self::HeldByAgent(agent) => {
                container.upload(BUNDLE, agent.tar.path()).await?;
                container.start().await?;
                let started = (opener.open().await?, Instant::now());
                touch(container, BUNDLE, RELEASE).await.map(|()| started)
            }
            Self::Paused => {
                let at = Instant::now();
                container.start().await?;
                Ok((container.while_paused(opener.open()).await??, at))
            }
        }
    }
}
