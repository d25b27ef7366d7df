//! Starts a container so that its layer is watched from its first write.
//!
//! overlay2 tells where a layer is before the start. The containerd store shows it only while the
//! container runs, so there our agent goes first, and becomes the entrypoint once we can watch.

use tokio::time::Instant;

use super::api::{Container, EngineError, Image};
use super::helper::{BUNDLE, ServiceHelpers};
use super::host::Host;
use super::paths::{has_command, search_path};
use super::probe::{Probe, ProbeChoice, ProbeOpener};
use super::staging::touch;
use crate::agent::AgentCommand;
use crate::backend::Packed;
use crate::record::Failure;
use crate::workload::{MainProcess, Service};

const RELEASE: &str = "go";
/// `$0` is the file to wait for.
const HOLD: &str = r#"until [ -e "$0" ]; do sleep 0.05 || sleep 1; done; exec "$@""#;

#[derive(Clone, Copy)]
pub enum StartOrder<'a> {
    ProbeFirst,
    /// These two are for one that writes nothing by itself.
    Together,
    ContainerFirst,
    HeldByAgent(&'a Packed),
    /// Where the agent cannot run.
    HeldByShell,
    /// Where there is no shell either. The entrypoint runs unwatched until the pause takes hold.
    Paused,
}

impl<'a> StartOrder<'a> {
    pub async fn choose(
        host: &'a Host<'_>,
        service: &Service,
        helpers: &ServiceHelpers<'_>,
    ) -> Result<Self, EngineError> {
        if !host.engine.facts.record.containerd_store
            || host.options.probe == ProbeChoice::SizeRwOnly
        {
            return Ok(if service.is_idle() { Self::Together } else { Self::ProbeFirst });
        }
        if service.is_idle() {
            return Ok(Self::ContainerFirst);
        }
        if let Ok(agent) = host.helpers.agent() {
            return Ok(Self::HeldByAgent(agent));
        }
        let filler = helpers.filler(Vec::new()).await?;
        let search_path = search_path(&service.env, helpers.image);
        let has = |name| has_command(&filler, name, search_path, "/");
        Ok(if has("sh").await? && has("sleep").await? { Self::HeldByShell } else { Self::Paused })
    }

    /// The command line that holds back the main process, if one does.
    pub fn held(self, image: &Image, main: &MainProcess) -> Option<Vec<String>> {
        let MainProcess::Entrypoint { args, .. } = main else { return None };
        let of_image =
            || [image.entrypoint.as_slice(), args.as_ref().unwrap_or(&image.cmd)].concat();
        let argv = main.argv().unwrap_or_else(of_image);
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
            Self::Together => {
                let (started, probe) = tokio::join!(container.start(), opener.open());
                Ok((started.map_err(Failure::from).and(probe)?, Instant::now()))
            }
            Self::ContainerFirst => {
                container.start().await?;
                Ok((opener.open().await?, Instant::now()))
            }
            Self::HeldByAgent(_) | Self::HeldByShell => {
                if let Self::HeldByAgent(agent) = self {
                    container.upload(BUNDLE, agent.tar.path()).await?;
                }
                container.start().await?;
                let started = (opener.open().await?, Instant::now());
                touch(container, BUNDLE, RELEASE).await.map(|()| started)
            }
            Self::Paused => {
                let at = Instant::now();
                container.start().await?;
                Ok((container.paused_if_possible(opener.open()).await??, at))
            }
        }
    }
}
