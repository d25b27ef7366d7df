//! Starts the one reader of all the layers on an engine: a thread if they are on this host, and
//! otherwise a helper.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc as blocking;

use agent::{AgentCommand, LayerOrder, LayerReport, ListMounts, Overlay, json_line};
use model::record::ProbeKind;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::locate::locate;
use super::probe::ProbeError;
use crate::backend::docker::api::{Engine, EngineError, MountSource, Mounted, Pids};
use crate::backend::docker::helper::{Helper, HelperError, HelperMaker, Helpers, MOUNTS, Program};

/// The name under which the helpers are made and removed.
const OWNER: &str = "watch";

#[derive(Debug, thiserror::Error)]
#[error("cannot read this engine's layers: {0}")]
pub struct NoReader(#[from] ProbeError);

/// Dropping this stops the reader.
pub struct LayerReaders {
    pub has_metacopy: Option<bool>,
    pub reports: mpsc::UnboundedReceiver<LayerReport>,
    orders: mpsc::UnboundedSender<LayerOrder>,
    _task: AbortOnDropHandle<()>,
}

/// Where an engine keeps things, as a container of our own shows it.
struct Layout {
    overlay: Overlay,
    is_on_this_host: bool,
    layers: PathBuf,
    volumes: Option<PathBuf>,
}

impl From<EngineError> for ProbeError {
    fn from(error: EngineError) -> Self {
        Self::Helper(error.into())
    }
}

impl LayerReaders {
    pub async fn start(
        engine: &Engine,
        wanted: Option<ProbeKind>,
        agent: Option<PathBuf>,
    ) -> Result<Self, NoReader> {
        // An image of someone else's could not be removed for as long as our helper ran.
        let empty_archive =
            tar::Builder::new(Vec::new()).into_inner().expect("memory takes any write");
        let image = async {
            engine
                .ensure_image(
                    &engine.import("layersize-helper", empty_archive, false).await?,
                    None,
                    &|_| {},
                )
                .await
        };
        let image = image.await.map_err(ProbeError::from)?;
        let helpers = Helpers::new(engine.clone(), true, agent, None);
        let helpers = helpers.of(OWNER, &image);
        let layout = timeout(engine.timeout * 4, Layout::learn(&helpers))
            .await
            .unwrap_or(Err(HelperError::Silent.into()))?;
        engine.remove_containers_of(Some(OWNER)).await.map_err(ProbeError::from)?;

        let (orders, ordered) = mpsc::unbounded_channel();
        let (reported, reports) = mpsc::unbounded_channel();
        let task = match (wanted, layout.is_on_this_host) {
            (Some(ProbeKind::Direct), false) => return Err(ProbeError::NotLocal.into()),
            (Some(ProbeKind::Direct) | None, true) => {
                tokio::spawn(read_directly(layout.layers, ordered, reported))
            }
            _ => tokio::spawn(read_through(
                layout.start_helper(engine, &helpers).await.map_err(ProbeError::from)?,
                ordered,
                reported,
            )),
        };
        Ok(Self {
            has_metacopy: layout.overlay.metacopy,
            reports,
            orders,
            _task: AbortOnDropHandle::new(task),
        })
    }

    /// An order to a reader that has died is lost, and the readings that then fail to come tell of it.
    pub fn order(&self, order: LayerOrder) {
        let _ = self.orders.send(order);
    }
}

impl Layout {
    async fn learn(helpers: &HelperMaker<'_>) -> Result<Self, ProbeError> {
        let mut scout = helpers.launch(Program::Agent(AgentCommand::Answer)).start().await?;
        let view = scout.view();
        let state = view.state().await?.ok_or(ProbeError::Ended)?;
        let is_on_this_host = locate(ProbeKind::Direct, &view, &state, helpers).await.is_ok();
        let mounted = Overlay::of_container(&scout.ask(ListMounts).await?, &view.id);
        let overlay = match state.upper_dir {
            Some(upper) => {
                Overlay { upper, lower: Vec::new(), metacopy: mounted.and_then(|one| one.metacopy) }
            }
            None => mounted.ok_or(ProbeError::NoOverlay)?,
        };
        // Every engine keeps a layer, and a volume, two levels below the directory that holds them all.
        let holder_of = |path: &str| Path::new(path).ancestors().nth(2).map(Path::to_owned);
        let layers = holder_of(&overlay.upper).ok_or(ProbeError::NoOverlay)?;
        let volumes = state.volumes.first().and_then(|(_, volume)| holder_of(&volume.on_host));
        Ok(Self { overlay, is_on_this_host, layers, volumes })
    }

    async fn start_helper(
        &self,
        engine: &Engine,
        helpers: &HelperMaker<'_>,
    ) -> Result<Helper, HelperError> {
        let host = format!("{MOUNTS}/host");
        let command =
            AgentCommand::WatchMany { host: host.clone().into(), layers: self.layers.clone() };
        let mut launch = helpers.launch(Program::Agent(command));
        launch.mounts.extend([&self.layers].into_iter().chain(&self.volumes).map(|directory| {
            Mounted {
                source: MountSource::Host(directory.display().to_string()),
                path: format!("{host}{}", directory.display()),
                is_read_only: true,
            }
        }));
        if engine.facts.record.containerd_store {
            launch.pids = Pids::OfTheHost;
        }
        launch.start().await
    }
}

async fn read_directly(
    layers: PathBuf,
    mut ordered: mpsc::UnboundedReceiver<LayerOrder>,
    reported: mpsc::UnboundedSender<LayerReport>,
) {
    let (to_thread, orders) = blocking::channel();
    std::thread::spawn(move || {
        agent::watch_many(Path::new("/"), &layers, orders.into_iter(), |report| {
            drop(reported.send(report))
        })
    });
    while let Some(order) = ordered.recv().await {
        let _ = to_thread.send(order);
    }
}

/// Relays orders and reports until the helper is lost for good.
async fn read_through(
    mut helper: Helper,
    mut ordered: mpsc::UnboundedReceiver<LayerOrder>,
    reported: mpsc::UnboundedSender<LayerReport>,
) {
    let mut standing = HashMap::new();
    loop {
        let outcome = tokio::select! {
            Some(order) = ordered.recv() => {
                let line = json_line(&order);
                match order {
                    LayerOrder::Watch { container, .. } => standing.insert(container, line.clone()),
                    LayerOrder::Finish { container } => standing.remove(&container),
                };
                helper.send_line(line.trim_end()).await
            }
            line = helper.next_line() => line.map(|line| {
                let _ = serde_json::from_str(&line).map(|report| reported.send(report));
            }),
        };
        if let Err(cause) = outcome {
            tracing::debug!("starting the helper again, since {cause}");
            let Ok(revived) = helper.revive().await else { return };
            helper = revived;
            for line in standing.values() {
                // If this fails, so does the next read, which tries again.
                let _ = helper.send_line(line.trim_end()).await;
            }
        }
    }
}
