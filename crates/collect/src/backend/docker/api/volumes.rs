//! Creates and removes volumes that outlive one container, so that a pod's containers can share
//! them.

use std::collections::HashMap;

use bollard::models::VolumeCreateRequest;
use bollard::query_parameters::RemoveVolumeOptions;

use super::error::found;
use super::{Engine, EngineVolume, Result};

impl Engine {
    /// Creates a volume. One that is in memory holds its files only while a container that mounts
    /// it is running. The caller gives it to `group` when it fills it, if there is one.
    pub async fn create_volume(
        &self,
        is_in_memory: bool,
        group: Option<u32>,
        keep: bool,
    ) -> Result<EngineVolume> {
        let mut options = HashMap::new();
        let mut mount_options = Vec::new();
        if is_in_memory {
            options.extend(["type", "device"].map(|key| (key.to_owned(), "tmpfs".to_owned())));
            mount_options.push("mode=1777".to_owned());
        }
        // Podman gives an empty volume back to root, unless it was made with an owner.
        if let Some(group) = group
            && self.facts.is_podman
        {
            mount_options.push(format!("gid={group}"));
        }
        if !mount_options.is_empty() {
            options.insert("o".to_owned(), mount_options.join(","));
        }
        let request = VolumeCreateRequest {
            name: Some(format!("layersize-{}-{:08x}", self.claim.id, fastrand::u32(..))),
            driver_opts: Some(options),
            labels: Some(self.claim.labels(keep)),
            ..Default::default()
        };
        let engine = self.clone();
        let create = async move {
            engine.call("create a volume", || engine.docker.create_volume(request.clone())).await
        };
        let volume = self.claim.shielded(create).await?;
        Ok(EngineVolume { name: volume.name, on_host: volume.mountpoint })
    }

    pub async fn remove_volume(&self, name: &str) -> Result<()> {
        let remove = || self.docker.remove_volume(name, None::<RemoveVolumeOptions>);
        found(self.call("remove a volume", remove).await).map(drop)
    }
}
