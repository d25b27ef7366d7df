//! The ways in which a pod can fill its node's disk without being charged for it.

use std::path::Path;

use k8s_openapi::api::core::v1::{PodSpec, PodStatus, Volume, VolumeMount};
use model::image_name::is_same_image;

/// Nothing below these directories is on a disk.
const NOT_ON_DISK: [&str; 5] = ["/dev", "/proc", "/run", "/sys", "/var/run"];

#[derive(Clone, Debug, Default)]
pub struct NodeUse {
    /// The node's paths that the pod may write to.
    pub host_paths: Vec<String>,
    /// The name of each claim that the pod may write to, with the path at which it is mounted.
    pub claims: Vec<(String, String)>,
    /// The pod's images, as its spec and its status name them.
    images: Vec<String>,
    /// Whether the node may still hold the layer of a container that has ended.
    pub has_ended_containers: bool,
}

impl NodeUse {
    pub fn of(pod: &str, spec: &PodSpec, status: &PodStatus) -> Self {
        let mut found = Self::default();
        for container in spec.init_containers.iter().flatten().chain(&spec.containers) {
            found.images.extend(container.image.clone());
            for mount in container.volume_mounts.iter().flatten() {
                let mut volumes = spec.volumes.iter().flatten();
                if let Some(volume) = volumes.find(|volume| volume.name == mount.name)
                    && mount.read_only != Some(true)
                {
                    found.host_paths.extend(host_path_of(volume, mount));
                    found
                        .claims
                        .extend(claim_of(volume, pod).map(|name| (name, mount.mount_path.clone())));
                }
            }
        }
        for one in status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
        {
            found.images.extend([one.image.clone(), one.image_id.clone()]);
            let mut states = one.state.iter().chain(&one.last_state);
            found.has_ended_containers |= states.any(|state| state.terminated.is_some());
        }
        for list in [&mut found.host_paths, &mut found.images] {
            list.sort();
            list.dedup();
        }
        found
    }

    /// Says whether the pod runs the image that its node lists under `names`.
    pub fn runs(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.images.iter().any(|image| is_same_image(image, name, "")))
    }
}

fn host_path_of(volume: &Volume, mount: &VolumeMount) -> Option<String> {
    let source = volume.host_path.as_ref()?;
    let holds_no_data =
        matches!(source.type_.as_deref(), Some("Socket" | "CharDevice" | "BlockDevice"))
            || NOT_ON_DISK.iter().any(|directory| Path::new(&source.path).starts_with(directory));
    let path = Path::new(&source.path).join(mount.sub_path.as_deref().unwrap_or_default());
    (!holds_no_data).then(|| path.components().as_path().display().to_string())
}

fn claim_of(volume: &Volume, pod: &str) -> Option<String> {
    let generic = volume.ephemeral.as_ref().map(|_| format!("{pod}-{}", volume.name));
    let named = volume.persistent_volume_claim.as_ref().filter(|one| one.read_only != Some(true));
    named.map(|claim| claim.claim_name.clone()).or(generic)
}
