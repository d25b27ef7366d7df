//! The Docker engine. This is the only module that names bollard.

mod archive;
mod cleanup;
mod container;
mod create;
mod credentials;
mod endpoint;
mod error;
mod exec;
mod images;
mod oom;
mod owner;
mod retry;
mod ssh;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bollard::Docker;
use tokio_util::task::TaskTracker;

pub use archive::PathKind;
pub use cleanup::Leftover;
pub use container::{Attachment, Chunk, Container, Mounted, State};
pub use create::{ContainerSpec, Role};
pub use error::EngineError;
pub use exec::ExecSpec;
pub use images::{Image, Platform};
pub use oom::OomWatch;
pub use owner::Liveness;

use crate::record::EngineRecord;
use endpoint::Endpoint;
use owner::Owner;

pub type Result<T> = std::result::Result<T, EngineError>;

/// A connection, and one run's claim on all that it creates through it. Cheap to clone.
#[derive(Clone)]
pub struct Engine {
    docker: Docker,
    /// How long one ordinary call may take.
    pub patience: Duration,
    pub facts: Arc<Facts>,
    run: Arc<Run>,
}

#[derive(Debug)]
pub struct Facts {
    pub record: EngineRecord,
    pub platform: Platform,
    pub default_runtime: String,
}

struct Run {
    id: String,
    owner: Owner,
    /// Calls that create something. They outlive an interrupt, so that clean-up sees their work.
    creating: TaskTracker,
    /// The service and id of each container that is still to be removed.
    containers: Mutex<Vec<(String, String)>>,
}

impl Engine {
    pub async fn connect(patience: Duration) -> Result<Self> {
        let endpoint = Endpoint::discover()?;
        let docker = endpoint.client()?;
        let info = retry::patiently("reach the engine", patience, || docker.info())
            .await
            .map_err(|error| endpoint.explain(error))?;
        let status = info.driver_status.unwrap_or_default();
        let has = |key: &str, value: &str| status.iter().any(|pair| pair[..] == [key, value]);
        let facts = Facts {
            record: EngineRecord {
                version: info.server_version.unwrap_or_default(),
                storage_driver: info.driver.unwrap_or_default(),
                containerd_store: has("driver-type", "io.containerd.snapshotter.v1"),
                metacopy: has("Using metacopy", "true"),
            },
            platform: Platform::new(
                &info.os_type.unwrap_or_default(),
                &info.architecture.unwrap_or_default(),
            ),
            default_runtime: info.default_runtime.unwrap_or_default(),
        };
        let run = Run {
            id: format!("{:012x}", fastrand::u64(..1 << 48)),
            owner: Owner::this_process(),
            creating: TaskTracker::new(),
            containers: Mutex::default(),
        };
        Ok(Self { docker, patience, facts: Arc::new(facts), run: Arc::new(run) })
    }

    /// Unique to this run.
    pub fn run_id(&self) -> &str {
        &self.run.id
    }

    /// Runs `work` to its end even if the caller is dropped, and makes clean-up wait for it.
    async fn shielded<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        match self.run.creating.spawn(work).await {
            Ok(output) => output,
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }

    fn containers_to_remove(&self) -> std::sync::MutexGuard<'_, Vec<(String, String)>> {
        self.run.containers.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
