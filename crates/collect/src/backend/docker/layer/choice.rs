//! Tries each probe, until one works.

use std::path::{Path, PathBuf};

use agent::{AgentCommand, Overlay, ReadingPlan, Root};
use futures_util::future::LocalBoxFuture;
use model::record::{Failure, FailureKind, ProbeKind};

use super::du::Du;
use super::locate::locate;
use super::probe;
use super::probe::{Probe, ProbeError, Streamed, keep_alive};
use crate::backend::docker::api::{ContainerView, EngineVolume, MountSource, Mounted, State};
use crate::backend::docker::helper::{HelperError, HelperMaker, MOUNTS, Program};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProbeChoice {
    /// Use the first probe that works, and only SizeRw if none does.
    Auto,
    Only(ProbeKind),
    SizeRwOnly,
}

impl ProbeChoice {
    pub fn allows_the_agent(self) -> bool {
        !matches!(self, Self::SizeRwOnly | Self::Only(ProbeKind::Du))
    }
}

/// Puts an empty file of the given name in the container's root.
pub type PutMarker<'a> = Box<dyn Fn(String) -> LocalBoxFuture<'a, Result<(), Failure>> + 'a>;

/// A volume that stands for an emptyDir.
pub struct EmptyDir<'a> {
    pub volume: &'a EngineVolume,
    /// The path at which the container mounts it.
    pub path: &'a str,
    pub is_charged: bool,
}

pub struct ProbeOpener<'a> {
    pub choice: ProbeChoice,
    pub container: ContainerView,
    pub helpers: &'a HelperMaker<'a>,
    pub empty_dirs: Vec<EmptyDir<'a>>,
    /// The paths at which the container's maker has mounted something. Any other volume is taken
    /// for a `VOLUME` of the image.
    pub declared_mounts: Vec<PathBuf>,
    /// A marker proves that a helper sees the real layer: some engines resolve a bind's source on
    /// another machine, and make it there if it is missing. Without one, the bind is trusted.
    pub put_marker: Option<PutMarker<'a>>,
}

impl ProbeOpener<'_> {
    /// Starts a probe, and waits for its first reading. The inner error says why each probe failed,
    /// and the outer one means that the container could not be inspected.
    pub async fn open(&self) -> Result<Result<Probe, String>, Failure> {
        let removed =
            Failure::new(FailureKind::ContainerStopped, "the container was removed from outside");
        let state = self.container.state().await?.ok_or(removed)?;
        Ok(self.try_each(&state).await)
    }

    async fn try_each(&self, state: &State) -> Result<Probe, String> {
        let kinds = match self.choice {
            ProbeChoice::Auto => vec![ProbeKind::Direct, ProbeKind::Helper, ProbeKind::Du],
            ProbeChoice::Only(kind) => vec![kind],
            ProbeChoice::SizeRwOnly => return Err("--probe size-rw was given".to_owned()),
        };
        let owner = self.helpers.owner;
        let mut reasons = Vec::new();
        for kind in kinds {
            match self.try_kind(kind, state).await {
                Ok(probe) => {
                    tracing::debug!(
                        "{owner}: chose the {} probe, the first that read the layer",
                        kind.name()
                    );
                    return Ok(probe);
                }
                Err(error) => {
                    tracing::debug!("{owner}: passed over the {} probe: {error}", kind.name());
                    reasons.push(format!("{}: {error}", kind.name()));
                }
            }
        }
        Err(reasons.join("; "))
    }

    async fn try_kind(&self, kind: ProbeKind, state: &State) -> Result<Probe, ProbeError> {
        let overlay = locate(kind, &self.container, state, self.helpers).await?;
        tracing::debug!("{}: the layer is {}", self.helpers.owner, overlay.upper);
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
        let plan =
            ReadingPlan { image, ..self.plan(upper, state, |volume| volume.on_host.clone()) };
        Probe::spawn(ProbeKind::Direct, |channels| probe::direct(plan, channels))
    }

    async fn in_a_helper(
        &self,
        kind: ProbeKind,
        upper: &str,
        state: &State,
    ) -> Result<Probe, ProbeError> {
        let layer = format!("{MOUNTS}/layer");
        let mut sources = vec![(MountSource::Host(upper.to_owned()), layer.clone())];
        let mut plan = self.plan(layer, state, |volume| {
            let path = format!("{MOUNTS}/{}", sources.len());
            sources.push((MountSource::Volume(volume.name.clone()), path.clone()));
            path
        });
        let marker = format!(".layersize-{:.12}", self.container.id);
        plan.marker = self.put_marker.is_some().then(|| marker.clone());
        let mark = async {
            let Some(put_marker) = &self.put_marker else { return Ok(()) };
            put_marker(marker).await.map_err(|failure| ProbeError::Unreadable(failure.message))
        };
        // The helper looks for the marker only when it is first asked for a reading, so it can
        // start while the file is being made.
        let start = async |program| {
            let mut launch = self.helpers.launch(program);
            let mounts = sources.into_iter().map(|(source, path)| Mounted {
                source,
                path,
                is_read_only: true,
            });
            launch.mounts = mounts.collect();
            let (helper, marked) = tokio::join!(launch.start(), mark);
            marked.and(helper.map_err(ProbeError::from))
        };
        if kind == ProbeKind::Du {
            let du = Du::new(plan, self.helpers.shell_sees_image());
            let helper = start(du.program()).await?;
            return Ok(Probe::spawn(kind, |channels| keep_alive(helper, channels, du)));
        }
        let plan = ReadingPlan { image: vec!["/".into()], ..plan };
        let helper = start(Program::Agent(AgentCommand::Watch(plan))).await?;
        Ok(Probe::spawn(kind, |channels| keep_alive(helper, channels, Streamed)))
    }

    /// Lists the directories to read. `path_for_reader` gives the path at which the reading process
    /// finds a volume.
    fn plan(
        &self,
        layer: String,
        state: &State,
        mut path_for_reader: impl FnMut(&EngineVolume) -> String,
    ) -> ReadingPlan {
        let mut root = |volume: &EngineVolume, path: &str, is_charged| Root {
            source: path_for_reader(volume).into(),
            path: path.to_owned(),
            is_charged,
        };
        let empty_dirs = self.empty_dirs.iter();
        let empty_dirs = empty_dirs.map(|dir| root(dir.volume, dir.path, dir.is_charged)).collect();
        let is_declared = |path| self.declared_mounts.iter().any(|mount| mount == Path::new(path));
        let of_image = state.volumes.iter().filter(|(path, _)| !is_declared(path));
        let volumes = of_image.map(|(path, volume)| root(volume, path, false)).collect();
        ReadingPlan { layer: layer.into(), empty_dirs, volumes, ..ReadingPlan::default() }
    }
}
