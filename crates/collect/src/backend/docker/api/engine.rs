//! Connects to the engine, and learns what kind it is.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bollard::Docker;
use jiff::{SignedDuration, Timestamp};
use model::record::EngineRecord;
use tokio::sync::OnceCell;
use units::Platform;

use super::endpoint::Endpoint;
use super::error::{EngineError, EngineFault, Result};
use crate::backend::owner::Claim;
use crate::retry;

/// The least time allowed for the engine's first answer. Podman runs several programs before it
/// says what it is.
const TIME_FOR_FIRST_ANSWER: Duration = Duration::from_secs(10);

/// A connection to the engine, which also knows what this run has created through it. It is cheap
/// to clone.
#[derive(Clone)]
pub struct Engine {
    pub(super) docker: Docker,
    /// The time limit of one call to the engine. Calls that are known to be slow get a multiple of
    /// it.
    pub timeout: Duration,
    pub facts: Arc<Facts>,
    pub(super) claim: Arc<Claim>,
    containers: Arc<Mutex<Vec<Arc<ToRemove>>>>,
}

/// A container that is still to be removed.
pub(super) struct ToRemove {
    pub service: String,
    pub id: String,
    /// Whether this is a helper that mounts a volume, and so must be removed before the rest. An
    /// image's `VOLUME` is removed with its container only if no other still mounts it.
    pub goes_first: bool,
    /// The cell that is set once the container has been removed. Its service, its pod and the run
    /// may each ask for the removal, and this makes sure that the engine is asked only once.
    pub removed: OnceCell<()>,
}

#[derive(Debug)]
pub struct Facts {
    pub record: EngineRecord,
    pub is_podman: bool,
    pub platform: Platform,
    pub default_runtime: String,
    /// The type of the filesystem under the layers. The containerd store does not say.
    pub backing_filesystem: Option<String>,
    /// Whether the engine says if overlay2 uses metacopy. Newer engines do; for the rest, the
    /// kernel must be asked.
    pub tells_of_metacopy: bool,
    /// How far the clock of the engine's host is ahead of ours.
    pub clock_ahead: SignedDuration,
}

impl Engine {
    pub async fn connect(timeout: Duration) -> Result<Self> {
        let endpoint = Endpoint::discover()?;
        let docker = endpoint.client()?;
        let ask = || async { tokio::try_join!(docker.info(), docker.version()) };
        let answers =
            call_within(timeout.max(TIME_FOR_FIRST_ANSWER), "reach the engine", ask).await;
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
            clock_ahead: (info.system_time.and_then(|text| text.parse::<Timestamp>().ok()))
                .map_or(SignedDuration::ZERO, |time| time.duration_since(Timestamp::now())),
            default_runtime: info.default_runtime.unwrap_or_default(),
            tells_of_metacopy: has("Using metacopy", "true") || has("Using metacopy", "false"),
            backing_filesystem: status
                .iter()
                .find(|pair| pair.first().is_some_and(|key| key == "Backing Filesystem"))
                .and_then(|pair| pair.get(1).cloned()),
        };
        let claim = Claim::for_a_new_run().into();
        Ok(Self { docker, timeout, facts: facts.into(), claim, containers: Arc::default() })
    }

    pub fn run_id(&self) -> &str {
        &self.claim.id
    }

    /// Makes a call that is safe to repeat, with retries and the time limit of `--engine-timeout`.
    /// `verb` says what the call does, for error messages.
    pub(super) async fn call<T, F, Call>(
        &self,
        verb: &'static str,
        call: impl FnMut() -> Call,
    ) -> Result<T>
    where
        F: Into<EngineFault>,
        Call: Future<Output = std::result::Result<T, F>>,
    {
        call_within(self.timeout, verb, call).await
    }

    pub(super) fn containers_to_remove(&self) -> std::sync::MutexGuard<'_, Vec<Arc<ToRemove>>> {
        self.containers.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

/// Makes a call that is safe to repeat, with retries, and allows each try the time `limit`.
pub(super) async fn call_within<T, F: Into<EngineFault>, Call>(
    limit: Duration,
    verb: &'static str,
    call: impl FnMut() -> Call,
) -> Result<T>
where
    Call: Future<Output = std::result::Result<T, F>>,
{
    retry::with_retries(verb, limit, call).await.map_err(EngineError::call(verb))
}
