//! Creates and removes volumes that outlive one container, so that a pod's containers can share
//! them.

use std::collections::HashMap;

use bollard::models::VolumeCreateRequest;
use bollard::query_parameters::RemoveVolumeOptions;

use super::error::found;
use super::{Engine, EngineVolume, Result};

impl Engine {
    /// Creates a volume. One that is in memory holds its files only while a container that mounts
    /// it is running.
    pub async fn create_volume(&self, is_in_memory: bool, keep: bool) -> Result<EngineVolume> {
        let tmpfs = [("type", "tmpfs"), ("device", "tmpfs"), ("o", "mode=1777")];
        let tmpfs = HashMap::from(tmpfs.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let request = VolumeCreateRequest {
            name: Some(format!("layersize-{}-{:08x}", self.claim.id, fastrand::u32(..))),
            driver_opts: is_in_memory.then_some(tmpfs),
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
