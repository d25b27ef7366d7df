//! Removes what a run created: at its end, or later for a run that was killed.

use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};

use bollard::query_parameters::{
    ListContainersOptions, ListImagesOptions, ListNetworksOptions, ListVolumesOptions,
    RemoveContainerOptions, RemoveImageOptions, RemoveVolumeOptions,
};
use futures_util::future::join_all;

use super::error::{EngineFault, found};
use super::{Engine, EngineError, Result};
use crate::backend::owner::{Leftover, RUN};

/// The time allowed for removing a container, as a multiple of `--engine-timeout`. Deleting a layer
/// of a million files takes far longer than other calls do.
const REMOVAL_FACTOR: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
enum ObjectKind {
    Container,
    Volume,
    Network,
    Image,
}

/// A container, volume, network or image that a run created on the engine.
pub struct EngineObject {
    kind: ObjectKind,
    id: String,
}

impl fmt::Display for EngineObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            ObjectKind::Container => "container",
            ObjectKind::Volume => "volume",
            ObjectKind::Network => "network",
            ObjectKind::Image => "image",
        };
        write!(f, "{kind} {:.12}", self.id.trim_start_matches("sha256:"))
    }
}

/// Returns whether a failed removal may only mean that the container is still being removed. On
/// Podman, it may also wait for the removal of a container that shares this one's namespaces.
fn may_be_under_way(error: &EngineError) -> bool {
    match error {
        EngineError::Call { fault: EngineFault::Status { status, message }, .. } => {
            *status == 409 || message.contains("has dependent containers")
        }
        other => other.is_timeout(),
    }
}

impl Engine {
    /// Lists all that any run of layersize has left on the engine. Containers come first, since the
    /// volumes, networks and images that they use cannot be removed before them.
    pub async fn leftovers(&self) -> Result<Vec<Leftover<EngineObject>>> {
        self.labelled(RUN.to_owned()).await
    }

    async fn labelled(&self, label: String) -> Result<Vec<Leftover<EngineObject>>> {
        let filters = || Some(HashMap::from([("label".to_owned(), vec![label.clone()])]));
        let docker = &self.docker;
        let list_containers = || {
            docker.list_containers(Some(ListContainersOptions {
                all: true,
                filters: filters(),
                ..Default::default()
            }))
        };
        let list_volumes = || docker.list_volumes(Some(ListVolumesOptions { filters: filters() }));
        let list_images = || {
            docker.list_images(Some(ListImagesOptions { filters: filters(), ..Default::default() }))
        };
        let list_networks =
            || docker.list_networks(Some(ListNetworksOptions { filters: filters() }));
        let list_networks = async {
            match self.call("list networks", list_networks).await {
                // A proxy before the engine may forbid all calls about networks, and then no run
                // has made one.
                Err(EngineError::Call {
                    fault: EngineFault::Status { status: 403, .. }, ..
                }) => Ok(Vec::new()),
                other => other,
            }
        };
        let (containers, volumes, networks, images) = tokio::try_join!(
            self.call("list containers", list_containers),
            self.call("list volumes", list_volumes),
            list_networks,
            self.call("list images", list_images),
        )?;
        let leftover =
            |kind, id, labels| self.claim.owner.leftover(EngineObject { kind, id }, &labels);
        // Labels are inherited: someone's own container from our image, or their own commit of
        // our container, has them too. Only what also bears the run's id in its name is ours.
        let has_run_in_name = |found: &Leftover<EngineObject>, names: &[String]| {
            names.iter().any(|name| name.contains(&found.run))
        };
        let containers = containers.into_iter().filter_map(|container| {
            let found = leftover(ObjectKind::Container, container.id?, container.labels?);
            has_run_in_name(&found, &container.names.unwrap_or_default()).then_some(found)
        });
        let volumes = volumes.volumes.into_iter().flatten();
        let volumes =
            volumes.map(|volume| leftover(ObjectKind::Volume, volume.name, volume.labels));
        let networks = networks.into_iter().filter_map(|network| {
            Some(leftover(ObjectKind::Network, network.id?, network.labels?))
        });
        let images = images.into_iter().filter_map(|image| {
            let found = leftover(ObjectKind::Image, image.id, image.labels);
            has_run_in_name(&found, &image.repo_tags).then_some(found)
        });
        Ok(containers.chain(volumes).chain(networks).chain(images).collect())
    }

    pub async fn remove(&self, EngineObject { kind, id }: &EngineObject) -> Result<()> {
        match kind {
            ObjectKind::Container => self.remove_container(id).await,
            ObjectKind::Volume => self.remove_volume(id).await,
            ObjectKind::Network => self.remove_network(id).await,
            ObjectKind::Image => {
                let remove = || self.docker.remove_image(id, None::<RemoveImageOptions>, None);
                found(self.call("remove an image", remove).await).map(drop)
            }
        }
    }

    pub async fn remove_volume(&self, name: &str) -> Result<()> {
        let remove = || self.docker.remove_volume(name, None::<RemoveVolumeOptions>);
        found(self.call("remove a volume", remove).await).map(drop)
    }

    async fn remove_network(&self, name: &str) -> Result<()> {
        found(self.call("remove a network", || self.docker.remove_network(name)).await).map(drop)
    }

    pub(super) async fn remove_container(&self, id: &str) -> Result<()> {
        let Some(to_remove) =
            self.containers_to_remove().iter().find(|container| container.id == id).cloned()
        else {
            return self.ask_until_removed(id).await;
        };
        to_remove.removed.get_or_try_init(|| self.ask_until_removed(id)).await?;
        self.containers_to_remove().retain(|other| other.id != id);
        Ok(())
    }

    async fn ask_until_removed(&self, id: &str) -> Result<()> {
        let options = || Some(RemoveContainerOptions { v: true, force: true, link: false });
        let started = Instant::now();
        loop {
            let remove = || self.docker.remove_container(id, options());
            match found(self.call("remove a container", remove).await) {
                Err(error)
                    if may_be_under_way(&error)
                        && started.elapsed() < self.timeout * REMOVAL_FACTOR =>
                {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                outcome => return outcome.map(drop),
            }
        }
    }

    /// Removes the containers of `service`, or of every service if it is `None`, except those that
    /// are to be kept.
    pub async fn remove_containers_of(&self, service: Option<&str>) -> Result<()> {
        let mut containers = self.containers_to_remove().clone();
        containers.retain(|container| service.is_none_or(|service| container.service == service));
        let (first, rest): (Vec<_>, Vec<_>) =
            containers.iter().partition(|container| container.goes_first);
        let mut outcomes = Vec::new();
        for group in [first, rest] {
            let removals = group.iter().map(|container| self.remove_container(&container.id));
            outcomes.extend(join_all(removals).await);
        }
        outcomes.into_iter().collect()
    }

    /// Removes all that this run made and is not to be kept, even if no reply ever told its id.
    pub async fn clean_up(&self) -> Result<()> {
        let (mut outcome, ()) =
            tokio::join!(self.remove_containers_of(None), self.claim.wait_for_creations());
        for leftover in self.labelled(format!("{RUN}={}", self.claim.id)).await? {
            if !leftover.kept {
                outcome = outcome.and(self.remove(&leftover.item).await);
            }
        }
        outcome
    }
}
