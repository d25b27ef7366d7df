//! A connection to the engine.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bollard::Docker;
use tokio_util::task::TaskTracker;

use super::endpoint::Endpoint;
use super::error::{Fault, Result};
use super::retry;
use crate::backend::owner::{Owner, new_run_id};
use crate::record::EngineRecord;
use crate::units::Platform;

/// Podman runs several programs before it says what it is.
const TIME_FOR_FIRST_ANSWER: Duration = Duration::from_secs(10);

/// A connection, and one run's claim on all that it creates through it. Cheap to clone.
#[derive(Clone)]
pub struct Engine {
    pub(super) docker: Docker,
    /// How long one ordinary call may take.
    pub timeout: Duration,
    pub facts: Arc<Facts>,
    pub(super) claim: Arc<Claim>,
}

#[derive(Debug)]
pub struct Facts {
    pub record: EngineRecord,
    pub is_podman: bool,
    pub platform: Platform,
    pub default_runtime: String,
    /// The type of the filesystem under the layers. The containerd store does not say.
    pub backing_filesystem: Option<String>,
    /// Newer engines say whether overlay2 uses it. For the rest, the kernel must be asked.
    pub tells_of_metacopy: bool,
}

/// What one run has made on the engine.
pub(super) struct Claim {
    pub(super) id: String,
    pub(super) owner: Owner,
    /// Calls that create something. They outlive an interrupt, so that clean-up sees their work.
    pub(super) creating: TaskTracker,
    /// The service and id of each container that is still to be removed.
    containers: Mutex<Vec<(String, String)>>,
}

impl Engine {
    pub async fn connect(timeout: Duration) -> Result<Self> {
        let endpoint = Endpoint::discover()?;
        let docker = endpoint.client()?;
        let ask = || async { tokio::try_join!(docker.info(), docker.version()) };
        let answers =
            retry::with_retries("reach the engine", timeout.max(TIME_FOR_FIRST_ANSWER), ask).await;
        let (info, version) = answers.map_err(|error| endpoint.explain(error))?;
        let is_podman =
            version.components.iter().flatten().any(|part| part.name.starts_with("Podman"));
        let status = info.driver_status.unwrap_or_default();
        let has = |key: &str, value: &str| status.iter().any(|pair| pair[..] == [key, value]);
        let facts = Facts {
            is_podman,
            record: EngineRecord {
                name: is_podman.then(|| "Podman".to_owned()),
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
            tells_of_metacopy: has("Using metacopy", "true") || has("Using metacopy", "false"),
            backing_filesystem: status
                .iter()
                .find(|pair| pair.first().is_some_and(|key| key == "Backing Filesystem"))
                .and_then(|pair| pair.get(1).cloned()),
        };
        let claim = Claim {
            id: new_run_id(),
            owner: Owner::this_process(),
            creating: TaskTracker::new(),
            containers: Mutex::default(),
        };
        Ok(Self { docker, timeout, facts: Arc::new(facts), claim: Arc::new(claim) })
    }

    /// Unique to this run.
    pub fn run_id(&self) -> &str {
        &self.claim.id
    }

    pub(super) fn labels(&self, keep: bool) -> HashMap<String, String> {
        self.claim.owner.labels(&self.claim.id, keep)
    }

    /// A call that is safe to repeat.
    pub(super) async fn call<T, F, Call>(
        &self,
        verb: &'static str,
        call: impl FnMut() -> Call,
    ) -> Result<T>
    where
        F: Into<Fault>,
        Call: Future<Output = std::result::Result<T, F>>,
    {
        retry::with_retries(verb, self.timeout, call).await
    }

    /// Runs `work` to its end even if the caller is dropped, and makes clean-up wait for it.
    pub(super) async fn shielded<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        match self.claim.creating.spawn(work).await {
            Ok(output) => output,
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }

    pub(super) fn containers_to_remove(&self) -> std::sync::MutexGuard<'_, Vec<(String, String)>> {
        self.claim.containers.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
