//! Tries each way to read the layer, until one works.

use super::du::Du;
use super::line::{Probe, ProbeError};
use super::locate::locate;
use super::mountinfo::Overlay;
use super::readers::{self, Streamed, keep_alive};
use crate::agent::{AgentCommand, Plan, Root};
use crate::backend::docker::api::{Container, Mounted, State};
use crate::backend::docker::helper::{BUNDLE, HelperError, MOUNTS, Program, ServiceHelpers};
use crate::backend::docker::staging::touch;
use crate::record::{Failure, FailureKind, ProbeKind};
use crate::workload::Service;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProbeChoice {
    /// The first that works, and SizeRw if none does.
    Auto,
    Only(ProbeKind),
    SizeRwOnly,
}

impl ProbeChoice {
    pub fn allows_the_agent(self) -> bool {
        !matches!(self, Self::SizeRwOnly | Self::Only(ProbeKind::Du))
    }
}

pub struct ProbeOpener<'a> {
    pub choice: ProbeChoice,
    pub service: &'a Service,
    pub container: &'a Container,
    pub helpers: &'a ServiceHelpers<'a>,
}

impl ProbeOpener<'_> {
    /// A probe that has been seen to work, or why each way failed.
    pub async fn open(&self) -> Result<Result<Probe, String>, Failure> {
        let removed =
            Failure::new(FailureKind::ContainerStopped, "the container was removed from outside");
        Ok(self.try_each(&self.container.state().await?.ok_or(removed)?).await)
    }

    async fn try_each(&self, state: &State) -> Result<Probe, String> {
        let kinds = match self.choice {
            ProbeChoice::Auto => vec![ProbeKind::Direct, ProbeKind::Helper, ProbeKind::Du],
            ProbeChoice::Only(kind) => vec![kind],
            ProbeChoice::SizeRwOnly => return Err("--probe size-rw was given".to_owned()),
        };
        let (service, mut reasons) = (&self.service.name, Vec::new());
        for kind in kinds {
            match self.try_kind(kind, state).await {
                Ok(probe) => {
                    tracing::debug!(
                        "{service}: chose the {} probe, the first that read the layer",
                        kind.name()
                    );
                    return Ok(probe);
                }
                Err(error) => {
                    tracing::debug!("{service}: passed over the {} probe: {error}", kind.name());
                    reasons.push(format!("{}: {error}", kind.name()));
                }
            }
        }
        Err(reasons.join("; "))
    }

    async fn try_kind(&self, kind: ProbeKind, state: &State) -> Result<Probe, ProbeError> {
        let overlay = locate(kind, self.container, state, self.helpers).await?;
        tracing::debug!("{}: the layer is {}", self.service.name, overlay.upper);
        let metacopy = overlay.metacopy;
        let probe = match kind {
            ProbeKind::Direct => self.direct(overlay, state),
            _ => self.in_a_helper(kind, &overlay.upper, state).await?,
        };
        let proved =
            tokio::time::timeout(self.container.engine.timeout, probe.proved(metacopy)).await;
        proved.unwrap_or(Err(HelperError::Silent.into()))
    }

    fn direct(&self, Overlay { upper, lower, .. }: Overlay, state: &State) -> Probe {
        let image = lower.into_iter().map(Into::into).collect();
        let plan = Plan { image, ..self.plan(&upper, state, |source| source.to_owned()) };
        Probe::spawn(ProbeKind::Direct, |line| readers::direct(plan, line))
    }

    async fn in_a_helper(
        &self,
        kind: ProbeKind,
        upper: &str,
        state: &State,
    ) -> Result<Probe, ProbeError> {
        let mut mounts = Vec::new();
        let mut plan = self.plan(upper, state, |source| {
            let path = format!("{MOUNTS}/{}", mounts.len());
            mounts.push(Mounted { source: source.to_owned(), path: path.clone() });
            path
        });
        // Some engines resolve a bind's source on another machine, and make it there if it is missing.
        let marker = plan.marker.insert(format!(".layersize-{:.12}", self.container.id));
        touch(self.container, "/", marker)
            .await
            .map_err(|failure| ProbeError::Unreadable(failure.message))?;
        let start = |program| {
            let mut launch = self.helpers.launch(program);
            launch.read_only = &mounts;
            launch.start()
        };
        if kind == ProbeKind::Du {
            let du = Du::new(plan, self.helpers.shell_sees_image());
            let helper = start(du.program()).await?;
            return Ok(Probe::spawn(kind, |line| keep_alive(helper, line, du)));
        }
        let plan = Plan { image: vec!["/".into()], ..plan };
        let helper = start(Program::Agent(AgentCommand::Watch(plan))).await?;
        Ok(Probe::spawn(kind, |line| keep_alive(helper, line, Streamed)))
    }

    /// `reach` gives the reader's path for a directory of the engine's host.
    fn plan(&self, upper: &str, state: &State, mut reach: impl FnMut(&str) -> String) -> Plan {
        let mut plan = Plan { layer: reach(upper).into(), ..Plan::default() };
        for Mounted { source, path } in state.volumes.iter().filter(|volume| volume.path != BUNDLE)
        {
            let is_declared = self.service.has_empty_dir(path);
            let roots = if is_declared { &mut plan.empty_dirs } else { &mut plan.volumes };
            roots.push(Root { source: reach(source).into(), path: path.clone() });
        }
        plan
    }
}
