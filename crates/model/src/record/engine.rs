//! The engine that ran the containers, and what about it may make a size less sure.

use serde::{Deserialize, Serialize};
use units::Bytes;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EngineRecord {
    /// The name of the container engine. It is absent if the engine is Docker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub version: String,
    pub storage_driver: String,
    pub containerd_store: bool,
    /// Whether overlayfs copies only a file's metadata into the writable layer on `chown` and
    /// `chmod`, and not its contents.
    pub metacopy: bool,
}

impl EngineRecord {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("Docker")
    }

    /// Describes the engine's storage, such as `overlay2` or `overlayfs (containerd store)`.
    pub fn store(&self) -> String {
        let suffix = if self.containerd_store { " (containerd store)" } else { "" };
        format!("{}{suffix}", self.storage_driver)
    }
}

/// Facts about a run that may make its measured sizes less reliable. Each becomes a warning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunConditions {
    /// A description of the processes that steps had left running at the last reading that counts,
    /// or of why they could not be listed.
    pub outlived_step: Option<String>,
    /// Whether an out-of-memory kill would have gone unnoticed.
    pub oom_unwatched: bool,
    /// Whether the main process ran for a time before its layer could be read.
    pub unwatched_start: bool,
    /// Whether overlayfs copied only metadata on `chown` and `chmod`, which a node may not do.
    pub metacopy: bool,
    /// Whether gVisor kept `/tmp` in memory, as it does when the image has nothing there.
    pub tmp_in_memory: bool,
    /// The name of the filesystem under the layer, if it may compress.
    pub compressed_filesystem: Option<String>,
    /// The largest total size seen of files that were removed but still open.
    pub removed_but_open: Option<Bytes>,
}

impl RunConditions {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
