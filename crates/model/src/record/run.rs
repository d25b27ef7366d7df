//! The top level of a result, which describes the whole run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use units::Pin;

use super::{Node, ObservationRecord, PodRecord, Policy, ServiceRecord};

/// The newest result format that this release reads, and the one that it writes.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub workload: String,
    pub workload_hash: String,
    /// The path of the workload file, from the directory of this result's own file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload_file: Option<PathBuf>,
    /// The text that opens a pull request's description.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub background: Option<String>,
    /// The commit hash that chose the images, with as many digits as are known.
    pub pin: Option<Pin>,
    pub variables: BTreeMap<String, String>,
    /// The names of the variables whose values came from `--set` or the environment. Older results
    /// lack this key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given_variables: Option<BTreeSet<String>>,
    /// Whether every service was measured without failure, and so has a request.
    pub complete: bool,
    pub measured_at: jiff::Timestamp,
    pub layersize_version: String,
    pub engine: EngineRecord,
    /// How running pods were observed. It is absent if the result is a measurement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observation: Option<ObservationRecord>,
    pub policy: Policy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Node>,
    /// The names of the workload's services that `--service` left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted_services: Vec<String>,
    pub services: Vec<ServiceRecord>,
    /// The pods that the services ran in. Older results lack this key, and get a pod for each
    /// service when they are sized.
    #[serde(default)]
    pub pods: Vec<PodRecord>,
}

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

impl PodRecord {
    /// Makes the record of a pod that holds only `service`.
    pub fn of_one(service: &ServiceRecord) -> Self {
        Self {
            name: service.pod_name().to_owned(),
            services: vec![service.name.clone()],
            on_disk: service.on_disk,
            ..Self::default()
        }
    }
}

impl Record {
    pub fn is_observed(&self) -> bool {
        self.observation.is_some()
    }

    /// Says whether any container of this result counts towards the service `name`.
    pub fn has_figures_for(&self, name: &str) -> bool {
        self.services.iter().any(|service| service.sized_as() == name)
    }

    pub fn service(&self, name: &str) -> Option<&ServiceRecord> {
        self.services.iter().find(|service| service.name == name)
    }
}
